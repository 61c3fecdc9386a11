"""Starts the shop as a user does, with scripts/shop, and opens it in the Chromium that is on PATH."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from shop import settings
from shop.client import Client

SCRIPT = Path(__file__).parents[3] / "scripts/shop"

expect.set_options(timeout=30_000)


@dataclass
class Servers:
    shop_url: str
    cartback: Client


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@pytest.fixture(scope="session")
def servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Servers]:
    own = {
        "SHOP_PORT": str(free_port()),
        "PROVIDER_PORT": str(free_port()),
        "CARTBACK_LISTEN": f"127.0.0.1:{free_port()}",
        "CARTBACK_DATA_DIR": str(tmp_path_factory.mktemp("cartback")),
    }
    cartback_url = os.environ.get("CARTBACK_URL", f"http://{own['CARTBACK_LISTEN']}")
    with subprocess.Popen([SCRIPT], env=os.environ | own, stdout=subprocess.PIPE, text=True) as script:
        try:
            assert any("The shop is open" in line for line in script.stdout or []), "scripts/shop has failed"
            yield Servers(f"http://127.0.0.1:{own['SHOP_PORT']}", Client(cartback_url, settings.CARTBACK_KEY))
        finally:
            script.terminate()
            script.communicate()


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser: Browser, servers: Servers) -> Iterator[Page]:
    """A new guest's tab. A script error, or a request to anything but loopback, fails the test."""
    errors: list[object] = []
    urls: list[str] = []
    with browser.new_context(base_url=servers.shop_url) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: urls.append(request.url))
        page = context.new_page()
        page.goto("/")
        expect(page.locator("#cart")).to_contain_text("Your cart is empty")
        yield page
    assert errors == []
    assert [url for url in urls if not url.startswith("http://127.0.0.1:")] == []
