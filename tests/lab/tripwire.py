"""Catch the controller in the middle of a write, so that a crash lands on an exact step.

An admission webhook sees the write before the controller can hear its outcome.
"""

import json
import ssl
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.lab.api import Api, Object
from tests.lab.credentials import CONTROLLER, HOST
from tests.lab.scene import Scene

KIND = "ValidatingWebhookConfiguration"
NAME = "tripwire.lab.example.com"


@contextmanager
def freeze_at(scene: Scene, matches: Callable[[Object], bool]) -> Iterator[threading.Event]:
    """Freeze the controller at its first Pod or claim write that `matches`. The write goes through."""
    armed, tripped = threading.Event(), threading.Event()

    def review(request: Object) -> None:
        if request["dryRun"]:
            armed.set()
        elif not tripped.is_set() and matches(request):
            old = request["oldObject"]["metadata"]
            if request["operation"] == "UPDATE" and old.get("deletionGracePeriodSeconds"):
                # The kubelet could still overtake this write. Do so for it, and catch the retry.
                scene.api.delete("Pod", old["name"], gracePeriodSeconds=0)
            else:
                scene.controller.freeze()
                tripped.set()

    def probe() -> bool:
        pod = scene.api.items("Pod")[0]
        scene.api.delete("Pod", pod["metadata"]["name"], dryRun=["All"])
        return armed.is_set()

    with _webhook_server(scene, review) as url:
        _register(scene.api, url, (scene.lab.plane.directory / "ca.crt").read_bytes())
        try:
            scene.wait_for(probe, "the API server to call the webhook")
            yield tripped
        finally:
            scene.api.delete(KIND, NAME)


@contextmanager
def _webhook_server(scene: Scene, review: Callable[[Object], None]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = body.pop("request")
            review(request)
            answer = json.dumps(body | {"response": {"uid": request["uid"], "allowed": True}}).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(scene.lab.plane.directory / "tls.crt", scene.lab.plane.directory / "tls.key")
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def _register(api: Api, url: str, authority: bytes) -> None:
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["UPDATE", "DELETE"],
        "resources": ["pods", "persistentvolumeclaims"],
    }
    sender = f"request.userInfo.username == '{CONTROLLER}' || request.dryRun"
    webhook = {
        "name": NAME,
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": url, "caBundle": b64encode(authority).decode()},
        "failurePolicy": "Ignore",
        "matchConditions": [{"name": "controller-or-probe", "expression": sender}],
        "rules": [rule],
        "sideEffects": "None",
    }
    api.apply({"kind": KIND, "metadata": {"name": NAME}, "webhooks": [webhook]})
