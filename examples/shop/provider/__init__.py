"""A pretend payment provider, which stands in for yours. It keeps payments in memory, and sends its webhooks late."""

import secrets
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import urllib3
from flask import Flask, abort, make_response, redirect, render_template, request, url_for
from werkzeug import Response

WEBHOOK_RETRY = urllib3.Retry(total=10, allowed_methods=None, status_forcelist=range(400, 600), backoff_factor=1)

app = Flask(__name__)


@dataclass
class Payment:
    id: str
    reference: str
    cents: int
    return_url: str
    webhook_url: str
    status: str = "open"


lock = threading.Lock()
payments: dict[str, Payment] = {}
ids_by_idempotency_key: dict[str, str] = {}


@app.before_request
def check_key() -> None:
    if request.path.startswith("/api/") and request.headers.get("Authorization") != f"Bearer {app.config['KEY']}":
        abort(make_response({"code": "unauthenticated"}, 401))


@app.post("/api/payments")
def create() -> dict[str, Any]:
    payment_id = ids_by_idempotency_key.setdefault(request.headers["Idempotency-Key"], f"pay_{secrets.token_hex(8)}")
    payments.setdefault(payment_id, Payment(payment_id, **request.get_json()))
    return describe(payment_id)


@app.get("/api/payments/<path:payment_id>")
def describe(payment_id: str) -> dict[str, Any]:
    return asdict(find(payment_id)) | {"page_url": url_for("page", payment_id=payment_id, _external=True)}


@app.post("/api/payments/<payment_id>/cancel")
def cancel(payment_id: str) -> dict[str, Any]:
    """A payment that is already made stays paid."""
    advance(find(payment_id), "open", "cancelled")
    return describe(payment_id)


@app.post("/api/payments/<payment_id>/refund")
def refund(payment_id: str) -> dict[str, Any]:
    advance(find(payment_id), "paid", "refunded")
    return describe(payment_id)


@app.get("/pay/<payment_id>")
def page(payment_id: str) -> str:
    return render_template("pay.html", payment=find(payment_id))


@app.post("/pay/<payment_id>")
def decide(payment_id: str) -> Response:
    payment = find(payment_id)
    if not advance(payment, "open", "paid" if "pay" in request.form else "cancelled"):
        return redirect(request.path, 303)
    webhook = threading.Timer(request.form.get("delay", 0, type=int), send_webhook, [payment])
    webhook.daemon = True
    webhook.start()
    return redirect(payment.return_url, 303)


def find(payment_id: str) -> Payment:
    return payments.get(payment_id) or abort(make_response({"code": "not_found"}, 404))


def advance(payment: Payment, before: str, after: str) -> bool:
    with lock:
        if payment.status != before:
            return False
        payment.status = after
        return True


def send_webhook(payment: Payment) -> None:
    with suppress(urllib3.exceptions.MaxRetryError):
        urllib3.request("POST", payment.webhook_url, fields={"payment_id": payment.id}, retries=WEBHOOK_RETRY)
