"""Whose cart this is. The answer comes from a signed cookie, and never from a URL or a form."""

import uuid
from urllib.parse import quote

from flask import abort, session


def become_guest() -> None:
    session.clear()
    session.permanent = True
    session["user_id"] = f"guest-{uuid.uuid4()}"


def become_user(account: str) -> None:
    session["account"] = account
    session["user_id"] = user_id_of(account)


def is_guest() -> bool:
    return "account" not in session


def user_id_of(account: str) -> str:
    return f"user-{account}"


def user_id() -> str:
    # A form on another site is posted without the cookie, and ends here.
    if "user_id" not in session:
        abort(401, "Your session has ended. Please reload the page.")
    return str(session["user_id"])


def cart_path(owner: str | None = None) -> str:
    return f"/v1/carts/{quote(owner or user_id(), safe='')}"
