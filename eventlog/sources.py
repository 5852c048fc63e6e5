"""Opens whatever a reader is given: a log or a recording, as a file or on standard input."""

import codecs
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from fleetlog.eventlog import limits
from fleetlog.eventlog.file_errors import Damaged, ForeignFile, OverLimit, Unreadable
from fleetlog.eventlog.log_reader import LogReader, is_database, sidecars
from fleetlog.eventlog.recording import GZIP_MAGIC, RecordingReader
from fleetlog.eventlog.records import Entry

_SQLITE_MAGIC = b"SQLite format 3\0"
_CHUNK_BYTES = 2**20


class Source:
    """Entries in order, as often as they are asked for."""

    def __init__(self, name: str, reader: LogReader | RecordingReader) -> None:
        self.name = name
        self.note = reader.note if isinstance(reader, RecordingReader) else ""
        self._reader = reader

    def entries(self, after: int = 0) -> Iterator[Entry]:
        with _reading(self.name):
            yield from self._reader.entries(after)

    @property
    def torn(self) -> bool:
        """Whether the last line was cut short. Known once the entries have been read to the end."""
        return self._torn_line is not None

    @property
    def warnings(self) -> list[str]:
        if not self.torn:
            return []
        return [f"{self.name} ends in the middle of line {self._torn_line}, and was read up to that line."]

    @property
    def _torn_line(self) -> int | None:
        return self._reader.torn_line if isinstance(self._reader, RecordingReader) else None


@contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Open a log or a recording, told apart by content. `-` is standard input."""
    given = os.fspath(path)
    name = "Standard input" if given == "-" else given
    with ExitStack() as stack:
        with _reading(name):
            file = _rereadable(given, name, stack)
            reader = _reader(file, name, stack)
        yield Source(name, reader)


def _rereadable(given: str, name: str, stack: ExitStack) -> Path:
    if given == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise Unreadable("Nothing is piped to standard input.", "Pipe a recording in, or name a file.")
        return _spool(sys.stdin.buffer, name, stack)
    path = Path(given)
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise Unreadable(f"{path} is a directory.", "Name a log or a recording inside it.")
    if stat.S_ISREG(mode):
        return path
    with path.open("rb") as pipe:
        return _spool(pipe, name, stack)


def _reader(file: Path, name: str, stack: ExitStack) -> LogReader | RecordingReader:
    if file.stat().st_size == 0:
        raise Unreadable(f"{name} is empty.", "Check the command that made it, and get it again.")
    if is_database(file):
        return LogReader(_with_readable_wal(file.resolve(), stack), name)
    with file.open("rb") as stream:
        if stream.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
            raise Damaged(name, "its SQLite header is not valid")
    return RecordingReader(file, name)


def _with_readable_wal(log: Path, stack: ExitStack) -> Path:
    """A WAL that was copied without its index can only be read by making one, so do that elsewhere."""
    wal, index = sidecars(log)
    if index.exists() or not wal.exists():
        return log
    copy = _scratch(stack)
    wal_copy, index_copy = sidecars(copy)
    try:
        shutil.copyfile(wal, wal_copy)
    except FileNotFoundError:  # Its writer was closing.
        return log
    shutil.copyfile(log, copy)
    index_copy.touch()
    return copy


def _spool(stream: IO[bytes], name: str, stack: ExitStack) -> Path:
    chunk = stream.read(_CHUNK_BYTES)
    if chunk and not chunk.startswith((b"{", codecs.BOM_UTF8, GZIP_MAGIC, _SQLITE_MAGIC)):
        raise ForeignFile(name)
    path = _scratch(stack)
    with path.open("wb") as file:
        while chunk:
            file.write(chunk)
            if file.tell() > limits.TOTAL_BYTES:
                raise OverLimit(name, f"it is larger than {limits.TOTAL_BYTES // 2**30} GiB")
            chunk = stream.read(_CHUNK_BYTES)
    return path


def _scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(TemporaryDirectory(prefix="fleetlog-"))) / "input"


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Unreadable(f"{name} does not exist.", "Check the path to the log or recording.") from error
    except OSError as error:
        raise Unreadable(
            f"Cannot read {name}: {error.strerror}.",
            "Check the path and its permissions. Piped input also needs room in TMPDIR.",
        ) from error
