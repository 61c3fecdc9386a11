"""What a shopper does and sees."""

import uuid

from playwright.sync_api import Locator, Page, expect

# Longer than any test, which then delivers the webhook itself at the moment that it wants.
MUCH_LATER = 600


def click(place: Page | Locator, name: str) -> None:
    place.get_by_role("button", name=name, exact=True).click()


def add(page: Page, product: str, size: str | None = None, times: int = 1) -> None:
    card = page.get_by_role("form", name=product)
    if size:
        card.get_by_label("Size").select_option(size)
    for _ in range(times):
        click(card, "Add")


def line(page: Page, product: str, section: str = "#cart") -> Locator:
    return page.locator(f"{section} li", has_text=product)


def expect_total(page: Page, total: str) -> None:
    expect(page.locator("#pay")).to_have_text(f"Pay {total}")


def expect_orders(page: Page, *orders: str) -> None:
    expect(page.locator("#orders li")).to_have_text(list(orders))


def new_account() -> str:
    return uuid.uuid4().hex[:8]


def log_in(page: Page, account: str) -> None:
    page.get_by_label("Account").fill(account)
    click(page, "Log in")
    expect(page.locator("#account b")).to_have_text(account)


def second_tab(page: Page, url: str = "/") -> Page:
    tab = page.context.new_page()
    tab.goto(url)
    return tab


def go_to_provider(page: Page, total: str) -> str:
    """Returns the address of the payment's page, which must ask for that total."""
    click(page, f"Pay {total}")
    expect(page.get_by_role("heading", level=1)).to_have_text(total)
    return page.url


def decide(page: Page, choice: str, webhook_after: int) -> None:
    page.get_by_label("Send the webhook after").fill(str(webhook_after))
    click(page, choice)
    expect(page.locator("#cart h2")).to_be_visible()


def deliver_webhook(page: Page, payment_url: str) -> None:
    assert page.request.post("/webhook", form={"payment_id": payment_url.rpartition("/")[2]}).status == 204
