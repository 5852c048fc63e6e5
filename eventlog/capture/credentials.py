"""Credentials that change under a running process: they are fetched again when old or rejected."""

import base64
import json
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from fleetlog.eventlog.capture.api import NotSent

REREAD_SECONDS = 60.0
MIN_FETCH_GAP_SECONDS = 1.0  # Every feed is rejected at once, and one fetch answers them all.


class NoCredential(NotSent):
    pass


class Credential(Struct, frozen=True):
    origin: str  # For messages.
    authorization: str = ""
    certificate: bytes = b""  # In PEM, with its key.
    fresh_seconds: float = REREAD_SECONDS

    def __repr__(self) -> str:
        return f"<credential from {self.origin}>"

    @property
    def proof(self) -> tuple[str, bytes]:
        return self.authorization, self.certificate

    def rejection(self) -> str:
        """The server says no more than "Unauthorized", so look for the reason here."""
        if not (self.authorization or self.certificate):
            return f"there are no credentials in {self.origin}."
        what = "token" if self.authorization else "client certificate"
        with suppress(ValueError, LookupError, TypeError, OverflowError, OSError):  # An opaque token.
            end = _token_end(self.authorization) if self.authorization else _certificate_end(self.certificate)
            if end < datetime.now(UTC):
                return f"the {what} from {self.origin} expired at {end:%Y-%m-%dT%H:%M:%SZ}."
        return f"the {what} from {self.origin} was rejected."


class Credentials:
    """Any thread may use this."""

    def __init__(self, fetch: Callable[[], Credential], monotonic: Callable[[], float]) -> None:
        self._fetch = fetch
        self._monotonic = monotonic
        self._lock = threading.Lock()
        self._held = fetch()
        self._fresh_until = monotonic() + self._held.fresh_seconds
        self._next_fetch = float("-inf")
        self._failure: NoCredential | None = None

    def current(self) -> Credential:
        """While one thread renews an old credential, or if that fails, it may well still work."""
        if self._monotonic() >= self._fresh_until and self._lock.acquire(blocking=False):
            try:
                self._renew()
            finally:
                self._lock.release()
        return self._held

    def replace(self, rejected: Credential) -> Credential:
        """The credential to use after a 401, which may be the same. Raises if none can be had."""
        with self._lock:
            if self._held is rejected:
                self._renew()
                if self._failure:
                    raise NoCredential(self._failure.cause, self._failure.next_step)
            return self._held

    def _renew(self) -> None:
        if self._monotonic() < self._next_fetch:
            return
        try:
            self._held, self._failure = self._fetch(), None
            self._fresh_until = self._monotonic() + self._held.fresh_seconds
        except NoCredential as failure:
            self._failure = failure
        self._next_fetch = self._monotonic() + MIN_FETCH_GAP_SECONDS


def read_secret(path: str | Path) -> bytes:
    try:
        if content := Path(path).read_bytes().strip():
            return content
        problem = "it is empty"
    except OSError as error:
        problem = error.strerror or str(error)
    raise NoCredential(f"Cannot read the credentials in {path}: {problem}.", "Restore the file.")


def bearer(token: str, origin: str) -> str:
    if not re.fullmatch(r"[ -~]+", token):  # The HTTP library's own complaint would quote it.
        raise NoCredential(f"The token from {origin} is not one line of ASCII.", "Get a new token.")
    return f"Bearer {token}"


def _token_end(authorization: str) -> datetime:
    claims = json.loads(base64.urlsafe_b64decode(authorization.split(".")[1] + "=="))
    return datetime.fromtimestamp(claims["exp"], UTC)


def _certificate_end(pem: bytes) -> datetime:
    """The second of the first two UTCTimes in the DER. The standard library cannot parse a certificate."""
    der = base64.b64decode(pem.split(b"-----BEGIN CERTIFICATE-----")[1].partition(b"-----")[0])
    end = re.findall(rb"\x17\x0d\d{12}Z\x17\x0d(\d{12}Z)", der)[0]
    return datetime.strptime(end.decode(), "%y%m%d%H%M%S%z")
