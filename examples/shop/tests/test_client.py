import threading

from werkzeug import Request, Response
from werkzeug.serving import make_server

from conftest import Servers
from shop.client import Client
from steps import new_account


def test_a_write_that_happened_but_got_a_503_is_repeated_and_counts_once(servers: Servers) -> None:
    statuses = [503, 200]

    @Request.application
    def proxy(request: Request) -> Response:
        headers = {name: value for name, value in request.headers if name == "Idempotency-Key"}
        reply = servers.cartback.send(request.method, request.path, request.get_json(), headers)
        return Response(reply.data, statuses.pop(0))

    server = make_server("127.0.0.1", 0, proxy)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    client = Client(f"http://127.0.0.1:{server.port}", "unused")
    cart = client.write("POST", f"/v1/carts/{new_account()}/items", {"product_id": "milk"})
    server.shutdown()
    assert statuses == []
    assert cart["total_quantity"] == 1
