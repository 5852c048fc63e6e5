"""The lines of a watch. Waking for an event costs more than reading it, so a busy watch is read in batches.

An event that ends a quiet time is never held. One that closely follows another waits for a rest to end.
"""

import time
from collections.abc import Iterator

import urllib3

REST_SECONDS = 0.04
_BATCH_SECONDS = 0.004  # Time to finish what TLS and Python have buffered, which the socket does not show.


def lines_of(response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    unfinished, rested_at = b"", float("-inf")
    for chunk in response.stream(None, decode_content=True):
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from lines
        if not unfinished and time.monotonic() - rested_at > _BATCH_SECONDS and _caught_up(response):
            time.sleep(REST_SECONDS)
            rested_at = time.monotonic()
    if unfinished:
        yield unfinished


def _caught_up(response: urllib3.BaseHTTPResponse) -> bool:
    wire = getattr(response.connection, "sock", None)
    return wire is not None and not urllib3.util.wait_for_read(wire, timeout=0)
