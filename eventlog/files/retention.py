"""How much history a log keeps, and the steps that hold it to that.

When the log is full its oldest rows are packed, and only when none is left to pack is history dropped.
It goes in whole stretches, each up to a checkpoint and in one transaction, so a log always begins
with a checkpoint. Checkpoints are asked for often enough to keep each stretch, and so each step, small.
"""

import sqlite3
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime, timedelta

from msgspec import Struct

from fleetlog.eventlog.files.packs import pack_oldest, weights_from
from fleetlog.eventlog.files.schema import FIRST_POSITION, PAGE_BYTES, Weight, row_bytes

MIN_BYTES = 4 * 2**20
MIN_AGE = timedelta(minutes=1)

_STRETCHES = 16
_MAX_STEP_BYTES = 4 * 2**20
_MAX_PART_BYTES = 2**19

# Such a run stored secrets, which packing would keep many times as long. Its start or checkpoint names it.
_BEGINS_UNMASKED = """
    SELECT type IN ('started', 'checkpoint') AND instr(body, '"rules_version":1,') FROM records
    WHERE NOT EXISTS (SELECT 1 FROM packs) ORDER BY position LIMIT 1
"""
_NEWEST_CHECKPOINT = """
    SELECT first FROM packs WHERE type = 'checkpoint'
    UNION ALL SELECT position FROM records WHERE type = 'checkpoint' ORDER BY 1 DESC LIMIT 1 OFFSET ?
"""
_SECOND_STRETCH = f"""
    SELECT first, time FROM packs WHERE type = 'checkpoint' AND first > ({FIRST_POSITION})
    UNION ALL
    SELECT position, time FROM records WHERE type = 'checkpoint' AND position > ({FIRST_POSITION})
    ORDER BY 1 LIMIT 1
"""


class Retention(Struct, frozen=True):
    """The fifth that is in no share is for the WAL, which takes a copy of a stretch as that is dropped."""

    size_bytes: int = 2**30
    age: timedelta = timedelta(days=30)
    packs: bool = True

    @property
    def history_bytes(self) -> int:
        return self.size_bytes * 2 // 3

    @property
    def incident_bytes(self) -> int:
        return self.size_bytes // 8

    @property
    def step_bytes(self) -> int:
        """How much the WAL holds before it is emptied, and how much one step packs or gives back."""
        return min(self.size_bytes // 32, _MAX_STEP_BYTES)

    @property
    def part_bytes(self) -> int:
        """How much of a batch is held in memory as rows, and made room for, at a time."""
        return min(self.step_bytes, _MAX_PART_BYTES)

    @property
    def recent_records(self) -> int:
        """So many stay in the table if the last stretches are longer, as they are with a large relist."""
        return self.size_bytes // 2**16


class Pruner:
    def __init__(self, db: sqlite3.Connection, retention: Retention) -> None:
        self._db = db
        self._retention = retention
        self._began: datetime | None = None  # The stretch that is being written.
        self._checkpoint_bytes = self._stretch_bytes = 0
        newest = self._newest_checkpoint()
        for weight in weights_from(db, newest):
            self.count(weight)
        for row in db.execute("SELECT * FROM records WHERE position >= ? ORDER BY position", (newest,)):
            self.count((row[1], row[2], row_bytes(row)))

    @property
    def outgrown(self) -> bool:
        """Whether a checkpoint is too large for the size to be promised."""
        return self._checkpoint_bytes > self._retention.size_bytes // _STRETCHES

    def count(self, weight: Weight) -> None:
        """Take note of rows that were appended."""
        time, type_, size_bytes = weight
        if type_ == "checkpoint":
            self._began, self._checkpoint_bytes, self._stretch_bytes = None, size_bytes, 0
        else:
            self._stretch_bytes += size_bytes
        self._began = self._began or datetime.fromisoformat(time)

    def wants_checkpoint(self, now: datetime) -> bool:
        if self._began and now - self._began >= self._retention.age / _STRETCHES:
            return True
        # Never so often that checkpoints are most of the log.
        return self._stretch_bytes >= max(self._retention.size_bytes // _STRETCHES, self._checkpoint_bytes)

    def make_room(self, incoming_bytes: int = 0) -> bool:
        """Take one step, if room is needed. False if none was taken."""
        used_bytes = (self._pragma("page_count") - self._pragma("freelist_count")) * PAGE_BYTES
        if used_bytes + incoming_bytes <= self._retention.history_bytes:
            return False
        return self._pack() or self._drop(self._second_stretch())

    def drop_expired(self, now: datetime) -> bool:
        """Drop the oldest stretch if it is too old. False if none was dropped."""
        second = self._second_stretch()
        return second is not None and now - second[1] > self._retention.age and self._drop(second)

    def return_space(self) -> bool:
        """Shorten the file by some of its free pages. False if it has none to spare.

        That means copying pages, so those that the next records will fill are left.
        """
        free_bytes = self._pragma("freelist_count") * PAGE_BYTES
        too_long = self._pragma("page_count") * PAGE_BYTES > self._retention.history_bytes
        if free_bytes <= (0 if too_long else 2 * self._retention.step_bytes):
            return False
        # As a script, because `execute` would stop after the first page.
        self._db.executescript(f"PRAGMA incremental_vacuum({self._retention.step_bytes // PAGE_BYTES})")
        return True

    def _pack(self) -> bool:
        if not self._retention.packs or self._db.execute(_BEGINS_UNMASKED).fetchone() == (1,):
            return False
        # The last whole stretch stays in the table, for SQL, but not at the cost of much history.
        [(last,)] = self._db.execute("SELECT ifnull(max(position), 0) FROM records")
        recent = self._retention.recent_records
        # A limit that moved with every record would make packs too small to compress well.
        before = max(self._newest_checkpoint(but=1), last - last % recent - recent)
        with self._transaction():
            return pack_oldest(self._db, before, self._retention.step_bytes)

    def _drop(self, up_to: tuple[int, datetime] | None) -> bool:
        if up_to is None:
            return False
        with self._transaction():
            self._db.execute("DELETE FROM packs WHERE last < ?", up_to[:1])
            self._db.execute("DELETE FROM records WHERE position < ?", up_to[:1])
        return True

    def _second_stretch(self) -> tuple[int, datetime] | None:
        """The position and time of the first checkpoint that has records before it."""
        found = self._db.execute(_SECOND_STRETCH).fetchone()
        return (found[0], datetime.fromisoformat(found[1])) if found else None

    def _newest_checkpoint(self, but: int = 0) -> int:
        """Its position, or 0."""
        found = self._db.execute(_NEWEST_CHECKPOINT, (but,)).fetchone()
        return int(found[0]) if found else 0

    def _transaction(self) -> AbstractContextManager[object]:
        """A step that is taken in the middle of a batch stands or falls with it."""
        return nullcontext() if self._db.in_transaction else self._db

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])
