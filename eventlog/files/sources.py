"""Opens whatever a reader is given: a log, a recording or kubectl output, as a file or on standard input."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from importlib.resources import as_file, files
from importlib.resources.abc import Traversable
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from fleetlog.eventlog.files.dumps import Dump, merged, read_dump
from fleetlog.eventlog.files.dumps.archives import PACKED_MAGICS, begins_a_tar, is_archive
from fleetlog.eventlog.files.dumps.documents import syntax_of
from fleetlog.eventlog.files.errors import Damaged, ForeignFile, OverLimit, Unreadable
from fleetlog.eventlog.files.log_files import sidecars
from fleetlog.eventlog.files.log_reader import BAD_HEADER, LogReader, is_database, was_a_log
from fleetlog.eventlog.files.reader import Reader
from fleetlog.eventlog.files.recording import RecordingReader
from fleetlog.eventlog.files.streams import TOTAL_BYTES
from fleetlog.eventlog.records import Entry

CLUSTER_PREFIX = "cluster:"
SAMPLE_PREFIX = "sample:"
_SAMPLE_SUFFIX = ".jsonl.gz"
_SQLITE_MAGIC = b"SQLite format 3\0"
_CHUNK_BYTES = 2**20


class Source:
    """A reader as the commands use it: with a name, and with its failures worded."""

    def __init__(self, name: str, reader: Reader) -> None:
        self.name = name
        self.note = reader.note
        self.is_long = reader.is_long
        self.dump = reader if isinstance(reader, Dump) else None
        self.rewrite: Callable[[Entry], Entry] | None = None  # Applied to each entry that is read.
        self._reader = reader

    def entries(self, after: int = 0) -> Iterator[Entry]:
        return self._read(self._reader.entries(after))

    def entries_mentioning(
        self,
        words: Collection[str],
        after: int = 0,
        until: datetime | None = None,
        *,
        only_pods: bool = False,
    ) -> Iterator[Entry]:
        """Up to a time, at least the entries that bear on a Pod or a fleet with a word in its name.

        With no words, all of them. With `only_pods`, no more is promised than the changes of those Pods.
        """
        return self._read(self._reader.entries_mentioning(words, after, until, only_pods=only_pods), until)

    def entries_until(self, time: datetime | None) -> Iterator[Entry]:
        """The fewest entries that fold to the state at a time, or at the end: from the nearest checkpoint."""
        return self._read(self._reader.entries(self.checkpoint_before(time) - 1), time)

    def checkpoint_before(self, time: datetime | None) -> int:
        """The position from which a fold reaches that time soonest."""
        with _reading(self.name):
            return self._reader.checkpoint_position(time) or 1

    def span(self) -> tuple[datetime, datetime]:
        """The times of the first entry and the last."""
        first = next(self.entries(), None)
        if first is None:
            raise Unreadable(f"{self.name} holds no records yet.", "Check that this is the right file.")
        return first.at, self.last_entry().at

    def last_entry(self) -> Entry:
        """Of a source that has entries. It is not rewritten, so only its time and position may be shown."""
        with _reading(self.name):
            return self._reader.last_entry()

    @property
    def torn(self) -> bool:
        """Whether a recording was cut short. Known once the entries have been read to the end."""
        return self._reader.cut is not None

    @property
    def warnings(self) -> list[str]:
        if self.dump:
            return self.dump.warnings
        if not self.torn:
            return []
        return [
            f"{self.name} was cut short: it ends {self._reader.cut}, and was read up to there. "
            "Copy or export it again for the rest."
        ]

    def _read(self, entries: Iterator[Entry], until: datetime | None = None) -> Iterator[Entry]:
        if until is not None:
            entries = takewhile(lambda entry: entry.at <= until, entries)
        with _reading(self.name):
            yield from map(self.rewrite, entries) if self.rewrite else entries


@contextmanager
def open_source(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Iterator[Source]:
    """Open a log, a recording or kubectl output, told apart by content. `-` is standard input.

    `sample:NAME` is a shipped recording. Several paths must all be kubectl output, and are read as one dump.
    """
    if cluster := next(filter(names_a_cluster, (path, *more)), None):
        raise Unreadable(
            f"{cluster} means the history in a cluster, and this takes only files.",
            f"Save it first: `fleetlog export {cluster} history.jsonl.gz`. For a file, write ./{cluster}.",
        )
    with ExitStack() as stack:
        sources = [_open(os.fspath(given), stack) for given in (path, *more)]
        yield _together(sources) if more else sources[0]


def names_a_cluster(file: str | os.PathLike[str]) -> bool:
    return isinstance(file, str) and file.startswith(CLUSTER_PREFIX)


def _open(given: str, stack: ExitStack) -> Source:
    name = "Standard input" if given == "-" else given
    with _reading(name):
        return Source(name, _reader(_rereadable(given, name, stack), name, stack))


def _together(sources: list[Source]) -> Source:
    if log := next((source for source in sources if source.dump is None), None):
        raise Unreadable(
            f"{log.name} is a log or a recording, and only kubectl output can be read with other files.",
            "Give it alone.",
        )
    name = ", ".join(source.name for source in sources)
    return Source(name, merged([source.dump for source in sources if source.dump]))


def _rereadable(given: str, name: str, stack: ExitStack) -> Path:
    if given == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise Unreadable("Nothing is piped to standard input.", "Pipe a recording in, or name a file.")
        return _spool(sys.stdin.buffer, name, stack)
    if given.startswith(SAMPLE_PREFIX):
        return stack.enter_context(as_file(_sample(given)))
    path = Path(given)
    mode = path.stat().st_mode
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        return path
    with path.open("rb") as pipe:
        return _spool(pipe, name, stack)


def _reader(file: Path, name: str, stack: ExitStack) -> Reader:
    if file.is_dir():
        return read_dump(file, name)
    if file.stat().st_size == 0:
        raise Unreadable(f"{name} is empty.", "Check the command that made it, and get it again.")
    if is_database(file):
        return LogReader(_with_readable_wal(file.resolve(), stack), name)
    with file.open("rb") as stream:
        if stream.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC or was_a_log(file):
            raise Damaged(name, BAD_HEADER)
    if is_archive(file):
        return read_dump(file, name)
    try:
        return RecordingReader(file, name)
    except ForeignFile:
        return read_dump(file, name)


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
    if chunk and not chunk.startswith((*PACKED_MAGICS, _SQLITE_MAGIC)) and not begins_a_tar(chunk):
        syntax_of(chunk, name)  # Refuses an endless stream of something else before it fills the disk.
    path = _scratch(stack)
    with path.open("wb") as file:
        while chunk:
            file.write(chunk)
            if file.tell() > TOTAL_BYTES:
                raise OverLimit(name, f"it is larger than {TOTAL_BYTES // 2**30} GiB")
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
        if error.errno == errno.ENOMEM:  # From mapping a large file.
            raise MemoryError from error
        raise Unreadable(
            f"Cannot read {name}: {error.strerror}.",
            "Check the path and its permissions. Piped input also needs room in TMPDIR.",
        ) from error


def _sample(given: str) -> Traversable:
    shipped = {
        SAMPLE_PREFIX + file.name.removesuffix(_SAMPLE_SUFFIX): file
        for file in files("fleetlog.recordings").iterdir()
        if file.name.endswith(_SAMPLE_SUFFIX)
    }
    if given not in shipped:
        raise Unreadable(f"There is no {given}.", f"The samples are {', '.join(sorted(shipped))}.")
    return shipped[given]
