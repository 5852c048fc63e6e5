"""Connections to one API server, verified as kubectl verifies them. Nothing here retries or redirects."""

import ssl
import tempfile
from typing import Any
from urllib.parse import unquote

import urllib3
from kubernetes.utils.keepalive import tcp_keepalive_socket_options
from msgspec import Struct
from urllib3.connection import HTTPConnection

from fleetlog.eventlog.capture.api import NoReply, NotSent
from fleetlog.eventlog.capture.sending import current_terms

IDLE_CONNECTIONS = 64  # More are opened on demand, and closed after use.

CHECK_CERTIFICATES = (
    "Check the certificate authority, the client certificate and the server in the kubeconfig."
)
_CHECK_PROXY = "Check proxy-url in the kubeconfig, HTTPS_PROXY and NO_PROXY."


class Endpoint(Struct, frozen=True):
    server: str
    authority_file: str | None = None  # Otherwise the system's authorities are trusted.
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = None


class _CheckedConnection(HTTPConnection):
    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.is_closed:
            self.connect()  # The last thing that can take long.
        current_terms().last_check()
        super().request(*args, **kwargs)


def open_pool(endpoint: Endpoint, certificate: bytes) -> urllib3.PoolManager:
    options: dict[str, Any] = {
        "retries": False,  # Or a DELETE whose reply is lost is sent again.
        "maxsize": IDLE_CONNECTIONS,
        "socket_options": tcp_keepalive_socket_options(),
    }
    if endpoint.server.startswith("https:"):
        tls = _tls(endpoint, certificate)
        options |= {"ssl_context": tls, "cert_reqs": tls.verify_mode, "server_hostname": endpoint.server_name}
    manager = _through(endpoint.proxy, options) if endpoint.proxy else urllib3.PoolManager(**options)
    try:
        pool = manager.connection_from_url(endpoint.server)
    except ValueError as error:
        raise NotSent(f"{endpoint.server} is no address.", "Check the server in the kubeconfig.") from error
    if pool.ConnectionCls is HTTPConnection:
        pool.ConnectionCls = _CheckedConnection
    else:
        pool.ConnectionCls = type(pool.ConnectionCls.__name__, (_CheckedConnection, pool.ConnectionCls), {})
    return manager


def failure_of_proxy(problem: object) -> NoReply:
    return NoReply(f"Cannot use the proxy: {problem}", _CHECK_PROXY)


def _through(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    try:
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:
        raise failure_of_proxy("its address is no URL.") from None  # It may hold a password.
    if url.scheme in ("http", "https"):
        headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=headers, **options)
    if url.scheme != "socks5":
        raise failure_of_proxy(f"{url.scheme} is not http, https or socks5.")
    try:
        from urllib3.contrib.socks import SOCKSProxyManager
    except ImportError as error:
        raise NotSent("A socks5 proxy needs PySocks.", "Run `pip install PySocks`.") from error
    return SOCKSProxyManager(url._replace(scheme="socks5h").url, **options)  # As in Go, it resolves names.


def _tls(endpoint: Endpoint, certificate: bytes) -> ssl.SSLContext:
    # Not `create_default_context`: from Python 3.13 it adds checks of form that Go does not make,
    # and that many older clusters' authorities fail. The chain, the dates and the host are verified.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, the authority need not be a root.
    tls.hostname_checks_common_name = False
    try:
        if not endpoint.verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif endpoint.authority_file:
            tls.load_verify_locations(endpoint.authority_file)
        else:
            tls.load_default_certs()
    except OSError as error:
        raise NotSent(f"Cannot load the certificate authority: {error}", CHECK_CERTIFICATES) from error
    if certificate:
        try:
            with tempfile.NamedTemporaryFile(buffering=0) as file:  # OpenSSL takes it only from a file.
                file.write(certificate)
                tls.load_cert_chain(file.name, password="")
        except OSError as error:
            raise NotSent(f"Cannot load the client certificate: {error}", CHECK_CERTIFICATES) from error
    return tls
