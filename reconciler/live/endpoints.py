"""/healthz, /readyz and /metrics, over plain HTTP and without authentication."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.reconciler.live.monitor import Monitor

Address = tuple[str, int]  # An empty host is every interface.
Page = tuple[int, str, bytes]  # Status, content type and body.
Routes = Mapping[str, Callable[[], Page]]

_TEXT = "text/plain; charset=utf-8"


class CannotListen(FleetlogError):
    pass


def health_routes(monitor: Monitor) -> Routes:
    return {
        "/healthz": lambda: _verdict(monitor.vitals.stuck()),
        "/readyz": lambda: _verdict(monitor.vitals.unready()),
    }


def metrics_routes(monitor: Monitor) -> Routes:
    return {"/metrics": lambda: (200, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(monitor.registry))}


@contextmanager
def serving(address: Address, routes: Routes) -> Iterator[int]:
    """Yields the port."""
    try:
        server = _Server(address, routes)
    except (OSError, UnicodeError) as error:
        raise CannotListen(
            f"Cannot serve {' and '.join(routes)} at {address[0]}:{address[1]}: {error}.",
            "Choose another address, or turn it off with 0.",
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.25,), name="endpoints", daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _verdict(troubles: list[str]) -> Page:
    return 503 if troubles else 200, _TEXT, "".join(f"{line}\n" for line in troubles or ["ok"]).encode()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: Address, routes: Routes) -> None:
        self.routes = routes
        host = address[0]
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10  # Or an idle connection keeps its thread for ever.

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        route = self.server.routes.get(self.path.partition("?")[0])
        status, content_type, body = route() if route else (404, _TEXT, b"Not found.\n")
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
