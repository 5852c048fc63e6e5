"""Older records, compressed. A pack holds a run of them as the lines of a recording, in one Zstandard frame.

A checkpoint always begins a pack, so history can be entered, and dropped, at any checkpoint.
"""

import re
import sqlite3
from contextlib import closing

import zstandard

from fleetlog.eventlog.files.schema import DELETES_A_DISK, LINE, Weight

_LEVEL = 6  # Level 3 takes a third more room, and level 9 half as much time again for a tenth less.
_MOST_BYTES = 2**30  # Above SQLite's limit for one record.

_OWNER = re.compile(rb'"ownerReferences":\[\{"kind":"[^"]*","name":"([^"]*)')
_OLDEST = f"""
    SELECT position, type, CASE kind WHEN 'Pod' THEN CAST(name AS BLOB) END, {LINE} FROM records
    WHERE position < ? ORDER BY position
"""
_DELETIONS = f"""
    SELECT nullif(json_group_array(position), '[]') FROM records
    WHERE {DELETES_A_DISK} AND position BETWEEN ? AND ?
"""
_INSERT = """
    INSERT INTO packs (last, first, time, type, deletions, pods, lines)
    SELECT ?, position, time, type, ?, ?, ? FROM records WHERE position = ?
"""


def pack_oldest(db: sqlite3.Connection, before: int, size_bytes: int) -> bool:
    """Move about so many bytes of the table's oldest records into a pack. False if none is before that.

    Call it in a transaction, so that each record is in the table or in the pack, whatever happens.
    """
    positions: list[int] = []
    lines: list[bytes] = []
    pods: set[bytes] = set()  # And their owners, after which a Pod need not be named.
    with closing(db.execute(_OLDEST, (before,))) as rows:
        for position, type_, pod, line in rows:
            if lines and (size_bytes <= 0 or type_ == "checkpoint"):
                break
            positions.append(position)
            lines.append(line)
            size_bytes -= len(line)
            if pod:
                owner = _OWNER.search(line)
                pods.update((pod, owner[1] if owner else pod))
    if not lines:
        return False
    span = first, last = positions[0], positions[-1]
    compress = zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress
    [(deletions,)] = db.execute(_DELETIONS, span)
    frames = [compress(b"\n".join((*it, b""))) for it in (sorted(pods), lines)]
    db.execute(_INSERT, (last, deletions, *frames, first))
    db.execute("DELETE FROM records WHERE position <= ?", (last,))
    return True


def weights_from(db: sqlite3.Connection, position: int) -> list[Weight]:
    """Of the packs from that position on, as they were unpacked."""
    packs = db.execute("SELECT time, type, lines FROM packs WHERE last >= ? ORDER BY last", (position,))
    return [(time, type_, zstandard.frame_content_size(lines)) for time, type_, lines in packs]


def unpacked(frame: bytes) -> bytes:
    """Raises ValueError if it is damaged."""
    try:
        if not 0 <= zstandard.frame_content_size(frame) <= _MOST_BYTES:
            raise ValueError("its size is not valid")
        return zstandard.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error
