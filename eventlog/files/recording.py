"""A recording: a header line, then one entry per line, as JSON Lines that may be gzipped.

The last line says that it is the last, so a copy that was cut between two lines is known for what it is.
"""

import gzip
import os
import sys
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Literal

import msgspec

from fleetlog.eventlog.files.errors import Damaged, ForeignFile, NewerFormat, OverLimit
from fleetlog.eventlog.files.reader import Reader
from fleetlog.eventlog.files.streams import BAD_GZIP, NotWritten, new_file, saved_text, unpacked_limit, utf8
from fleetlog.eventlog.records import FORMAT_VERSION, Checkpoint, Entry

HEADER_BYTES = 64 * 2**10
LINE_BYTES = 256 * 2**20  # A checkpoint is one line.

_INVALID = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_FIRST_FORMAT_WITH_AN_END = 2
_GZIP_LEVEL = 6
_ROWS_PER_WRITE = 500

# One position in several recordings: what most of them hold, and by index what some hold instead.
Row = tuple[Entry | None, Mapping[int, Entry]]


class _Version(msgspec.Struct, frozen=True):
    """The part of the header that no format will change."""

    format: Literal["fleetlog"]
    version: int


class _Header(_Version, frozen=True):
    note: str = ""


class _End(msgspec.Struct, frozen=True):
    last: bool = False


class _Outline(msgspec.Struct):
    last: Entry | None = None
    checkpoints: dict[int, datetime] = {}  # By position, the latest time up to it. A clock may step back.


_decode = msgspec.json.Decoder(Entry).decode


class RecordingReader(Reader):
    def __init__(self, path: Path, name: str) -> None:
        self._path = path
        self._name = name
        with closing(self._lines()) as lines:
            header = self._header(next(lines)[1])
        self.note = header.note
        self._marks_its_end = header.version >= _FIRST_FORMAT_WITH_AN_END

    def entries(self, after: int = 0) -> Iterator[Entry]:
        previous = 0
        with closing(self._lines()) as lines:
            latest = next(lines)
            for number, line in lines:
                try:
                    entry = _decode(line)
                except _INVALID as error:
                    if not line.startswith(b"{") and self._is_last(*latest):
                        continue  # A prompt, or what the command said once it had written everything.
                    if line.endswith(b"\n") or isinstance(error, msgspec.ValidationError):
                        raise Damaged(self._name, f"line {number} is not a record ({error})") from error
                    self.cut = f"in the middle of line {number}"
                    return
                if entry.position <= previous:
                    raise Damaged(
                        self._name, f"line {number} has position {entry.position}, after {previous}"
                    )
                previous, latest = entry.position, (number, line)
                if entry.position > after:
                    yield entry
        if self._marks_its_end and not self._is_last(*latest):
            self.cut = f"after line {latest[0]}"

    def last_entry(self) -> Entry:
        assert self._outline.last
        return self._outline.last

    def checkpoint_position(self, until: datetime | None) -> int | None:
        checkpoints = self._outline.checkpoints.items()
        return max((it for it, reached in checkpoints if until is None or reached <= until), default=None)

    @cached_property
    def _outline(self) -> _Outline:
        """It is asked for many times, and each look would be another pass."""
        found, reached = _Outline(), datetime.min.replace(tzinfo=UTC)
        for entry in self.entries():
            found.last, reached = entry, max(reached, entry.at)
            if isinstance(entry.record, Checkpoint):
                found.checkpoints[entry.position] = reached
        return found

    def _is_last(self, number: int, line: bytes) -> bool:
        try:
            return msgspec.json.decode(line, type=_End).last
        except _INVALID as error:
            raise Damaged(self._name, f"line {number} is not valid ({error})") from error

    def _header(self, line: bytes) -> _Header:
        try:
            version = msgspec.json.decode(line, type=_Version).version
            if version > FORMAT_VERSION:
                raise NewerFormat(self._name, version)
            return msgspec.json.decode(line, type=_Header)
        except _INVALID as error:
            if line.startswith(b'{"format":"fleetlog"'):
                raise Damaged(self._name, f"its header is not valid ({error})") from error
            raise ForeignFile(self._name) from error

    def _lines(self) -> Generator[tuple[int, bytes]]:
        """With their numbers, from the header on. Warnings above it and blank lines are passed over."""
        allowed = unpacked_limit(self._path.stat().st_size)
        number = total = 0
        with self._path.open("rb") as file:
            try:
                text = saved_text(file)
                line = b""
                while not line.lstrip().startswith(b"{"):
                    line = utf8(text.readline(HEADER_BYTES))
                    if not line or total > HEADER_BYTES:
                        raise ForeignFile(self._name)
                    number, total = number + 1, total + len(line)
                yield number, line
                while line := utf8(text.readline(min(LINE_BYTES, allowed) + 1)):
                    number, total = number + 1, total + len(line)
                    if total > allowed:
                        raise OverLimit(self._name, f"it unpacks to more than {allowed // 2**20} MiB")
                    if len(line) > LINE_BYTES:
                        raise OverLimit(self._name, f"line {number} is longer than {LINE_BYTES // 2**20} MiB")
                    if not line.isspace():
                        yield number, line
            except BAD_GZIP as error:
                raise Damaged(self._name, f"it cannot be unpacked ({error})") from error


