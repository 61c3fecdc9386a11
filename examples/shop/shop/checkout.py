"""The checkout service: hold the cart's lines, redirect to the provider, and place the order when its webhook comes."""

from urllib.parse import quote

from flask import Blueprint, redirect, request
from werkzeug import Response

from . import settings, shopper
from .catalogue import price
from .client import Json, Refused, cartback, provider

routes = Blueprint("checkout", __name__)

# Make this longer than your provider's payment page lasts.
HOLD_FOR = "30m"


@routes.post("/checkout")
def pay() -> Response:
    version_shown = request.form.get("version", type=int)
    cart = cartback.get(shopper.cart_path())
    if cart["version"] != version_shown:
        raise Refused("version_mismatch")
    close_earlier_checkouts(cart)

    # The same version and body give the same checkout, so a second tab joins the payment of the first.
    body = {"hold_for": HOLD_FOR, "metadata": {"cents": price(*cart["items"])}}
    checkout = cartback.write("POST", f"{shopper.cart_path()}/checkout", body, version=cart["version"])
    return redirect(payment_for(checkout)["page_url"], 303)


@routes.post("/webhook")
def webhook() -> tuple[str, int]:
    """May come late, twice, or after a login. After an error, the provider sends it again."""
    # Anyone can call this, so ask the provider what has happened.
    payment_id = quote(request.form["payment_id"], safe="")
    settle(provider.get(f"/api/payments/{payment_id}"))
    return "", 204


def recent_checkouts() -> list[Json]:
    checkouts: list[Json] = cartback.get(f"{shopper.cart_path()}/checkouts")["checkouts"]
    return checkouts


def close_earlier_checkouts(cart: Json) -> None:
    """A shopper who went back and changed the cart has left a payment for the old one, which must not be made."""
    for checkout in recent_checkouts():
        if checkout["status"] != "open":
            continue
        payment = payment_for(checkout)
        if checkout["cart_version"] != cart["version"] or payment["cents"] != price(*cart["items"]):
            # Only the provider knows whether the money is already taken, so it is asked first.
            payment = provider.write("POST", f"/api/payments/{payment['id']}/cancel", {})
        # If it was paid, the order changes the cart's version, and the shopper is shown what is left to buy.
        settle(payment)


def payment_for(checkout: Json) -> Json:
    """Creates the checkout's payment, or finds the one that it has."""
    payment = {
        "reference": checkout["checkout_id"],
        "cents": checkout["metadata"]["cents"],
        "return_url": settings.SHOP_URL,
        "webhook_url": f"{settings.SHOP_URL}/webhook",
    }
    return provider.write("POST", "/api/payments", payment, idempotency_key=checkout["checkout_id"])


def settle(payment: Json) -> None:
    """Brings a checkout into line with its payment. It is safe to repeat."""
    path = f"/v1/checkouts/{payment['reference']}"
    try:
        if payment["status"] == "paid":
            # Your shop also stores the order here, under the payment's id. If it is `late`, look before you ship it.
            cartback.write("POST", f"{path}/complete", {"order_id": payment["id"], "paid": True})
        elif payment["status"] == "cancelled":
            cartback.write("POST", f"{path}/cancel", {})
    except Refused as refusal:
        # These two mean that the user was erased, or that another payment has this checkout.
        if refusal.code not in ("not_found", "checkout_completed"):
            raise
        if payment["status"] == "paid":
            provider.write("POST", f"/api/payments/{payment['id']}/refund", {})
