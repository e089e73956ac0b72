"""The console, in Chromium, and the routes that it reads."""

import json
import re
import tomllib
from functools import cache
from urllib.parse import urlencode

import pandas as pd
import pytest
import simulators
from fit_helpers import catalogue, clean, counter, quick_fit
from nginx_helpers import proxying
from playwright.sync_api import expect
from server_helpers import eventually, serving

TOKEN = "s3cret"
READER = {"Authorization": f"Bearer {TOKEN}"}
MARKUP = "<img src=x onerror=document.title='ran'> &amp; <b>Amélie</b>"
AWKWARD_ID = 'a"b\\c #&?=%[[x]]\x7f'  # for a link, and for TOML
SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 640}}
both_sizes = pytest.mark.parametrize("size", SIZES)


@cache
def orders() -> pd.DataFrame:
    return simulators.shop(customers=30, items=30).log.replace({"S29": AWKWARD_ID})


@cache
def shop():
    products = pd.DataFrame({"StockCode": sorted(set(orders().StockCode))})
    products["title"] = "Product " + products.StockCode
    products["price"] = products.index + 0.5
    products["category"] = ["Garden", "Kitchen"] * 16
    products.loc[products.StockCode.isin(["S01", "S02"]), "title"] = "Blue mug"
    products.loc[products.StockCode == AWKWARD_ID, ["title", "category"]] = MARKUP
    return counter(orders(), item_features=products)


@cache
def films():
    log = clean()
    is_rare = log.item_id.str[1:].astype(int) % 2 == 0  # for the dial to have something to favour
    model = quick_fit(log[~is_rare | (log.index % 7 == 0)], item_features=catalogue())
    return model.with_rules({"block": [{"items": ["i30"]}]})


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with serving(shop(), folder, TOKEN, ("--store", folder / "events.db", "--write-token", "writer")) as server:
        yield server


def swap(server, model) -> None:
    before = server.http.get("/health").json()["generation"]
    model.save(server.file)
    eventually(lambda: server.http.get("/health").json()["generation"] > before)


@pytest.fixture
def server(running):
    """With the shop's model, whatever an earlier test swapped in."""
    if running.http.get("/health").json()["model"] != "counter":
        swap(running, shop())
    return running


@pytest.fixture
def size():
    return "desktop"


