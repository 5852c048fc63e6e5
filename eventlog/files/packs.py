"""Older records, compressed. A pack holds a run of them as the lines of a recording, in one Zstandard frame.

A checkpoint always begins a pack, so history can be entered, and dropped, at any checkpoint.
"""

import sqlite3
from contextlib import closing

import zstandard

from fleetlog.eventlog.files.schema import DELETES_A_DISK, LINE

_LEVEL = 6  # Level 3 takes a third more room, and level 9 half as much time again for a tenth less.
_MOST_BYTES = 2**30  # Above SQLite's limit for one record.

# Lets a search for one Pod pass over the pack. A Pod need not be named after its owner.
# A damaged row is packed as it is: an error here would keep the controller from writing for ever.
_POD_NAMES = """
    SELECT DISTINCT name || ' ' || ifnull(
        iif(json_valid(body), json_extract(body, '$.object.metadata.ownerReferences[0].name'), NULL), ''
    )
    FROM records WHERE position BETWEEN ? AND ? AND kind = 'Pod' AND name != '' ORDER BY 1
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
    """Move about so many bytes of the table's oldest records into a pack. False if none is before that."""
    positions: list[int] = []
    lines: list[bytes] = []
    select = f"SELECT position, type, {LINE} FROM records WHERE position < ? ORDER BY position"
    with closing(db.execute(select, (before,))) as rows:
        for position, type_, line in rows:
            if lines and (size_bytes <= 0 or type_ == "checkpoint"):
                break
            positions.append(position)
            lines.append(line)
            size_bytes -= len(line)
    if not lines:
        return False
    span = first, last = positions[0], positions[-1]
    compress = zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress
    pods = "\n".join(names for (names,) in db.execute(_POD_NAMES, span)).encode()
    [(deletions,)] = db.execute(_DELETIONS, span)
    with db:  # One transaction, so each record is in the table or in the pack, whatever happens.
        db.execute(_INSERT, (last, deletions, compress(pods), compress(b"\n".join((*lines, b""))), first))
        db.execute("DELETE FROM records WHERE position <= ?", (last,))
    return True


def unpacked(frame: bytes) -> bytes:
    """Raises ValueError if it is damaged."""
    try:
        if not 0 <= zstandard.frame_content_size(frame) <= _MOST_BYTES:
            raise ValueError("its size is not valid")
        return zstandard.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error
