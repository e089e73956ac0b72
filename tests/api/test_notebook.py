"""The HTML views that a notebook shows, as Chromium renders them."""

import pytest
from fit_helpers import CLEAN, clean, default_fit, quick_fit

import nextlike

MARKUP = "</td></pre><img src=x onerror=document.title='ran'> &amp;"


@pytest.fixture
def show(browser):
    page = browser.new_page(offline=True)

    def shown(result):
        page.set_content(result._repr_html_())
        for summary in page.locator("summary").all():
            summary.click()
        assert page.locator("script, img, style, link").count() == 0
        return page

    yield shown
    page.close()


def test_a_model_shows_its_evaluation_and_settings(show):
    model = default_fit()
    evaluation = show(model.evaluation).inner_text("body")
    assert evaluation.split() == repr(model.evaluation).split()
    text = show(model).inner_text("body")
    assert "fatrec model of 600 events, 40 users, 30 items" in text
    assert evaluation in text
    assert f"width\t{model.inspect()['settings']['width']}" in text


def test_a_comparison_shows_its_verdict_means_and_differences(show):
    comparison = nextlike.compare(CLEAN, "popular", seeds=1, quiet=True)
    text = show(comparison).inner_text("body")
    assert text.startswith(comparison.verdict)
    assert f"counter\t{comparison.means['ndcg@10']['counter']:.4f}" in text
    assert f"counter\t{comparison.differences.difference[0]:.4f}" in text


@pytest.mark.parametrize("dry_run", [True, False])
def test_users_text_stays_text(show, dry_run):
    log = clean().rename(columns={"item_id": MARKUP})
    result = quick_fit(log, "popular", item_col=MARKUP, dry_run=dry_run)
    assert MARKUP in show(result).inner_text("body")


def test_an_untested_model_says_so(show):
    model = quick_fit(clean().head(2), "popular")
    assert "No events could be held out" in show(model).inner_text("body")
