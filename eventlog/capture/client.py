"""The real API server. Each request waits its turn and takes the current credential. A write is sent once."""

import logging
import ssl
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3

from fleetlog.eventlog.capture.api import (
    TIMEOUT_SECONDS,
    ClusterChoice,
    Method,
    NoReply,
    NotSent,
    Query,
    Refused,
    Reply,
    Silent,
    Status,
)
from fleetlog.eventlog.capture.bounded import cut_off_at
from fleetlog.eventlog.capture.credentials import Credential, Credentials
from fleetlog.eventlog.capture.execute import Exit, exec_query, follow, upgrade_headers
from fleetlog.eventlog.capture.kubeconfig import load_access
from fleetlog.eventlog.capture.sending import Terms, Throttle, current_terms, sending
from fleetlog.eventlog.capture.transport import CHECK_CERTIFICATES, CHECK_PROXY, lines_of, open_pool

CONNECT_SECONDS = 5.0
COMMAND_SILENCE_SECONDS = 300.0  # An export folds up to its start before it writes anything.
MAX_READ_RETRIES = 10  # As in kubectl.
_MAX_REFUSAL_BYTES = 2**16
_WAIT_LONGER = "Try again, or raise --request-timeout."
_CHECK_CONNECTION = "Check that the cluster is up (`kubectl version`), or pick another with --context."

# It warns of each surplus connection that it closes after a burst.
logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)


