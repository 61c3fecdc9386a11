"""The page, the parts of it that keep themselves fresh, and what a shopper is told when something fails."""

from flask import Blueprint, flash, redirect, render_template, request, session
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from . import checkout, panel, shopper, storefront
from .client import Refused, Unavailable, cartback

routes = Blueprint("pages", __name__)

REFUSALS = {
    "cart_empty": "Your cart is empty.",
    "checkout_held": "Another tab is paying for some of this. Please try again.",
    "not_found": "That is no longer in your cart.",
    "quantity_limit": f"We sell at most {storefront.MOST_OF_A_PRODUCT} of each product.",
    "version_mismatch": "Your cart has changed. Please look it over, and then pay.",
}


@routes.get("/")
def home() -> str:
    if "user_id" not in session:
        shopper.become_guest()
    return render_template("home.html")


@routes.get("/cart")
def cart() -> str:
    shown = storefront.show(cartback.get(shopper.cart_path()))
    return shown + render_template("orders.html", checkouts=checkout.recent_checkouts())


@routes.get("/panel")
def behind_the_counter() -> str:
    return render_template("panel.html", figures=panel.figures(), events=panel.history.of(shopper.user_id()))


@routes.app_errorhandler(Refused)
def refused(refusal: Refused) -> Response:
    return tell(REFUSALS.get(refusal.code, "Sorry, we cannot do that."), 409)


@routes.app_errorhandler(Unavailable)
def unavailable(_: Unavailable) -> Response:
    return tell("The shop is not answering. Please try again in a moment.", 503)


@routes.app_errorhandler(HTTPException)
def bad_request(error: HTTPException) -> Response:
    return Response(error.description, error.code, mimetype="text/plain")


def tell(message: str, status: int) -> Response:
    # Paying leaves the page, so its message needs a page to come back to.
    if request.endpoint == "checkout.pay":
        flash(message)
        return redirect("/", 303)
    return Response(message, status, mimetype="text/plain")
