"""An admission webhook that the test itself serves."""

import json
import ssl
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.lab.api import Object
from tests.lab.credentials import HOST
from tests.lab.lab import Lab

# It admits every request, and may return a JSON Patch for its object.
Review = Callable[[Object], list[Object] | None]


@contextmanager
def registered(lab: Lab, kind: str, settings: Object, review: Review) -> Iterator[None]:
    """`settings` has its name and rules. The API server starts to call it a moment later."""
    authority = b64encode((lab.plane.directory / "ca.crt").read_bytes()).decode()
    with _server(lab, review) as url:
        webhook = settings | {
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": authority},
            "failurePolicy": "Ignore",
            "sideEffects": "None",
        }
        lab.api.apply({"kind": kind, "metadata": {"name": settings["name"]}, "webhooks": [webhook]})
        try:
            yield
        finally:
            lab.api.delete(kind, settings["name"])


@contextmanager
def _server(lab: Lab, review: Review) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = body.pop("request")
            response = {"uid": request["uid"], "allowed": True}
            if patch := review(request):
                response |= {
                    "patchType": "JSONPatch",
                    "patch": b64encode(json.dumps(patch).encode()).decode(),
                }
            answer = json.dumps(body | {"response": response}).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(lab.plane.directory / "tls.crt", lab.plane.directory / "tls.key")
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://{HOST}:{server.server_port}"
        finally:
            server.shutdown()
