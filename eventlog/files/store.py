"""The log's one writer. What `append` has returned from survives a crash; a batch is whole or absent.

Not promised: a network file system, where neither SQLite's WAL nor the writer's lock can be trusted.
"""

import fcntl
import logging
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from sqlite_utils import Database

from fleetlog.eventlog.files import log_files, schema
from fleetlog.eventlog.files.errors import Damaged, LogInUse, LogLost, LogUnwritable, NotALog
from fleetlog.eventlog.files.log_files import lock_file, sidecars
from fleetlog.eventlog.files.log_reader import APPLICATION_ID, BAD_HEADER, LogReader, is_database, was_a_log
from fleetlog.eventlog.files.retention import Pruner, Retention
from fleetlog.eventlog.records import Entry

logger = logging.getLogger(__name__)

_READER_WAIT_MILLISECONDS = 100


class LogWriter:
    """Creates or opens a log, and keeps other writers out until it is closed or the process dies.

    With a retention the log looks after itself: it is packed, pruned, and set aside if it is found damaged.
    `sets_aside` asks for the latter alone.
    """

    def __init__(
        self, path: str | os.PathLike[str], retention: Retention | None = None, *, sets_aside: bool = False
    ) -> None:
        self.path = Path(os.path.realpath(path))
        self._name = os.fspath(path)
        self._wal, index = sidecars(self.path)
        self._files = (self.path, self._wal, index, lock_file(self.path))
        self._retention = retention
        self._resources = ExitStack()
        self._pruner: Pruner | None = None
        self._outgrown = False
        self._inodes: list[int] = []
        self.last_position = 0
        try:
            self._open()
        except (Damaged, LogLost) as error:
            if retention is None and not sets_aside:
                raise
            self.begin_again(error.cause)
        if retention:
            log_files.warn_about_volume(self.path, retention.size_bytes)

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
        with self._writing():
            self._check_in_place()
            try:
                weights = self._insert(entries) if entries else []
            except sqlite3.OperationalError:
                with suppress(sqlite3.Error):  # On a full disk, the WAL's room may be enough for a retry.
                    self._empty_wal()
                raise
            self._check_in_place()
        self.last_position = position
        if self._pruner:
            for weight in weights:
                self._pruner.count(weight)

    def begin_again(self, because: str) -> None:
        """Start an empty log. Whatever is left of this one is set aside."""
        self._inodes = []
        with self._writing():
            self._resources.close()
            with suppress(Damaged):
                self._refuse_unless_ours()
            with self._lock():
                if not self._is_new():
                    because += f" It is kept as {log_files.set_aside(self.path)}."
                logger.error("Beginning a new log. %s", because)
        self._open()

    def wants_checkpoint(self, now: datetime) -> bool:
        return self._pruner is not None and self._pruner.wants_checkpoint(now)

    def size_bytes(self) -> int:
        """The log, its WAL and saved incidents together. Any thread may ask."""
        return log_files.total_bytes(self.path)

    def entries(self, after: int = 0) -> Iterator[Entry]:
        return self._reader().entries(after)

    def last_checkpoint(self) -> Entry | None:
        return self._reader().last_checkpoint()

    def _open(self) -> None:
        with self._writing(), ExitStack() as stack:
            self._refuse_unless_ours()
            stack.enter_context(self._lock())
            log_files.keep_private(self.path)
            if self._is_new():
                _create(self.path)
            self._reader().check_integrity()
            self._db = stack.enter_context(_connect(self.path))
            _migrate(self._db)
            self.last_position = self._reader().last_position
            self._inodes = self._present_inodes()
            stack.callback(self._flush_if_moved)
            if self._retention:
                self._pruner = pruner = Pruner(self._db.conn, self._retention)
                while self._empty_wal() and (pruner.make_room() or pruner.return_space()):
                    pass  # The size was lowered.
            self._resources = stack.pop_all()

    def _insert(self, entries: Sequence[Entry]) -> list[schema.Weight]:
        """A large batch makes room part by part, so that it is itself packed before history goes for it."""
        weights: list[schema.Weight] = []
        held, total_bytes = self._is_wal_held(), 0
        parts = schema.in_parts(entries, (self._retention or Retention()).part_bytes)
        with ExitStack() as transaction:
            for index, (rows, weight) in enumerate(parts):
                total_bytes += (size_bytes := weight[2])
                if held:
                    self._refuse_if_full(total_bytes)
                elif index == 0:
                    self._make_room(size_bytes, entries[-1].at)
                else:
                    while self._pruner and self._pruner.make_room(size_bytes):
                        pass
                if index == 0:  # Not sooner, as making room empties the WAL.
                    transaction.enter_context(self._db.atomic())
                self._db.conn.executemany(schema.INSERT, rows)
                weights.append(weight)
        return weights

    def _is_wal_held(self) -> bool:
        """SQLite keeps every later write for a reader that stays in one transaction."""
        if self._retention is None or self._wal.stat().st_size <= self._retention.step_bytes:
            return False
        return not self._empty_wal()

    def _refuse_if_full(self, incoming_bytes: int) -> None:
        assert self._retention
        if (
            self.size_bytes() + 2 * incoming_bytes
            > self._retention.size_bytes - self._retention.incident_bytes
        ):
            raise LogUnwritable(self._name, "another program's open transaction has filled its WAL")

    def _make_room(self, incoming_bytes: int, now: datetime) -> None:
        if self._pruner is None:
            return
        # One stretch for its age, and as many steps as these rows need for room.
        stepped = self._pruner.drop_expired(now) or self._pruner.make_room(incoming_bytes)
        while stepped and self._empty_wal():
            stepped = self._pruner.make_room(incoming_bytes)
        if self._pruner.return_space():
            self._empty_wal()
        if self._pruner.outgrown and not self._outgrown:
            self._outgrown = True
            logger.warning("This cluster is too large for --retention-size, which may be passed. Raise it.")

    def _empty_wal(self) -> bool:
        """False if a reader still needs it."""
        busy, *_ = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not busy

    def _flush_if_moved(self) -> None:
        """SQLite leaves the newest records out of a log whose files have lost their names."""
        if not (self.path.exists() and self._wal.exists()):
            with suppress(sqlite3.Error):
                self._empty_wal()

    def _present_inodes(self) -> list[int]:
        return [file.stat().st_ino for file in self._files]

    def _check_in_place(self) -> None:
        """A write to a deleted file succeeds, but is not durable."""
        with suppress(FileNotFoundError):
            if self._present_inodes() == self._inodes:
                return
        raise LogLost(self._name, "it was deleted or replaced")

    def _reader(self) -> LogReader:
        return LogReader(self.path, self._name)

    def _is_new(self) -> bool:
        return not self.path.exists() or self.path.stat().st_size == 0

    def _refuse_unless_ours(self) -> None:
        if self.path.exists() and not self.path.is_file():
            raise LogUnwritable(self._name, "it is not a regular file")
        if self._is_new():
            return
        if not os.access(self.path, os.R_OK | os.W_OK):
            raise LogUnwritable(self._name, "permission denied")
        if is_database(self.path):
            self._reader()
        elif lock_file(self.path).exists() or was_a_log(self.path):  # Only a log gets a lock file.
            raise Damaged(self._name, BAD_HEADER)
        else:
            raise NotALog(self._name)

    @contextmanager
    def _lock(self) -> Iterator[None]:
        # A file of its own, because closing a second descriptor on the log would drop SQLite's locks.
        # It is never removed: two writers could then each lock a different file of that name.
        with lock_file(self.path).open("ab") as file:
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
            # Text that is not UTF-8 is Python's error, and has no code.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
            damaged = code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
            raise (LogLost if damaged else LogUnwritable)(self._name, str(error)) from error


@contextmanager
def _connect(path: Path) -> Iterator[Database]:
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        db = Database(connection, execute_plugins=False)
        db.execute(f"PRAGMA page_size = {schema.PAGE_BYTES}")
        if path.stat().st_size == 0:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = OFF")  # Or pruning would copy all that it drops to the WAL.
        db.execute(f"PRAGMA busy_timeout = {_READER_WAIT_MILLISECONDS}")
        yield db


def _migrate(db: Database) -> None:
    if schema.migrations.pending(db):
        with db.atomic():
            schema.migrations.apply(db)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def _create(path: Path) -> None:
    """Build the log under another name, so that a crash leaves a whole log or none."""
    draft = Path(f"{path}.creating")
    # The WAL of a deleted log would be replayed into the new one.
    for leftover in (draft, Path(f"{draft}-journal"), *sidecars(draft), *sidecars(path)):
        leftover.unlink(missing_ok=True)
    draft.touch(0o600)  # SQLite gives the WAL and its index the same mode.
    with _connect(draft) as db:
        _migrate(db)
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Closing does this too, but hides a failure.
    draft.replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