def write_recording(
    path: str | os.PathLike[str],
    entries: Iterable[Entry],
    note: str = "",
    overwrite: bool = False,
    gzipped: bool = False,
) -> int:
    """Write a whole recording or nothing, and count its entries. `-` is standard output."""
    name = os.fspath(path)
    if name == "-":
        with _gzipping(sys.stdout.buffer, gzipped) as stream:
            count = _write(stream, "The output", entries, note)
        sys.stdout.buffer.flush()
        return count
    with _creating(path, overwrite, gzipped) as stream:
        return _write(stream, name, entries, note)


def write_recordings(notes: Mapping[Path, str], rows: Iterable[Row]) -> None:
    """Write new recordings that are mostly alike, encoding only once what they share."""
    names, rest = list(map(str, notes)), iter(rows)
    with ExitStack() as stack:
        streams = [stack.enter_context(_creating(path, overwrite=False)) for path in notes]
        held = list(map(_header_line, notes.values()))  # Each one's latest line, which may be its last.
        while batch := list(islice(rest, _ROWS_PER_WRITE)):
            shared = [_line(entry, names[0]) if entry else b"" for entry, _ in batch]
            own: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
            for number, (_, instead) in enumerate(batch):
                for index, entry in instead.items():
                    own[index][number] = _line(entry, names[index])
            for index, stream in enumerate(streams):
                lines = shared.copy()
                for number, line in own[index].items():
                    lines[number] = line
                *earlier, held[index] = held[index], *filter(None, lines)
                stream.write(b"".join(earlier))
        for stream, line in zip(streams, held, strict=True):
            stream.write(_as_last(line))


@contextmanager
def _creating(
    path: str | os.PathLike[str], overwrite: bool, gzipped: bool = False
) -> Iterator[IO[bytes] | gzip.GzipFile]:
    gzipped = gzipped or os.fspath(path).endswith(".gz")
    with new_file(Path(path), overwrite) as file, _gzipping(file, gzipped) as stream:
        yield stream


def _gzipping(file: IO[bytes], gzipped: bool) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    # No name and no time in the gzip header: the same entries give the same bytes.
    return gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) if gzipped else nullcontext(file)


def _write(stream: IO[bytes] | gzip.GzipFile, name: str, entries: Iterable[Entry], note: str) -> int:
    line, count = _header_line(note), 0
    for entry in entries:
        stream.write(line)
        line = _line(entry, name)
        count += 1
    stream.write(_as_last(line))
    return count


def _header_line(note: str) -> bytes:
    line = msgspec.json.encode(_Header("fleetlog", FORMAT_VERSION, note)) + b"\n"
    if len(_as_last(line)) > HEADER_BYTES:
        raise NotWritten(f"The note is over {HEADER_BYTES // 2**10} KiB.", "Shorten it.")
    return line


def _line(entry: Entry, name: str) -> bytes:
    line = msgspec.json.encode(entry) + b"\n"
    if len(_as_last(line)) > LINE_BYTES:
        raise OverLimit(name, f"record {entry.position} is longer than {LINE_BYTES // 2**20} MiB")
    return line


def _as_last(line: bytes) -> bytes:
    """A key rather than a line of its own, so that every line after the header is still an entry."""
    return line.removesuffix(b"}\n") + b',"last":true}\n'
