"""Calls to cartback and to the payment provider, repeated until they get an answer."""

import uuid
from typing import Any

from urllib3 import BaseHTTPResponse, PoolManager, Retry
from urllib3.exceptions import HTTPError

from . import settings

Json = dict[str, Any]

# After a 503 or a timeout a write may have happened. Its idempotency key makes it safe to send again.
RETRY = Retry(total=3, allowed_methods=None, status_forcelist=[503], backoff_factor=0.2)


class Unavailable(Exception):
    """No answer came, so a write may or may not have happened."""


class Refused(Exception):
    """The answer was a 4xx, so nothing has changed."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class Client:
    def __init__(self, url: str, key: str) -> None:
        self.url = url
        self.authorization = {"Authorization": f"Bearer {key}"}
        # cartback answers within five seconds, if only with a 503.
        self.pool = PoolManager(retries=RETRY, timeout=6, maxsize=10)

    def get(self, path: str) -> Json:
        answer: Json = self.send("GET", path).json()
        return answer

    def write(
        self, method: str, path: str, body: Json, *, idempotency_key: str | None = None, version: int | None = None
    ) -> Json:
        """With a `version`, it is refused unless the cart is still at that version."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        if version is not None:
            headers["If-Match"] = f'"{version}"'
        answer: Json = self.send(method, path, body, headers).json()
        return answer

    def send(
        self, method: str, path: str, body: Json | None = None, headers: dict[str, str] | None = None
    ) -> BaseHTTPResponse:
        try:
            reply = self.pool.request(method, self.url + path, json=body, headers=self.authorization | (headers or {}))
        except HTTPError as error:
            raise Unavailable from error
        if reply.status >= 500:
            raise Unavailable
        if reply.status >= 400:
            raise Refused(reply.json()["code"])
        return reply


cartback = Client(settings.CARTBACK_URL, settings.CARTBACK_KEY)
provider = Client(settings.PROVIDER_URL, settings.PROVIDER_KEY)