@pytest.fixture
def page(browser, server, size):
    """Signed in. It must ask nothing of any other server, raise no error, and fit the window's width."""
    page, requests, errors = browser.new_page(viewport=SIZES[size]), [], []
    expect.set_options(timeout=30_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Failed to load resource" in message.text or errors.append(message.text))
    page.goto(server.url)
    sign_in(page, TOKEN)
    expect(page.get_by_role("heading", name="A visitor", exact=True)).to_be_focused()
    yield page
    overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    page.close()
    foreign = [url for url in requests if not re.match(r"(blob:)?http://127\.0\.0\.1:", url)]
    assert (errors, foreign) == ([], [])
    assert overflow <= 0


def sign_in(page, token: str) -> None:
    page.get_by_label("token").fill(token)
    page.get_by_role("button", name="Continue").click()


def follow_link(page, view: str, **state) -> None:
    query = urlencode({name: value if isinstance(value, str) else json.dumps(value) for name, value in state.items()})
    page.goto(f"{page.url.partition('#')[0]}#{view}?{query}")


def card(page, name: str):
    return page.get_by_role("region", name=name, exact=True)


def contents(page, name: str):
    """The rows of a card, less the matches of its search."""
    return card(page, name).locator("li:not(.matches li)")


def expect_list(page, name: str, frame) -> None:
    assert len(frame)
    expect(contents(page, name).locator(".title")).to_have_text(frame.title.tolist())


def enter(control, text: str) -> None:
    control.fill(text)
    control.press("Enter")


def try_rule(page, kind: str, **fields) -> None:
    page.get_by_label("Kind of rule").select_option(label=kind)
    for label, value in fields.items():
        control = page.get_by_label(label.replace("_", " "), exact=True)
        control.select_option(label=value) if control.evaluate("each => each.options") else control.fill(value)
    page.get_by_role("button", name="Try this rule").click()


@both_sizes
def test_a_customer_a_product_and_a_cart_through_reload_and_back(page):
    model = shop()
    enter(page.get_by_label("Customer id"), "7")
    again, new = (model.recommend(7, seen=seen, reasons=True) for seen in ("only", "exclude"))
    expect_list(page, "Buy again", again)
    expect_list(page, "New to you", new)
    expect(card(page, "Buy again").locator(".reason").first).to_have_text(again.reason[0], ignore_case=True)
    expect(page.get_by_text("as for a new visitor")).to_have_count(0)
    expect(contents(page, "Purchases")).to_have_count(25)
    page.get_by_role("button", name="Show older").click()
    expect(contents(page, "Purchases")).to_have_count(len(orders().query("CustomerID == 7")))
    expect(card(page, "Purchases").get_by_text("Returned")).to_have_count(1)

    item = again.item[0]
    card(page, "Buy again").get_by_role("link").first.click()
    expect(page.locator("h1", has_text=again.title[0])).to_be_focused()
    expect_list(page, "Bought with it", model.recommend(cart=[item]))
    expect_list(page, "Similar to it", model.similar(item))
    page.get_by_label("Among").select_option(label="Never bought it")
    audience = model.audience(item, seen="exclude")
    expect(card(page, "Who should hear of it").get_by_role("link")).to_have_text(
        [f"Customer {user}" for user in audience.user]
    )

    page.get_by_role("button", name="Add to the cart", exact=True).click()
    page.get_by_role("link", name="Cart 1").click()
    enter(page.get_by_role("searchbox"), "kettle")
    completions = model.recommend(7, cart=[item, "kettle"])
    expect_list(page, "Complete the cart", completions)
    page.reload()
    expect_list(page, "Complete the cart", completions)
    expect(page.get_by_role("searchbox")).to_have_value("kettle")
    page.go_back()
    expect(contents(page, "In the cart")).to_have_count(1)
    for _ in range(4):
        page.go_back()
    expect_list(page, "Buy again", again)
    assert TOKEN not in page.url


@both_sizes
def test_rules_are_tried_compared_and_downloaded(page, server, cli):
    before = shop().recommend(7)
    follow_link(page, "rules", user="7")
    try_rule(page, "Block: never show these")
    expect(page.get_by_role("alert")).to_contain_text("Choose at least one product")
    enter(page.get_by_role("searchbox"), before.item[0])
    expect(page.locator(".chosen li")).to_have_count(1)
    try_rule(page, "Block: never show these")
    expect(page.locator(".summary")).to_contain_text("1 in, 1 out, 9 moved")
    expect(contents(page, "Today").first).to_contain_text("Out")

    enter(page.get_by_role("searchbox"), "amelie")
    expect(page.locator(".chosen .title")).to_have_text([MARKUP])
    try_rule(page, "Pin one of these at a rank", Rank="2")
    try_rule(page, "Keep: show only these", Which_products="By a condition", Column="price", Value="0")
    expect(page.get_by_role("alert")).to_contain_text("would leave nothing")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    try_rule(page, "Boost these", Column="category", Value="Garden")
    expect(contents(page, "Being tried")).to_have_count(3)
    try_rule(page, "Cap each value of a column", At_most="4")
    expect(contents(page, "Being tried")).to_have_count(4)

    with page.expect_download() as download:
        page.get_by_role("button", name="Download rules.toml").click()
    file = download.value.path()
    rules = {
        "block": [{"items": [before.item[0]]}],
        "pin": [{"items": [AWKWARD_ID], "rank": 2}],
        "boost": [{"where": ["category=Garden"], "factor": 2}],
        "cap": [{"column": "category", "at_most": 4}],
    }
    assert tomllib.loads(file.read_text()) == rules
    expect_list(page, "Today", before)
    expect_list(page, "With the rules", cli("recommend", server.file, "--user", 7, "--rules", file).csv())
    page.get_by_role("navigation").get_by_role("link", name="Customer").click()
    expect(page.get_by_text("4 rules that you are trying")).to_be_visible()
    expect_list(page, "Buy again", shop().recommend(7, seen="only", rules=rules))


def test_the_pointer_and_the_keyboard_do_one_thing_and_keep_the_focus(page):
    follow_link(page, "cart", cart=["S03", "S04", "S05"], q="blue mug")
    matches = page.get_by_role("search").locator("li")
    expect(matches.locator(".title")).to_have_text(["Blue mug", "Blue mug"])
    assert sorted(matches.locator(".details").all_inner_texts()) == [
        "#S01 · price 1.5 · Kitchen",
        "#S02 · price 2.5 · Garden",
    ]

    in_cart = contents(page, "In the cart")
    in_cart.first.get_by_role("button").dblclick(delay=150)
    expect(in_cart.locator(".title")).to_have_text(["Product S04", "Product S05"])
    expect(in_cart.first.get_by_role("button")).to_be_focused()
    add_best = contents(page, "Complete the cart").first.get_by_role("button")
    add_best.dblclick(delay=150)
    expect(add_best).to_be_focused()
    expect(in_cart).to_have_count(3)
    page.keyboard.press("Enter")
    expect(in_cart).to_have_count(4)

    follow_link(page, "customer")
    enter(page.get_by_role("searchbox"), "teapot")
    history = contents(page, "The visitor's history").locator(".title")
    expect(history).to_have_text(["Product teapot"])
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(matches.get_by_role("button")).to_be_focused()
    matches.get_by_role("button").dblclick()
    expect(history).to_have_count(2)


@pytest.mark.parametrize("size", ["phone"])
def test_a_slow_or_failed_request_leaves_no_old_list_and_can_be_tried_again(page):
    expect_list(page, "New to you", shop().recommend(history=[]))
    held = []
    page.route("**/recommend", lambda route: held.append(route))
    enter(page.get_by_role("searchbox"), "kettle")
    expect(contents(page, "The visitor's history")).to_have_count(1)
    expect(card(page, "New to you")).to_contain_text("Loading")
    expect(contents(page, "New to you")).to_have_count(0)

    for route in held:
        route.fulfill(status=502, content_type="text/html", body="<h1>Bad Gateway</h1>")
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("The server could not answer (status 502).")
    expect(alert).to_be_in_viewport(ratio=1)
    expect(contents(page, "New to you")).to_have_count(0)
    page.route("**/recommend", lambda route: route.abort())
    page.get_by_role("button", name="Try again").click()
    expect(alert).to_contain_text("The server cannot be reached.")
    page.unroute("**/recommend")
    page.get_by_role("button", name="Try again").click()
    expect_list(page, "New to you", shop().recommend(history=["kettle"], seen="exclude"))
    expect(alert).to_have_count(0)


@pytest.mark.parametrize("size", ["phone"])
def test_unknown_ids_and_broken_links_are_marked_and_users_text_stays_text(page):
    page.get_by_role("button", name="Suggest some").click()
    page.get_by_role("link", name=str(shop().audience().user[0]), exact=True).click()
    expect(page.get_by_text("A known customer")).to_be_visible()
    enter(page.get_by_label("Customer id"), "<b>nobody</b>")
    expect(page.locator("main .notice")).to_contain_text("Unknown customer: nobody has the id “<b>nobody</b>”")
    expect(page.locator("main .notice")).to_be_in_viewport()
    follow_link(page, "product", item=MARKUP)
    expect(page.locator("main .notice")).to_contain_text(f"Unknown product: nothing has the id “{MARKUP}”")
    follow_link(page, "product")
    enter(page.get_by_role("searchbox"), "amelie")
    expect(page.locator("main h1")).to_have_text(MARKUP)
    page.reload()
    expect(page.locator("dd").first).to_have_text(AWKWARD_ID)
    assert (page.locator("img, b").count(), page.title()) == (0, f"{MARKUP} · nextlike")

    rules = [None, {"kind": "constructor"}, {"kind": "block", "x = 1\n[[keep]]": 1}, {"kind": "pin", "items": ["S03"]}]
    follow_link(page, "rules", rules=rules, cart="[1,", history="{}", tail="much")
    expect(contents(page, "Being tried")).to_have_count(1)
    expect(card(page, "Being tried").get_by_role("alert")).to_contain_text("give rank")
    expect(page.get_by_role("button", name="Download")).to_have_count(0)


def test_after_a_swap_it_shows_a_media_service_with_ratings(page, server):
    expect(page.locator("#model")).to_contain_text("counter")
    model = films()
    swap(server, model)
    expect(page.locator("#model")).to_contain_text("fatrec")
    expect_list(page, "New to you", model.recommend(history=[]))

    enter(page.get_by_role("searchbox"), "film i03")
    page.get_by_label("Rating of Film i03").select_option(label="★ 1")
    history = [{"item": "i03", "rating": 1}]
    plain, rare = (model.recommend(history=history, tail=tail) for tail in (0, 1))
    expect(page.locator(".like")).to_have_text([f"{like:.0%} like" for like in plain.like])
    assert plain.item.tolist() != rare.item.tolist()
    page.get_by_role("slider").press("End")
    expect_list(page, "New to you", rare)

    enter(page.get_by_label("User id"), "u01")
    latest = clean().query("user_id == 'u01' and item_id.str[-1] in ['1', '3', '5', '7', '9']").iloc[-1]
    expect(contents(page, "History").filter(has_text=latest.item_id)).to_contain_text(f"★ {latest.rating:g}")
    best = model.recommend("u01", tail=1).item[0]
    page.get_by_role("button", name=f"Why Film {best}").click()
    causes = " and ".join(model.explain("u01", best, k=2).title)
    expect(contents(page, "New to you").first).to_contain_text(f"Because of {causes}")
    page.get_by_role("link", name="Rules").click()
    expect(contents(page, "Already in force")).to_have_text(["Block Film i30 (i30)"])

    server.file.write_text("damaged")
    expect(page.locator("#stale")).to_contain_text("An earlier model answers.")
    server.file.unlink()


def test_live_events_show_among_the_purchases_and_a_deleted_customer_is_unknown(page, server):
    writer = {"Authorization": "Bearer writer"}
    follow_link(page, "customer", user="newcomer")
    expect(page.get_by_text("Unknown customer")).to_be_visible()
    events = [{"user": "newcomer", "item": "kettle", "quantity": 3}]
    server.http.post("/events", json={"events": events}, headers=writer).raise_for_status()
    page.get_by_role("button", name="Look up").click()
    expect(contents(page, "Purchases")).to_have_text([re.compile("Product kettle.* 3$")])
    expect(contents(page, "Buy again").locator(".title")).to_have_text(["Product kettle"])
    server.http.post("/items", json={"items": [{"item": "kettle", "stock": 0}]}, headers=writer).raise_for_status()
    page.reload()
    expect(contents(page, "Purchases")).to_contain_text(["Sold out"])
    server.http.post("/items", json={"items": [{"item": "kettle", "stock": 1}]}, headers=writer).raise_for_status()
    server.http.delete("/users/newcomer", headers=writer).raise_for_status()
    page.get_by_role("button", name="Look up").click()
    expect(page.get_by_text("Unknown customer")).to_be_visible()
    expect(card(page, "Purchases")).to_be_hidden()


def test_under_a_path_prefix_of_nginx_nothing_shows_without_the_right_token(browser, server, tmp_path):
    expect.set_options(timeout=30_000)
    with proxying(server, tmp_path, prefix="/recommender/") as url, browser.new_page() as page:
        page.goto(f"{url}#customer?user=7")
        sign_in(page, "wrong")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
        sign_in(page, TOKEN)
        expect(contents(page, "Purchases")).to_have_count(25)
        expect_list(page, "Buy again", shop().recommend(7, seen="only"))
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("main")).to_be_empty()
        page.reload()
        expect(page.get_by_label("token")).to_be_focused()
    assert "user" not in (tmp_path / "access.log").read_text()


def test_a_customers_events_are_the_logs_and_need_the_token(server):
    def ask(**body):
        return server.http.post("/console/events", json=body, headers=READER)

    assert server.http.post("/console/events", json={"user": 7}).status_code == 401
    events = ask(user=7, k=1000).json()["events"]
    listed = [(each["time"], each["item"], each["quantity"] * (-1 if each["returned"] else 1)) for each in events]
    own = orders().query("CustomerID == 7")
    times = own.InvoiceDate.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    assert sorted(listed) == sorted(zip(times, own.StockCode, own.Quantity, strict=True))
    assert [time for time, *_ in listed] == sorted(times, reverse=True)
    assert ask(user=7, k=2, skip=3).json() == {"known": True, "total": len(own), "events": events[3:5], "notes": []}
    assert ask(user="nobody").json().items() >= {"known": False, "total": 0}.items()
    assert ask(user=7, k=1001).status_code == 422