class Client:
    """An `Api` that any thread may use."""

    def __init__(self, choice: ClusterChoice | str) -> None:
        """A string is the path of a kubeconfig."""
        choice = ClusterChoice(choice) if isinstance(choice, str) else choice
        access = load_access(choice)
        self.server: str = access.cluster.host
        self.namespace = access.namespace
        self._limit_seconds = choice.timeout_seconds
        self._credentials = Credentials(access.fetch_credential, time.monotonic)
        self._pool_for = lru_cache(maxsize=1)(partial(open_pool, access.cluster))
        self._throttle = Throttle(time.monotonic)
        own = {"User-Agent": f"fleetlog/{version('fleetlog')}"}
        self._headers = urllib3.HTTPHeaderDict([*own.items(), *access.impersonation])
        self._pool_for(self._credentials.current().certificate)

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
        # The Lease, writes and the re-read before a delete have deadlines and back-offs of their own.
        patient = method == "GET" and current_terms().lane == "read"
        if limit := self._limit_seconds:
            timeout_seconds = limit if patient else min(limit, timeout_seconds)
        deadline, retries = time.monotonic() + timeout_seconds, MAX_READ_RETRIES if patient else 0
        while True:
            with (
                self._exchange(method, path, query or {}, headers, body, timeout_seconds) as response,
                cut_off_at(deadline, response.shutdown, _WAIT_LONGER) if limit else nullcontext(),
            ):
                reply = Reply(response.status, response.data)
            left = deadline - time.monotonic()
            if not (retries and _pause(response) and max(self._throttle.held_seconds(path), 0) < left):
                return reply
            timeout_seconds = left if limit else timeout_seconds
            retries -= 1

    def get_bounded(self, path: str, max_bytes: int, seconds: float) -> Reply:
        """For an API that the server only relays. Reads at most one byte past `max_bytes`."""
        seconds = min(seconds, self._limit_seconds or seconds)
        deadline = time.monotonic() + seconds
        with (
            sending(Terms("sample")),
            self._exchange("GET", path, {}, {}, None, seconds) as response,
            cut_off_at(deadline, response.shutdown),
        ):
            return Reply(response.status, response.read(max_bytes + 1, decode_content=False))

    def watch(self, path: str, query: Query, timeout_seconds: float) -> Generator[bytes]:
        self._throttle.refuse_if_held(path)  # A feed would count a wait here as time spent watching.
        with self._exchange("GET", path, query, {}, None, timeout_seconds) as response:
            if response.status != 200:
                Reply(response.status, response.data).accepted()
            yield from lines_of(response)

    def execute(
        self,
        namespace: str,
        pod: str,
        container: str,
        command: Sequence[str],
        write: Callable[[bytes], object],
    ) -> Exit:
        """Run a command in a container, and write its output. Raises Refused or NoReply."""
        path = f"/api/v1/namespaces/{namespace}/pods/{pod}/exec"
        query, seconds = exec_query(container, command), self._limit_seconds or COMMAND_SILENCE_SECONDS
        with self._exchange("GET", path, query, upgrade_headers(), None, seconds) as response:
            if response.status != 101:
                Reply(response.status, response.read(_MAX_REFUSAL_BYTES)).accepted()
                raise NoReply(f"{self.server} did not open a WebSocket.", "Check that any proxy allows them.")
            return follow(response, write)

    @contextmanager
    def _exchange(
        self,
        method: Method,
        path: str,
        query: Query | Sequence[tuple[str, str]],
        headers: dict[str, str],
        body: dict[str, Any] | None,
        timeout_seconds: float,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        def send(credential: Credential) -> urllib3.BaseHTTPResponse:
            authorization = {"Authorization": credential.authorization} if credential.authorization else {}
            return self._pool_for(credential.certificate).urlopen(
                method,
                f"{self.server}{path}?{urlencode(query)}".removesuffix("?"),
                body=None if body is None else msgspec.json.encode(body),
                headers=self._headers | ({"Accept": "application/json"} | headers | authorization),
                timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, timeout_seconds), read=timeout_seconds),
                redirect=False,
                preload_content=False,
            )

        time.sleep(self._throttle.book(current_terms().lane, path, timeout_seconds))
        with self._naming_failures():
            response = send(credential := self._credentials.current())
            if response.status == 401:
                _close(response)
                renewed = self._credentials.replace(credential)
                if method == "GET" and renewed.proof != credential.proof:  # A write is never repeated.
                    response = send(credential := renewed)
            try:
                if response.status == 401:
                    raise Refused(401, Status(401, "Unauthorized", credential.rejection()))
                if pause := _pause(response):
                    self._throttle.hold(path, float(pause))
                yield response
            finally:
                _close(response)

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.ReadTimeoutError as error:
            raise Silent(f"{self.server} did not answer in time.", _CHECK_CONNECTION) from error
        except urllib3.exceptions.ProtocolError as error:
            raise NoReply(f"The connection to {self.server} broke.", _CHECK_CONNECTION) from error
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = _root_cause(error)
            if isinstance(error, urllib3.exceptions.ProxyError):
                raise NoReply(f"Cannot use the proxy: {cause}", CHECK_PROXY) from error
            if isinstance(cause, ssl.SSLCertVerificationError):
                problem = f"The certificate of {self.server} is not trusted: {cause.verify_message}"
                raise NotSent(problem, CHECK_CERTIFICATES) from error
            if isinstance(cause, ssl.SSLError):
                problem = f"The TLS connection to {self.server} failed: {cause}"
                raise NoReply(problem, CHECK_CERTIFICATES) from error
            raise NoReply(f"No reply from {self.server}: {cause}", _CHECK_CONNECTION) from error


def _pause(response: urllib3.BaseHTTPResponse) -> str:
    """The Retry-After of a busy server, if any. Like kubectl, this reads it only as seconds."""
    seconds = response.headers.get("Retry-After", "")
    return seconds if seconds.isdecimal() and (response.status == 429 or response.status >= 500) else ""


def _close(response: urllib3.BaseHTTPResponse) -> None:
    # A body that was read to its end has already given its connection back.
    response.close()
    response.release_conn()


def _root_cause(error: BaseException) -> BaseException:
    """The innermost error. Its wrappers add only class names and memory addresses."""
    inner = error.__cause__ or error.__context__
    return _root_cause(inner) if inner else error
