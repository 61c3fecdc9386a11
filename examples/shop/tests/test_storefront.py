from playwright.sync_api import Page, Route, expect

from conftest import Servers
from steps import add, click, expect_total, line, log_in, new_account


def test_a_guest_keeps_a_cart_with_a_line_for_each_size(page: Page) -> None:
    add(page, "Raincoat", "S")
    add(page, "Raincoat", "L", times=2)
    expect(page.locator("#cart output")).to_have_text(["1", "2"])
    page.reload()
    line(page, "Raincoat").first.get_by_label("Size").select_option("L")
    expect(page.locator("#cart output")).to_have_text(["3"])
    expect_total(page, "€297.00")


def test_gift_wrap_follows_its_line_to_the_saved_list_and_back(page: Page) -> None:
    add(page, "Kettle")
    add(page, "Milk")
    click(line(page, "Kettle"), "Add gift wrap")
    expect_total(page, "€49.20")
    click(line(page, "Kettle"), "Save for later")
    expect(line(page, "Kettle", "#saved")).to_contain_text("Gift wrap")
    expect_total(page, "€1.20")
    click(page, "Move to cart")
    expect_total(page, "€49.20")
    click(line(page, "Kettle"), "Remove")
    expect_total(page, "€1.20")


def test_a_login_merges_the_guests_cart_and_saved_list(page: Page) -> None:
    account = new_account()
    log_in(page, account)
    add(page, "Milk")
    click(page, "Log out")
    add(page, "Kettle")
    click(line(page, "Kettle"), "Save for later")
    add(page, "Milk", times=2)
    expect_total(page, "€2.40")
    log_in(page, account)
    expect_total(page, "€3.60")
    expect(line(page, "Kettle", "#saved")).to_be_visible()


def test_a_second_login_leaves_the_first_accounts_cart_alone(page: Page, servers: Servers) -> None:
    account = new_account()
    log_in(page, account)
    add(page, "Milk")
    expect_total(page, "€1.20")
    assert page.request.post("/login", form={"account": new_account()}).ok
    assert servers.cartback.get(f"/v1/carts/user-{account}")["total_quantity"] == 1


def test_an_account_name_is_only_text(page: Page) -> None:
    log_in(page, f"<i>/../é?{new_account()}</i>")
    add(page, "Milk")
    expect_total(page, "€1.20")
    expect(page.locator("#account i")).to_have_count(0)


def test_products_sizes_and_prices_come_from_the_catalogue(page: Page) -> None:
    for product, size in [("coat", "XXL"), ("milk", "M"), ("gift-wrap", "M"), ("yacht", "M")]:
        assert page.request.post("/cart/add", form={"product": product, "size": size}).status == 422
    assert page.request.post("/cart/add", form={"product": "kettle", "cents": "1"}).ok
    expect_total(page, "€45.00")


def test_a_click_without_the_cookie_is_refused(page: Page) -> None:
    page.context.clear_cookies()
    add(page, "Milk")
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended")


def test_a_click_whose_answer_is_lost_is_sent_again_and_counts_once(page: Page) -> None:
    def lose_the_answer(route: Route) -> None:
        route.fetch()
        route.abort()

    page.route("/cart/add", lose_the_answer, times=1)
    with page.expect_response("/cart/add"):
        add(page, "Milk")
    add(page, "Kettle")
    expect_total(page, "€46.20")


def test_the_panel_shows_fewer_rows_than_clicks_and_every_change(page: Page) -> None:
    def figure(name: str) -> int:
        return int(page.locator(name).inner_text())

    expect(page.locator("#panel")).to_contain_text("The tables are up to date")
    clicks, rows = figure("#clicks"), figure("#rows")
    page.get_by_role("form", name="Milk").get_by_role("button").click(click_count=40)
    expect(page.locator("#panel li").first).to_contain_text("Milk 39 → 40")
    expect(page.locator("#panel li").nth(1)).to_contain_text("Milk 38 → 39")
    expect(page.locator("#clicks")).to_have_text(str(clicks + 40))
    expect(page.locator("#rows")).not_to_have_text(str(rows))
    assert figure("#rows") - rows < 40
