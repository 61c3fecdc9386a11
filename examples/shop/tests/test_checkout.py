from playwright.sync_api import Page, expect

from conftest import Servers
from steps import (
    MUCH_LATER,
    add,
    click,
    decide,
    deliver_webhook,
    expect_orders,
    expect_total,
    go_to_provider,
    line,
    log_in,
    new_account,
    second_tab,
)


def test_a_shopper_who_goes_back_and_changes_the_cart_pays_for_the_new_one(page: Page) -> None:
    add(page, "Raincoat", times=2)
    first_payment = go_to_provider(page, "€198.00")
    page.go_back()
    click(line(page, "Raincoat"), "One fewer")
    add(page, "Milk")
    go_to_provider(page, "€100.20")
    decide(page, "Pay", webhook_after=1)
    expect_orders(page, "1 × Raincoat, 1 × Milk Paid €100.20")
    expect(page.locator("#cart")).to_contain_text("Your cart is empty")
    page.goto(first_payment)
    expect(page.get_by_role("status")).to_have_text("This payment is cancelled.")


def test_a_webhook_that_comes_after_a_login_and_twice_places_one_order(page: Page) -> None:
    add(page, "Kettle")
    click(page, "Add gift wrap")
    payment = go_to_provider(page, "€48.00")
    decide(page, "Pay", webhook_after=MUCH_LATER)
    add(page, "Kettle")
    log_in(page, new_account())
    expect_orders(page, "1 × Kettle, 1 × Gift wrap Waiting for the provider €48.00")
    deliver_webhook(page, payment)
    deliver_webhook(page, payment)
    expect_orders(page, "1 × Kettle, 1 × Gift wrap Paid €48.00")
    expect_total(page, "€45.00")


def test_paying_again_before_the_webhook_does_not_charge_twice(page: Page) -> None:
    add(page, "Raincoat")
    go_to_provider(page, "€99.00")
    decide(page, "Pay", webhook_after=MUCH_LATER)
    add(page, "Milk")
    click(page, "Pay €100.20")
    expect(page.get_by_role("alert")).to_contain_text("Your cart has changed")
    expect_orders(page, "1 × Raincoat Paid €99.00")
    go_to_provider(page, "€1.20")


def test_two_tabs_share_one_payment(page: Page) -> None:
    add(page, "Milk")
    payment = go_to_provider(page, "€1.20")
    assert go_to_provider(second_tab(page), "€1.20") == payment


def test_a_tab_that_shows_an_old_cart_cannot_pay(page: Page) -> None:
    add(page, "Milk")
    expect_total(page, "€1.20")
    with page.expect_event("requestfailed"):
        page.route("/cart", lambda route: route.abort())
    tab = second_tab(page)
    add(tab, "Kettle")
    expect_total(tab, "€46.20")
    click(page, "Pay €1.20")
    expect(page.get_by_role("alert")).to_contain_text("Your cart has changed")


def test_a_declined_payment_leaves_the_cart_for_another_try(page: Page) -> None:
    add(page, "Milk")
    declined = go_to_provider(page, "€1.20")
    decide(page, "Decline", webhook_after=MUCH_LATER)
    assert go_to_provider(page, "€1.20") != declined
    deliver_webhook(page, declined)
    decide(page, "Pay", webhook_after=0)
    expect_orders(page, "1 × Milk Paid €1.20")


def test_a_webhook_for_an_unpaid_payment_places_no_order(page: Page) -> None:
    add(page, "Milk")
    deliver_webhook(page, go_to_provider(page, "€1.20"))
    page.goto("/")
    expect_orders(page, "1 × Milk Waiting for the provider €1.20")


def test_a_payment_whose_user_was_erased_is_refunded(page: Page, servers: Servers) -> None:
    account = new_account()
    log_in(page, account)
    add(page, "Milk")
    payment = go_to_provider(page, "€1.20")
    decide(page, "Pay", webhook_after=MUCH_LATER)
    servers.cartback.send("DELETE", f"/v1/admin/users/user-{account}")
    deliver_webhook(page, payment)
    page.goto(payment)
    expect(page.get_by_role("status")).to_have_text("This payment is refunded.")
