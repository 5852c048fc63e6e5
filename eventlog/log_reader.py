"""Reads a log without changing it or leaving anything beside it, whether its writer is live, killed or gone.

Only SQLite may open a log that could be in use: closing any other descriptor on the file would drop
the locks that a writer in this process holds.
"""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from fleetlog.eventlog.excerpt import excerpt
from fleetlog.eventlog.file_errors import Damaged, ForeignFile, NewerFormat, Pruned, Unreadable
from fleetlog.eventlog.log_files import sidecars
from fleetlog.eventlog.records import FORMAT_VERSION, Entry
from fleetlog.eventlog.schema import DELETES_A_DISK, stored_time

APPLICATION_ID = int.from_bytes(b"flog")

_ROWS_PER_READ = 2000  # A long read transaction would keep the writer from recycling its WAL.
_ATTEMPTS = 5

# SQLite assembles each entry's JSON, so that a row costs one call to the decoder.
_SELECT = """
    SELECT position,
        CAST('{"position":' || position || ',"at":"' || time || '","record":' || body || '}' AS BLOB)
    FROM records
"""
_decode = msgspec.json.Decoder(Entry).decode


def is_database(path: Path) -> bool:
    try:
        _fetch(path, "immutable=1", "PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)
    return path.stat().st_size > 1  # SQLite takes a file of one byte for an empty database.


class LogReader:
    """The entries that a log held when this was made. Asking for one that has gone since is an error."""

    def __init__(self, path: Path, name: str) -> None:
        self._path = path.resolve()
        self._name = name
        self._check_format()
        self._inode = self._path.stat().st_ino
        self.first_position, self.last_position = self._bounds()

    def entries(self, after: int = 0) -> Iterator[Entry]:
        select = f"{_SELECT} WHERE position > ? AND position <= ? ORDER BY position LIMIT {_ROWS_PER_READ}"
        after = max(after, 0)
        while after < self.last_position:
            rows = self._query(select, after, self.last_position)
            # Pruning only moves on, so what is still there after the read was there during it.
            if not rows or self._has_lost(max(after + 1, self.first_position)):
                raise Pruned(self._name)
            for position, text in rows:
                if position <= after:
                    raise Damaged(self._name, f"position {position} comes after {after}")
                yield self._entry(position, text)
                after = position

    def entries_mentioning(self, words: Collection[str], until: datetime | None) -> Iterator[Entry]:
        positions = excerpt(self._query, self.first_position, self.last_position, words, until)
        select = f"{_SELECT} WHERE position IN (SELECT value FROM json_each(?)) ORDER BY position"
        for start in range(0, len(positions), _ROWS_PER_READ):
            rows = self._query(select, str(positions[start : start + _ROWS_PER_READ]))
            if self._has_lost(positions[start]):
                raise Pruned(self._name)
            yield from (self._entry(*row) for row in rows)

    def checkpoint_position(self, until: datetime | None) -> int | None:
        """Of the last checkpoint that is no later than the time."""
        select = "SELECT position, time FROM records WHERE type = 'checkpoint' AND position <= ?"
        rows = self._query(select, self.last_position)
        end = stored_time(until) if until else None
        return max((position for position, time in rows if end is None or time <= end), default=None)

    def last_checkpoint(self) -> Entry | None:
        rows = self._query(
            f"{_SELECT} WHERE type = 'checkpoint' AND position <= ? ORDER BY position DESC LIMIT 1",
            self.last_position,
        )
        return self._entry(*rows[0]) if rows else None

    def disk_deletions(self, after: int = 0) -> list[Entry]:
        """The decisions that ask for a claim to be deleted."""
        select = f"{_SELECT} WHERE {DELETES_A_DISK} AND position > ? AND position <= ? ORDER BY position"
        return [self._entry(*row) for row in self._query(select, after, self.last_position)]

    def check_integrity(self) -> None:
        """Read every page."""
        [(verdict,)] = self._query("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise Damaged(self._name, verdict.splitlines()[-1])

    def _bounds(self) -> tuple[int, int]:
        # Each on its own is a lookup. In one SELECT they would be a scan.
        [(first, last)] = self._query(
            "SELECT (SELECT min(position) FROM records), (SELECT max(position) FROM records)"
        )
        return first or 0, last or 0

    def _has_lost(self, position: int) -> bool:
        first, last = self._bounds()
        return first > position or last < self.last_position or self._path.stat().st_ino != self._inode

    def _check_format(self) -> None:
        # The main file has the id from birth, so another program's WAL is never looked at.
        try:
            [(application,)] = _fetch(self._path, "immutable=1", "PRAGMA application_id")
        except sqlite3.Error:  # Damaged, or halfway through taking in its WAL.
            [(application,)] = self._query("PRAGMA application_id")
        if application != APPLICATION_ID:
            raise ForeignFile(self._name)
        [(version,)] = self._query("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise NewerFormat(self._name, version)
        [(page_bytes,)] = self._query("PRAGMA page_size")
        wal, _ = sidecars(self._path)
        if self._path.stat().st_size % page_bytes and not wal.exists():
            raise Damaged(self._name, "it ends in the middle of a page")

    def _entry(self, position: int, text: bytes | None) -> Entry:
        try:
            entry = _decode(text or b"")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Damaged(self._name, f"record {position} is not valid ({error})") from error
        return entry

    def _query(self, sql: str, *parameters: int | str) -> list[Any]:
        """One short read. It is repeated if a writer came or went meanwhile."""
        for _ in range(_ATTEMPTS):
            before = self._files()
            live = before[0]
            # A plain read-only connection would create the sidecars, or rebuild a killed writer's index.
            # `immutable` takes no locks, so it is trusted only if the file stayed as it was.
            try:
                rows = _fetch(self._path, "readonly_shm=1" if live else "immutable=1", sql, *parameters)
            except sqlite3.Error as error:
                if self._files() == before and error.sqlite_errorcode != sqlite3.SQLITE_READONLY_RECOVERY:
                    raise self._explain(error) from error
            else:
                if live or self._files() == before:
                    return rows
        raise Unreadable(f"Cannot read {self._name}: its writer keeps starting and stopping.", "Try again.")

    def _files(self) -> tuple[bool, int, int]:
        status = self._path.stat()
        return all(file.exists() for file in sidecars(self._path)), status.st_size, status.st_mtime_ns

    def _explain(self, error: sqlite3.Error) -> Exception:
        match error.sqlite_errorcode & 0xFF:
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_ERROR:
                return Damaged(self._name, str(error))
            case _:
                return Unreadable(
                    f"Cannot read {self._name}: {error}.",
                    "Check that you may read it and any -wal and -shm files beside it.",
                )


def _fetch(path: Path, option: str, sql: str, *parameters: int | str) -> list[Any]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&{option}", uri=True)) as connection:
        try:
            return connection.execute(sql, parameters).fetchall()
        except UnicodeDecodeError as cause:  # SQLite's own message quotes the damaged bytes.
            error = sqlite3.DatabaseError("malformed database schema")
            error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
            raise error from cause
