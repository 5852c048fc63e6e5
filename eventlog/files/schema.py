"""The log's tables, and how an entry becomes a row."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache

import msgspec
from sqlite_utils import Database, Migrations

from fleetlog.eventlog.records import (
    Acted,
    Alive,
    Confirmed,
    Decided,
    Deleted,
    Entry,
    Interrupted,
    Listed,
    Observed,
    Record,
    Sampled,
    subject_ref,
    type_of,
)

PAGE_BYTES = 16 * 2**10  # A Pod is 2 to 3 KB, and smaller pages leave more of the file empty.

DELETES_A_DISK = """type = 'decided' AND (
    instr(body, '"type":"delete","target":{"kind":"PersistentVolumeClaim"')
    OR instr(body, '"intent":"release-disk"') AND instr(body, '"persistentVolumeReclaimPolicy":"Delete"')
)"""
# SQLite assembles each entry's JSON, so that a row costs one call to the decoder.
LINE = """ifnull(
    CAST('{"position":' || position || ',"at":"' || time || '","record":' || body || '}' AS BLOB), x''
)"""
FIRST_POSITION = """
    SELECT ifnull((SELECT first FROM packs ORDER BY last LIMIT 1), (SELECT min(position) FROM records))
"""
INSERT = (
    "INSERT INTO records (position, time, type, kind, namespace, name, uid, body) VALUES (?,?,?,?,?,?,?,?)"
)

Row = tuple[int, str, str, str, str, str, str, str]
Weight = tuple[str, str, int]  # Of some rows: the time and type of the first, and the bytes of all.

migrations = Migrations("fleetlog")
_encode = msgspec.json.Encoder().encode


@migrations()
def create_records(db: Database) -> None:
    text = dict.fromkeys(("time", "type", "kind", "namespace", "name", "uid", "body"), str)
    db.create_table("records", {"position": int, **text}, pk="position", not_null=set(text))
    # Indexes are partial, so that they cost the other records nothing.
    db.execute("CREATE INDEX checkpoints ON records (position) WHERE type = 'checkpoint'")


@migrations()
def format_2(db: Database) -> None:
    """No row changes, because every new field has a default.

    A release that reads only format 1 would pass over those fields, so the new number must keep it out.
    """
    db.execute("DROP INDEX IF EXISTS disk_deletions")  # Format 1 has one that knows no kept disks.
    db.execute(f"CREATE INDEX disk_deletions ON records (position) WHERE {DELETES_A_DISK}")
    db.execute("PRAGMA user_version = 2")


@migrations()
def create_packs(db: Database) -> None:
    """`time` and `type` are those of the first record. The lines come last, so the rest is read cheaply."""
    columns = {"last": int, "first": int, "time": str, "type": str, "deletions": str}
    db.create_table("packs", columns | {"pods": bytes, "lines": bytes}, pk="last")
    db.execute("CREATE INDEX packed_checkpoints ON packs (first, time, type) WHERE type = 'checkpoint'")
    db.execute("CREATE INDEX packed_deletions ON packs (deletions) WHERE deletions IS NOT NULL")


@lru_cache(maxsize=1)  # The entries of a step have one time.
def stored_time(time: datetime) -> str:
    """Times have one width, so that they sort as text."""
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def in_parts(entries: Iterable[Entry], part_bytes: int) -> Iterator[tuple[list[Row], Weight]]:
    """Their rows, about so many bytes at a time. A checkpoint is a part of its own."""
    rows: list[Row] = []
    size_bytes = 0
    for row in map(_row, entries):
        if rows and (size_bytes >= part_bytes or "checkpoint" in (row[2], rows[0][2])):
            yield rows, (rows[0][1], rows[0][2], size_bytes)
            rows, size_bytes = [], 0
        rows.append(row)
        size_bytes += row_bytes(row)
    if rows:
        yield rows, (rows[0][1], rows[0][2], size_bytes)


def row_bytes(row: Row) -> int:
    return sum(map(len, row[1:]))


def _row(entry: Entry) -> Row:
    record = entry.record
    return (
        entry.position,
        stored_time(entry.at),
        type_of(record),
        *_subject(record),
        _encode(record).decode(),
    )


def _subject(record: Record) -> tuple[str, str, str, str]:
    """The kind, namespace, name and UID that a record is filed under."""
    match record:
        case Observed(object=seen):
            return type(seen).__name__, seen.metadata.namespace, seen.metadata.name, seen.metadata.uid
        case Deleted(ref=ref, uid=uid):
            return ref.kind, ref.namespace, ref.name, uid
        case Decided() | Acted() | Confirmed() | Sampled():
            about = subject_ref(record.subject)
            return about.kind, about.namespace, about.name, ""
        case Listed(kind=kind) | Interrupted(kind=kind) | Alive(kind=kind):
            return kind, "", "", ""
        case _:
            return "", "", "", ""
