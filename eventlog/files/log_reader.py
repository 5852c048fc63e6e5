"""Reads a log without changing it or leaving anything beside it, whether its writer is live, killed or gone.

Only SQLite may open a log that could be in use: closing any other descriptor on the file would drop
the locks that a writer in this process holds.

The writer moves records from the table into packs, and later drops them, while they are being read.

SQLite passes over rows in a damaged page without a word. A writer numbers its records one by one, so the
first gap that a reader meets has the whole file checked.
Not promised: finding a change that leaves a valid record, or one in the WAL of a writer that was killed.
"""

import re
import sqlite3
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import msgspec

from fleetlog.eventlog.files.errors import Damaged, ForeignFile, NewerFormat, Pruned, Unreadable
from fleetlog.eventlog.files.excerpts import Excerpt, is_a_break
from fleetlog.eventlog.files.log_files import sidecars
from fleetlog.eventlog.files.packs import unpacked
from fleetlog.eventlog.files.reader import Reader
from fleetlog.eventlog.files.schema import DELETES_A_DISK, FIRST_POSITION, LINE, PAGE_BYTES, stored_time
from fleetlog.eventlog.records import FORMAT_VERSION, Entry

APPLICATION_ID = int.from_bytes(b"flog")
BAD_HEADER = "its SQLite header is not valid"

_ROWS_PER_READ = 2000  # A long read transaction would keep the writer from recycling its WAL.
_ATTEMPTS = 5
_HEADER_BYTES = 100
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)

_PACKS_PER_READ = 500
_LONG_RECORDS = 200_000
_MOST_WORDS = 16  # Each is another look at every line.

_ROWS = f"""
    SELECT position, {LINE} FROM records
    WHERE position > ? AND position <= ? ORDER BY position LIMIT ?
"""
_SIEVED = """
    SELECT {} FROM records WHERE position > ?1 AND position <= ?2 AND ({})
        AND (SELECT count(*) FROM records WHERE position > ?1 AND position <= ?2) = ?2 - ?1 ORDER BY position
"""
# A question about both tables is one statement, so that no record moves between its halves.
_BOUNDS = f"SELECT ({FIRST_POSITION}), (SELECT max(position) FROM records)"
_CHECKPOINTS = """
    SELECT first, time FROM packs WHERE type = 'checkpoint' AND first <= ?1
    UNION ALL SELECT position, time FROM records WHERE type = 'checkpoint' AND position <= ?1 ORDER BY 1
"""
_DISK_DELETIONS = f"""
    SELECT position FROM records WHERE {DELETES_A_DISK} AND position > ?1 AND position <= ?2
    UNION ALL SELECT value FROM packs, json_each(deletions)
    WHERE deletions IS NOT NULL AND value > ?1 AND value <= ?2
"""
# Format 1 has no such table.
_NO_PACKS = "WITH packs (last, first, time, type, deletions, pods, lines) AS (SELECT 0,0,0,0,0,0,0 LIMIT 0)"
_FIRST_INVALID = """
    SELECT position FROM records
    WHERE json_extract(body, '$.type') IS NOT type OR type IS NULL OR julianday(time) IS NULL LIMIT 1
"""

# The first migration's row, which ends the third page of every log.
_SIGNATURE = b"fleetlogcreate_records"
_SIGNATURE_WITHIN_BYTES = 128
_POSITION = re.compile(rb'\{"position":(\d{1,19}),')
_decode = msgspec.json.Decoder(Entry).decode


