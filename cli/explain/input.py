"""The text to explain, however it was saved."""

import codecs
import sys
import zlib

from fleetlog.eventlog.errors import FleetlogError

LIMIT_BYTES = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_HOW = "Give the message in quotes, or pipe it in: kubectl describe pod POD | fleetlog explain"


def given_text(words: tuple[str, ...]) -> str:
    text = " ".join(words) if words not in ((), ("-",)) else _decoded(_piped(asked=bool(words)))
    if not text.strip():
        raise FleetlogError("There is no message to explain.", _HOW)
    return text


def _piped(*, asked: bool) -> bytes:
    if sys.stdin is None or (sys.stdin.isatty() and not asked):
        return b""
    data = sys.stdin.buffer.read(LIMIT_BYTES + 1)
    if data.startswith(_GZIP_MAGIC) and len(data) <= LIMIT_BYTES:
        try:
            data = zlib.decompressobj(wbits=31).decompress(data, LIMIT_BYTES + 1)
        except zlib.error as error:
            raise FleetlogError(f"The input is damaged gzip: {error}.", _HOW) from error
    if len(data) > LIMIT_BYTES:
        raise FleetlogError(
            f"The input is larger than the limit of {LIMIT_BYTES // 2**20} MiB.",
            "Give one Pod's Events. For a whole dump, use: fleetlog why -f FILE",
        )
    return data


def _decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if b"\0" in data[:2]:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
