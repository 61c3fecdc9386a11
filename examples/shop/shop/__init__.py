"""A small shop on cartback. Start reading at storefront.py and checkout.py."""

from flask import Flask, Response

from . import catalogue, checkout, pages, settings, storefront

app = Flask(__name__)
# Behind HTTPS, also set SESSION_COOKIE_SECURE.
app.config.update(SECRET_KEY=settings.SHOP_SECRET, SESSION_COOKIE_SAMESITE="Lax", SESSION_REFRESH_EACH_REQUEST=False)
app.jinja_env.globals["catalogue"] = catalogue
app.jinja_env.filters["euros"] = catalogue.euros
app.register_blueprint(pages.routes)
app.register_blueprint(storefront.routes)
app.register_blueprint(checkout.routes)


@app.after_request
def add_headers(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = "default-src 'self'; frame-ancestors 'none'"
    response.headers.setdefault("Cache-Control", "no-store")
    return response
