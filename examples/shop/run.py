"""Serves the shop and the pretend provider on loopback."""

import logging
import threading

from werkzeug.serving import make_server

import provider
import shop
from shop import settings

# The page asks for its panel every second, which would fill the terminal.
logging.getLogger("werkzeug").setLevel(logging.WARNING)
provider.app.config["KEY"] = settings.PROVIDER_KEY

provider_server = make_server("127.0.0.1", settings.PROVIDER_PORT, provider.app, threaded=True)
shop_server = make_server("127.0.0.1", settings.SHOP_PORT, shop.app, threaded=True)
threading.Thread(target=provider_server.serve_forever, daemon=True).start()
print(f"The shop is open at {settings.SHOP_URL}", flush=True)
shop_server.serve_forever()
