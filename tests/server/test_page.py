"""The server's page, in Chromium."""

import pytest
from fit_helpers import catalogue, clean, quick_fit
from playwright.sync_api import expect
from server_helpers import serving

MARKUP = "<img src=x onerror=document.title='ran'> &amp; <b>Amélie</b>"


@pytest.fixture(scope="module")
def model():
    films = catalogue()
    films.loc[films.item_id == "i07", "title"] = MARKUP
    log = clean()
    is_rare = log.item_id.str[1:].astype(int) % 2 == 0  # for the tail dial to have something to favour
    return quick_fit(log[~is_rare | (log.index % 7 == 0)], item_features=films)


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    with serving(model, tmp_path_factory.mktemp("page"), "s3cret") as running:
        yield running


@pytest.fixture
def page(browser, server):
    """It must ask nothing of any other server, and raise no error."""
    page, requests, errors = browser.new_page(), [], []
    expect.set_options(timeout=30_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "status of 4" in message.text or errors.append(message.text))
    page.goto(server.url)
    yield page
    page.close()
    assert (errors, [url for url in requests if not url.startswith(server.url)]) == ([], [])


def sign_in(page, token="s3cret") -> None:
    page.get_by_label("token").fill(token)
    page.get_by_role("button", name="Continue").click()


def take(page, words: str, title: str) -> None:
    page.get_by_role("searchbox").fill(words)
    expect(page.locator("#matches li")).to_have_text([title])
    page.locator("#matches button").click()


def expect_list(page, frame) -> None:
    expect(page.locator("#list .title")).to_have_text(frame.title.tolist())
    expect(page.locator("#list .like")).to_have_text([f"{like:.0%} like" for like in frame.like])


def test_search_build_a_history_move_the_dial_and_read_the_reasons(page, model):
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    expect(page.locator("main")).to_be_hidden()
    sign_in(page)
    expect_list(page, model.recommend(history=[]))
    expect(page.get_by_role("alert")).to_be_hidden()

    history = ["i03", "i11"]
    for item in history:
        take(page, f"film {item}", f"Film {item}")
    plain, rare = (model.recommend(history=history, tail=tail) for tail in (0, 1))
    expect_list(page, plain)
    reasons = model.explain(item=plain.item[0], k=2, history=history).title
    expect(page.locator(".because").first).to_have_text(f"Because of {' and '.join(reasons)}")

    assert plain.item.tolist() != rare.item.tolist()
    page.get_by_role("slider").press("End")
    expect_list(page, rare)
    page.get_by_role("button", name="Remove Film i03").click()
    page.get_by_label("stored user").fill("u01")
    expect_list(page, model.recommend("u01", history=["i11"], tail=1))


def test_users_text_stays_text(page, model):
    sign_in(page)
    page.get_by_label("stored user").fill("<b>nobody</b>")
    take(page, "amelie", MARKUP)
    expect(page.locator("#history li")).to_have_text([MARKUP])
    expect(page.locator("#notes")).to_contain_text("<b>nobody</b>")
    expect(page.locator(".because").first).to_have_text(f"Because of {MARKUP}")
    page.get_by_role("button", name="Clear").click()
    before = next(item for item in catalogue().item_id if MARKUP in set(model.recommend(history=[item]).title))
    take(page, before, f"Film {before}")
    expect(page.locator("#list .title", has_text=MARKUP)).to_have_count(1)
    assert (page.locator("img, b").count(), page.title()) == (0, "nextlike")
