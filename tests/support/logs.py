"""Logs on disk: written, killed, read and folded."""

import random
import sqlite3
import subprocess
import sys
from contextlib import closing

from msgspec import Raw

from fleetlog.eventlog.files.packs import pack_oldest
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.meta import Metadata
from fleetlog.eventlog.records import Checkpoint, Observed
from fleetlog.projections.state import State
from tests.support.entries import entry
from tests.support.paths import ROOT

# Appends batches of ten and acknowledges each. With a second argument it kills itself at that SQL statement.
WRITER = """
import itertools, os, sqlite3, sys
from fleetlog.eventlog.files.store import LogWriter
from tests.support.entries import entries

def write(path):
    with LogWriter(path) as log:
        while True:
            log.append(entries(log.last_position + 1, log.last_position + 10))
            print(log.last_position, flush=True)
"""


def stand_in_checkpoint(size_bytes=100_000):
    return Checkpoint(Raw(b'"%s"' % (b"x" * size_bytes)))


def noisy(position):
    """About 3 KB, which packs to half."""
    labels = {"text": random.Random(position).randbytes(1400).hex()}
    return entry(position, Observed(Pod(Metadata(f"web-{position}", "shop", labels=labels))))


def grow(log, records, make=noisy):
    """Append as the controller does, and return the most that the files took."""
    peak, end = 0, log.last_position + records
    while log.last_position < end:
        batch = list(map(make, range(log.last_position + 1, log.last_position + 26)))
        if log.wants_checkpoint(batch[-1].at):
            batch.append(entry(batch[-1].position + 1, stand_in_checkpoint()))
        log.append(batch)
        peak = max(peak, log.size_bytes())
    return peak


def pack(path, size_bytes, before=None):
    """Pack a log that is not full: all but its last record, unless a position is given."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF")
        [(last,)] = db.execute("SELECT max(position) FROM records")
        while pack_oldest(db, before or last, size_bytes):
            db.commit()
    return path


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def start_writer(path):
    command = [sys.executable, "-c", f"{WRITER}\nwrite(sys.argv[1])", path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT)


def killed_writer(path, batches=3):
    """The last position that the writer acknowledged."""
    with start_writer(path) as writer:
        acknowledged = [writer.stdout.readline() for _ in range(batches)]
        writer.kill()
        return int([*acknowledged, *writer.stdout][-1])


def read(path):
    with open_source(path) as source:
        return list(source.entries())


def newer(path):
    with LogWriter(path):
        pass
    sql(path, "PRAGMA user_version = 99")


def folded(entries):
    state = State()
    for found in entries:
        state.apply(found)
    return state


def checkpoint(position, earlier):
    state = State()
    for found in earlier:
        state.apply(found)
    return entry(position, state.checkpoint())


def objects(*paths):
    with open_source(*paths) as source:
        return {found.ref: found for _, found in source.dump.objects}
