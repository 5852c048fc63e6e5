"""The real API server, through the `kubernetes` package's credentials and transport, not its models."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import msgspec
import urllib3
from kubernetes.client import ApiClient
from kubernetes.client.exceptions import ApiException

from fleetlog.eventlog.capture.api import TIMEOUT_SECONDS, Method, NoReply, Query, Reply, Silent
from fleetlog.eventlog.capture.bounded import cut_off_at
from fleetlog.eventlog.capture.kubeconfig import load_configuration

CONNECT_SECONDS = 5.0
# Each watch and each worker holds one. They are opened on demand.
MAX_CONNECTIONS = 64


class Client:
    """An `Api` that any thread may use."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        configuration = load_configuration(kubeconfig, context)
        configuration.retries = False  # Or a DELETE whose reply is lost is sent again.
        configuration.keep_alive = True
        configuration.connection_pool_maxsize = MAX_CONNECTIONS
        self.server: str = configuration.host
        self._client = ApiClient(configuration)
        self._client.user_agent = f"fleetlog/{version('fleetlog')}"

    def request(
        self,
        method: Method,
        path: str,
        query: Query | None = None,
        body: dict[str, Any] | None = None,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> Reply:
        headers = {"Accept-Encoding": "gzip"}
        if body is not None:
            patch = method == "PATCH"
            headers["Content-Type"] = "application/merge-patch+json" if patch else "application/json"
        with self._exchange(method, path, query or {}, headers, body, timeout_seconds) as response:
            return Reply(response.status, response.data)

    def get_bounded(self, path: str, max_bytes: int, seconds: float) -> Reply:
        """For an API that the server only relays. Reads at most one byte past `max_bytes`."""
        deadline = time.monotonic() + seconds
        with (
            self._exchange("GET", path, {}, {}, None, seconds) as response,
            cut_off_at(deadline, response.shutdown),
        ):
            return Reply(response.status, response.read(max_bytes + 1, decode_content=False))

    def watch(self, path: str, query: Query, timeout_seconds: float) -> Generator[bytes]:
        with self._exchange("GET", path, query, {}, None, timeout_seconds) as response:
            if response.status != 200:
                Reply(response.status, response.data).accepted()
            partial = b""
            for chunk in response.stream(None, decode_content=True):
                *lines, partial = (partial + chunk).split(b"\n")
                yield from lines
            if partial:
                yield partial

    @contextmanager
    def _exchange(
        self,
        method: Method,
        path: str,
        query: Query,
        headers: dict[str, str],
        body: dict[str, Any] | None,
        timeout_seconds: float,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        try:
            _, url, headers, _, _ = self._client.param_serialize(
                method,
                path,
                query_params=list(query.items()),
                header_params={"Accept": "application/json", **headers},
                auth_settings=["BearerToken"],
            )
            timeouts = (min(CONNECT_SECONDS, timeout_seconds), timeout_seconds)
            response = self._client.call_api(
                method, url, headers, msgspec.to_builtins(body), _request_timeout=timeouts
            ).response
            try:
                yield response
            finally:
                # A body that was read to its end has already given its connection back.
                response.close()
                response.release_conn()
        except urllib3.exceptions.ReadTimeoutError as error:
            raise Silent(f"{self.server} did not answer in time.", _CHECK_CONNECTION) from error
        except urllib3.exceptions.ProtocolError as error:
            raise NoReply(f"The connection to {self.server} broke.", _CHECK_CONNECTION) from error
        except (ApiException, urllib3.exceptions.SSLError) as error:
            # The package raises its own exception only to wrap a TLS failure.
            raise NoReply(
                f"The TLS connection to {self.server} failed: {_root_cause(error)}",
                "Check the certificate authority, the client certificate and the server in the kubeconfig.",
            ) from error
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise NoReply(f"No reply from {self.server}: {_root_cause(error)}", _CHECK_CONNECTION) from error


_CHECK_CONNECTION = "Check that the cluster is up (`kubectl version`), or pick another with --context."


def _root_cause(error: BaseException) -> BaseException:
    """The innermost error. Its wrappers add only class names and memory addresses."""
    inner = error.__cause__ or error.__context__
    return _root_cause(inner) if inner else error
