"""What the shop reads from its environment. None of it reaches a browser."""

import os
import secrets

CARTBACK_URL = os.environ.get("CARTBACK_URL", "http://127.0.0.1:8080")
# `cartback dev` has one key. In production the storefront, the checkout and the panel each get the key of their role.
CARTBACK_KEY = os.environ.get("CARTBACK_KEY", "dev")

SHOP_PORT = int(os.environ.get("SHOP_PORT", "8000"))
SHOP_URL = f"http://127.0.0.1:{SHOP_PORT}"
# Signs the cookie. Unless it is set, a restart makes everyone a new guest.
SHOP_SECRET = os.environ.get("SHOP_SECRET") or secrets.token_hex()

PROVIDER_PORT = int(os.environ.get("PROVIDER_PORT", "8001"))
PROVIDER_URL = f"http://127.0.0.1:{PROVIDER_PORT}"
PROVIDER_KEY = secrets.token_hex()
