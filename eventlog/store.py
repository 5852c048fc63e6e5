"""The log's one writer. What `append` has returned from survives a crash; a batch is whole or absent.

Not promised: a network file system, where neither SQLite's WAL nor the writer's lock can be trusted.
"""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

from sqlite_utils import Database

from fleetlog.eventlog import schema
from fleetlog.eventlog.file_errors import LogInUse, LogUnwritable, NotALog
from fleetlog.eventlog.log_reader import APPLICATION_ID, LogReader, is_database, sidecars
from fleetlog.eventlog.records import FORMAT_VERSION, Entry

_PAGE_BYTES = 16 * 2**10  # A Pod is 2 to 3 KB, and smaller pages leave more of the file empty.
_IDLE_WAL_BYTES = 16 * 2**20  # What a WAL shrinks to after a large checkpoint or a slow reader.


class LogWriter:
    """Creates or opens a log, and keeps other writers out until it is closed or the process dies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name = os.fspath(path)
        self._path = Path(os.path.realpath(path))
        with self._writing(), ExitStack() as stack:
            self._refuse_unless_ours()
            stack.enter_context(self._lock())
            if self._is_new():
                _create(self._path)
            self._db = stack.enter_context(_connect(self._path))
            _migrate(self._db)
            self.last_position = self._reader().last_position
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def append(self, entries: Sequence[Entry]) -> None:
        """Store all of the entries durably, or raise LogUnwritable. It may be tried again after that."""
        position = self.last_position
        for entry in entries:
            if entry.position <= position:
                raise ValueError(f"position {entry.position} does not follow {position}")
            position = entry.position
        with self._writing(), self._db.atomic():
            self._db.conn.executemany(schema.INSERT, map(schema.row, entries))
        self.last_position = position

    def entries(self, after: int = 0) -> Iterator[Entry]:
        return self._reader().entries(after)

    def last_checkpoint(self, until_position: int | None = None) -> Entry | None:
        return self._reader().last_checkpoint(until_position)

    def _reader(self) -> LogReader:
        return LogReader(self._path, self._name)

    def _is_new(self) -> bool:
        return not self._path.exists() or self._path.stat().st_size == 0

    def _refuse_unless_ours(self) -> None:
        if self._path.exists() and not self._path.is_file():
            raise LogUnwritable(self._name, "it is not a regular file")
        if self._is_new():
            return
        if not os.access(self._path, os.R_OK | os.W_OK):
            raise LogUnwritable(self._name, "permission denied")
        if not is_database(self._path):
            raise NotALog(self._name)
        self._reader()

    @contextmanager
    def _lock(self) -> Iterator[None]:
        # A file of its own, because closing a second descriptor on the log would drop SQLite's locks.
        # It is never removed: two writers could then each lock a different file of that name.
        with Path(f"{self._path}.lock").open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LogInUse(self._name) from None
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LogUnwritable(self._name, error.strerror or str(error)) from error
        except sqlite3.Error as error:
            raise LogUnwritable(self._name, str(error)) from error


@contextmanager
def _connect(path: Path) -> Iterator[Database]:
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        db = Database(connection, execute_plugins=False)
        db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute(f"PRAGMA journal_size_limit = {_IDLE_WAL_BYTES}")
        yield db


def _migrate(db: Database) -> None:
    if schema.migrations.pending(db):
        with db.atomic():
            schema.migrations.apply(db)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _create(path: Path) -> None:
    """Build the log under another name, so that a crash leaves a whole log or none."""
    draft = Path(f"{path}.creating")
    # The WAL of a deleted log would be replayed into the new one.
    for leftover in (draft, Path(f"{draft}-journal"), *sidecars(draft), *sidecars(path)):
        leftover.unlink(missing_ok=True)
    with _connect(draft) as db:
        _migrate(db)
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Closing does this too, but hides a failure.
    draft.replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
