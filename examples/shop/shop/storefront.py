"""The storefront. Each click is one atomic write to cartback, and is answered with the cart as HTML."""

from flask import Blueprint, abort, render_template, request

from . import shopper
from .catalogue import GIFT_WRAP, ON_THE_SHELF
from .client import Json, cartback

routes = Blueprint("storefront", __name__)

MOST_OF_A_PRODUCT = 99
LONGEST_ACCOUNT = 24


@routes.post("/cart/add")
def add() -> str:
    return change({"op": "add", **chosen_product(), "max_product_quantity": MOST_OF_A_PRODUCT})


@routes.post("/cart/<line_id>/more")
def more(line_id: str) -> str:
    return change({"op": "add", "line_id": line_id, "max_product_quantity": MOST_OF_A_PRODUCT})


@routes.post("/cart/<line_id>/fewer")
def fewer(line_id: str) -> str:
    return change({"op": "subtract", "line_id": line_id})


@routes.post("/cart/<line_id>/remove")
def remove(line_id: str) -> str:
    return change({"op": "remove", "line_id": line_id})


@routes.post("/cart/<line_id>/size")
def resize(line_id: str) -> str:
    return change({"op": "edit", "line_id": line_id, **chosen_product(), "max_product_quantity": MOST_OF_A_PRODUCT})


@routes.post("/cart/<line_id>/wrap")
def wrap(line_id: str) -> str:
    """As an add-on, the wrap follows its line to another size, to the saved list and through a login."""
    return change({"op": "set", "product_id": GIFT_WRAP, "parent_line_id": line_id, "quantity": 1})


@routes.post("/cart/<line_id>/save")
def save_for_later(line_id: str) -> str:
    return change({"op": "move", "line_id": line_id, "to": "saved"})


@routes.post("/cart/<line_id>/restore")
def move_to_cart(line_id: str) -> str:
    return change({"op": "move", "line_id": line_id, "to": None, "max_product_quantity": MOST_OF_A_PRODUCT})


@routes.post("/login")
def log_in() -> str:
    """Any name opens its account. Your shop checks a password here."""
    account = request.form["account"].strip()
    if not (0 < len(account) <= LONGEST_ACCOUNT and account.isprintable()):
        abort(422, f"An account name has 1 to {LONGEST_ACCOUNT} characters.")
    # A tab that was left open can post this after a login, and one account's cart must not move to another.
    if shopper.is_guest():
        path = f"{shopper.cart_path(shopper.user_id_of(account))}/merge"
        cartback.write("POST", path, {"from": shopper.user_id(), "strategy": "sum"}, idempotency_key=click_key())
    shopper.become_user(account)
    return show(cartback.get(shopper.cart_path()))


@routes.post("/logout")
def log_out() -> str:
    if not shopper.is_guest():
        shopper.become_guest()
    return show(cartback.get(shopper.cart_path()))


def chosen_product() -> Json:
    product_id = request.form["product"]
    size = request.form.get("size")
    product = ON_THE_SHELF.get(product_id)
    if product is None or size not in (product.sizes or [None]):
        abort(422, "We do not sell that.")
    return {"product_id": product_id, "attributes": {"size": size}}


def click_key() -> str | None:
    """The browser names each click, so that one which it sends twice counts once."""
    return request.headers.get("Idempotency-Key")


def change(line_change: Json) -> str:
    return show(cartback.write("PATCH", shopper.cart_path(), {"changes": [line_change]}, idempotency_key=click_key()))


def show(cart: Json) -> str:
    has_saved = "saved" in cart.get("lists", {})
    saved = cartback.get(f"{shopper.cart_path()}/lists/saved")["items"] if has_saved else []
    return render_template("cart.html", cart=cart, saved=saved)
