"""A recording: a header line, then one entry per line, as JSON Lines that may be gzipped."""

import codecs
import gzip
import os
import sys
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import IO, Literal

import msgspec

from fleetlog.eventlog import limits
from fleetlog.eventlog.file_errors import Damaged, ForeignFile, NewerFormat, OverLimit, RecordingUnwritable
from fleetlog.eventlog.records import FORMAT_VERSION, Entry
from fleetlog.eventlog.whole_file import whole_file

GZIP_MAGIC = b"\x1f\x8b"

_INVALID = (msgspec.DecodeError, UnicodeDecodeError)
_TRAILING_BLANK_BYTES = 4096


class _Version(msgspec.Struct, frozen=True):
    """The part of the header that no format will change."""

    format: Literal["fleetlog"]
    version: int


class _Header(_Version, frozen=True):
    note: str = ""


_decode = msgspec.json.Decoder(Entry).decode


class RecordingReader:
    def __init__(self, path: Path, name: str) -> None:
        self._path = path
        self._name = name
        self.torn_line: int | None = None
        with closing(self._lines()) as lines:
            self.note = self._header(next(lines, b"")).note

    def entries(self, after: int = 0) -> Iterator[Entry]:
        previous = 0
        with closing(self._lines()) as lines:
            next(lines, None)
            for number, line in enumerate(lines, start=2):
                entry = self._entry(number, line)
                if entry is None:
                    self.torn_line = number
                    return
                if entry.position <= previous:
                    raise Damaged(
                        self._name, f"line {number} has position {entry.position}, after {previous}"
                    )
                previous = entry.position
                if entry.position > after:
                    yield entry

    def _header(self, line: bytes) -> _Header:
        line = line.removeprefix(codecs.BOM_UTF8)
        try:
            version = msgspec.json.decode(line, type=_Version).version
            if version > FORMAT_VERSION:
                raise NewerFormat(self._name, version)
            return msgspec.json.decode(line, type=_Header)
        except (*_INVALID, RecursionError) as error:
            if line.startswith(b'{"format":"fleetlog"'):
                raise Damaged(self._name, f"its header is not valid ({error})") from error
            raise ForeignFile(self._name) from error

    def _entry(self, number: int, line: bytes) -> Entry | None:
        """None for a last line that was cut short."""
        if excess := limits.excess(line):
            raise OverLimit(self._name, f"line {number} {excess}")
        try:
            entry = _decode(line)
        except (*_INVALID, RecursionError) as error:
            if line.endswith(b"\n") or isinstance(error, msgspec.ValidationError):
                raise Damaged(self._name, f"line {number} is not a record ({error})") from error
            return None
        return entry

    def _lines(self) -> Generator[bytes, None, None]:
        allowed = remaining = limits.content_bytes(self._path.stat().st_size)
        with self._path.open("rb") as file:
            gzipped = file.peek().startswith(GZIP_MAGIC)
            with gzip.GzipFile(fileobj=file) if gzipped else nullcontext(file) as stream:
                try:
                    yield stream.readline(limits.HEADER_BYTES)
                    while line := stream.readline(min(limits.LINE_BYTES, remaining) + 1):
                        remaining -= len(line)
                        if remaining < 0:
                            raise OverLimit(self._name, f"it unpacks to more than {allowed // 2**20} MiB")
                        if len(line) <= 2 and line.isspace():  # Editors leave blank lines at the end.
                            rest = stream.read(_TRAILING_BLANK_BYTES)
                            if not rest.strip() and not stream.read(1):
                                return
                        yield line
                except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                    raise Damaged(self._name, f"it cannot be unpacked ({error})") from error


def write_recording(
    path: str | os.PathLike[str], entries: Iterable[Entry], note: str = "", overwrite: bool = False
) -> int:
    """Write a whole recording or nothing, and count its entries. `-` is standard output."""
    name = os.fspath(path)
    if name == "-":
        count = _write(sys.stdout.buffer, "The output", entries, note)
        sys.stdout.buffer.flush()
        return count
    try:
        _refuse_to_replace(Path(path), overwrite)
        with whole_file(path) as file:
            # No name and no time in the gzip header: the same entries give the same bytes.
            packed = name.endswith(".gz")
            with gzip.GzipFile("", "wb", fileobj=file, mtime=0) if packed else nullcontext(file) as stream:
                count = _write(stream, name, entries, note)
            _refuse_to_replace(Path(path), overwrite)  # It may have appeared meanwhile.
    except OSError as error:
        raise RecordingUnwritable(
            f"Cannot write {name}: {error.strerror}.",
            "Check that its directory exists, is writable and has room.",
        ) from error
    return count


def _refuse_to_replace(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise RecordingUnwritable(f"{path} is not a regular file.", "Name a file, or - for standard output.")
    if not overwrite:
        raise RecordingUnwritable(
            f"{path} already exists.", "Choose another name, or pass --force to replace it."
        )


def _write(stream: IO[bytes] | gzip.GzipFile, name: str, entries: Iterable[Entry], note: str) -> int:
    header = msgspec.json.encode(_Header("fleetlog", FORMAT_VERSION, note)) + b"\n"
    if len(header) > limits.HEADER_BYTES:
        raise RecordingUnwritable(f"The note is over {limits.HEADER_BYTES // 2**10} KiB.", "Shorten it.")
    stream.write(header)
    count = 0
    for entry in entries:
        line = msgspec.json.encode(entry) + b"\n"
        if excess := limits.excess(line):
            raise OverLimit(name, f"record {entry.position} {excess}")
        stream.write(line)
        count += 1
    return count