def is_database(path: Path) -> bool:
    try:
        _fetch(path, "immutable=1", "PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)
    return path.stat().st_size > 1  # SQLite takes a file of one byte for an empty database.


def was_a_log(path: Path) -> bool:
    """For a file whose header is not a log's, whether damage is the reason."""
    with path.open("rb") as file:
        file.seek(3 * PAGE_BYTES - _SIGNATURE_WITHIN_BYTES)
        return _SIGNATURE in file.read(_SIGNATURE_WITHIN_BYTES)


class LogReader(Reader):
    """The entries that a log held when this was made. Asking for one that has gone since is an error."""

    def __init__(self, path: Path, name: str) -> None:
        self._path = path.resolve()
        self._name = name
        self._pages_checked = False
        self._check_format()
        self._prelude = "" if self._query("SELECT 1 FROM sqlite_master WHERE name = 'packs'") else _NO_PACKS
        self._inode = self._path.stat().st_ino
        self.first_position, self.last_position = self._bounds()
        for order in ("ASC", "DESC"):
            end = self._query(f"SELECT position FROM records ORDER BY position {order} LIMIT 2")
            if len(end) < 2 or abs(end[0][0] - end[1][0]) != 1:
                self._check_pages()
        self._packs(0, "pods", 1)  # If the first is zeroed, the log would seem to begin with its table.

    @property
    def is_long(self) -> bool:
        return self.last_position - self.first_position > _LONG_RECORDS

    def entries(self, after: int = 0) -> Iterator[Entry]:
        return self._decoded(chain.from_iterable(self._lines(after)), after)

    def entries_mentioning(
        self, words: Collection[str], after: int, until: datetime | None, *, only_pods: bool
    ) -> Iterator[Entry]:
        if not 0 < len(words) <= _MOST_WORDS:
            return self.entries(after)
        excerpt = Excerpt(words, stored_time(until or _END_OF_TIME), only_pods=only_pods)
        return self._decoded(self._lines_in(excerpt, after), after)

    def last_entry(self) -> Entry:
        return self._entry_at(self.last_position)

    def checkpoint_position(self, until: datetime | None) -> int | None:
        """Not one that lies beyond a later time, as after the clock has stepped back."""
        end = stored_time(until or _END_OF_TIME)
        in_time = takewhile(lambda it: str(it[1]) <= end, self._select(_CHECKPOINTS, self.last_position))
        return max((position for position, _ in in_time), default=None)

    def last_checkpoint(self) -> Entry | None:
        position = self.checkpoint_position(None)
        return None if position is None else self._entry_at(position)

    def disk_deletions(self, after: int = 0) -> list[Entry]:
        """The decisions that ask for a claim to be deleted, or that release a kept disk."""
        return [
            self._entry_at(it) for (it,) in sorted(self._select(_DISK_DELETIONS, after, self.last_position))
        ]

    def check_integrity(self) -> None:
        """Read every page, every row and every pack."""
        self._check_pages()
        for (position,) in self._query(_FIRST_INVALID):
            raise Damaged(self._name, f"record {position} is not valid")
        after = 0
        while packs := self._packs(after, "lines", 1):
            _, after, _ = pack = packs[0]
            self._unpacked(*pack)
        next(self.entries(self.last_position - 1), None)

    def _entry_at(self, position: int) -> Entry:
        return next(self._decoded(self._lines_after(position - 1, position), position - 1))

    def _lines_in(self, excerpt: Excerpt, after: int) -> Iterator[bytes]:
        """With the first and the last, from which a reader takes its state and its times."""
        lines: list[bytes] = []
        latest = b""
        for lines in self._lines(after, excerpt):
            if not latest:
                yield (latest := lines.pop(0))
            for latest in excerpt.of(lines):
                yield latest
        if lines and lines[-1] is not latest:
            yield lines[-1]

    def _packs_without(self, excerpt: Excerpt) -> dict[int, int]:
        """Those that hold none of its Pods, as their last position by the one before them."""
        found, after = {}, self.first_position - 1
        while packs := self._packs(after, "pods", _PACKS_PER_READ):
            for first, after, pods in packs:
                wanted = first == self.first_position or after >= self.last_position
                if not (wanted or excerpt.mentioned_in(self._unpacked(first, after, pods))):
                    found[first - 1] = after
        return found

    def _lines(self, after: int, excerpt: Excerpt | None = None) -> Iterator[list[bytes]]:
        """A pack or some rows at a time. With an excerpt, some that it does not want are left out."""
        leaps = self._packs_without(excerpt) if excerpt and excerpt.only_pods else {}
        after, sieve = max(after, self.first_position - 1, 0), None
        while after < self.last_position:
            lines = (sieve and self._sieved(after, sieve)) or self._lines_after(after, self.last_position)
            after, sieve = self._position(lines[-1]), excerpt and excerpt.sieve  # The first line is wanted.
            yield lines
            while after in leaps:
                after = leaps[after]

    def _sieved(self, after: int, sieve: str) -> list[bytes]:
        """Nothing unless the next rows are all in the table, and none is a break."""
        end = min(after + 4 * _ROWS_PER_READ, self.last_position)
        lines = [line for (line,) in self._query(_SIEVED.format(LINE, sieve), after, end)]
        return [] if any(map(is_a_break, lines)) or self._has_lost(after + 1) else lines

    def _lines_after(self, after: int, last: int) -> list[bytes]:
        lines = self._packed_after(after, last)
        if not lines:
            rows = self._query(_ROWS, after, last, _ROWS_PER_READ)
            lines = [line for _, line in rows]
            if not rows or any(row[0] != position for position, row in enumerate(rows, after + 1)):
                if moved := self._packed_after(after, last):  # Since the look for a pack.
                    lines = moved
                else:
                    self._check_pages()
        # Pruning only moves on, so what is still there after the read was there during it.
        if not lines or self._has_lost(after + 1):
            raise Pruned(self._name)
        return lines

    def _packed_after(self, after: int, last: int) -> list[bytes]:
        for first, end, frame in self._packs(after, "lines", 1):
            if first > after + 1:
                self._check_pages()
            lines = self._unpacked(first, end, frame).split(b"\n")[:-1]
            return lines[
                bisect_right(lines, after, key=self._position) : bisect_right(lines, last, key=self._position)
            ]
        return []

    def _packs(self, after: int, column: str, most: int) -> list[tuple[int, int, bytes]]:
        select = f"SELECT first, last, {column} FROM packs WHERE last > ? ORDER BY last LIMIT ?"
        found = self._select(select, after, most)
        if not all(isinstance(first, int) and after < last >= first for first, last, _ in found):
            raise Damaged(self._name, f"a pack after position {after} is not valid")
        return found

    def _unpacked(self, first: int, last: int, frame: bytes) -> bytes:
        try:
            return unpacked(frame)
        except (ValueError, TypeError) as error:
            raise Damaged(self._name, f"records {first} to {last} cannot be unpacked ({error})") from error

    def _position(self, line: bytes) -> int:
        if found := _POSITION.match(line):
            return int(found[1])
        raise Damaged(self._name, "a record has lost its position")

    def _decoded(self, lines: Iterable[bytes], after: int) -> Iterator[Entry]:
        for line in lines:
            try:
                entry = _decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise Damaged(self._name, f"record {self._position(line)} is not valid ({error})") from error
            if entry.position <= after:
                raise Damaged(self._name, f"position {entry.position} comes after {after}")
            yield entry
            after = entry.position

    def _check_pages(self) -> None:
        if self._pages_checked:
            return
        [(verdict,)] = self._query("PRAGMA integrity_check(1)")
        if verdict != "ok":
            raise Damaged(self._name, verdict.splitlines()[-1])
        self._pages_checked = True

    def _bounds(self) -> tuple[int, int]:
        [(first, last)] = self._select(_BOUNDS)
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
            damaged = self._path.stat().st_size < _HEADER_BYTES or was_a_log(self._path)
            raise Damaged(self._name, BAD_HEADER) if damaged else ForeignFile(self._name)
        [(version,)] = self._query("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise NewerFormat(self._name, version)
        [(page_bytes,)] = self._query("PRAGMA page_size")
        wal, _ = sidecars(self._path)
        if self._path.stat().st_size % page_bytes and not wal.exists():
            raise Damaged(self._name, "it ends in the middle of a page")

    def _select(self, sql: str, *parameters: int | str) -> list[Any]:
        """A query that names the packs."""
        return self._query(self._prelude + sql, *parameters)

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
            case (
                sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_ERROR | sqlite3.SQLITE_TOOBIG
            ):
                return Damaged(self._name, str(error))
            case _:
                return Unreadable(
                    f"Cannot read {self._name}: {error}.",
                    "Check that you may read it and any -wal and -shm files beside it.",
                )


def _fetch(path: Path, option: str, sql: str, *parameters: int | str) -> list[Any]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&{option}", uri=True)) as connection:
        connection.text_factory = partial(str, encoding="utf-8", errors="replace")
        try:
            return connection.execute(sql, parameters).fetchall()
        except UnicodeDecodeError as cause:  # SQLite's own message quotes the damaged bytes.
            error = sqlite3.DatabaseError("malformed database schema")
            error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
            raise error from cause
