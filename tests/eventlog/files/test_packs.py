"""A full log packs its older records. Every reader still sees one log, and no failure loses a record."""

import os
import resource
import shutil
import signal
from contextlib import contextmanager
from itertools import count

import msgspec
import pytest
import zstandard

from fleetlog.eventlog.files import log_reader
from fleetlog.eventlog.files.destinations import appending
from fleetlog.eventlog.files.errors import Damaged, LogUnwritable
from fleetlog.eventlog.files.log_reader import LogReader
from fleetlog.eventlog.files.retention import MIN_BYTES, Retention
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.records import Checkpoint, Entry
from tests.support.cli import fleetlog
from tests.support.entries import entries, entry
from tests.support.logs import grow, noisy, pack, read, sql, stand_in_checkpoint
from tests.support.released import LOG, copied

SMALL = Retention(MIN_BYTES)
BATCH = 100  # More than one step of packing makes room for.


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.db"


def packs(path):
    return sql(path, "SELECT first, last FROM packs")


def assert_whole(path, last, make=noisy):
    found = read(path)
    assert [it.position for it in found] == list(range(1, last + 1))
    assert all(it == make(it.position) for it in found if not isinstance(it.record, Checkpoint))


def test_nothing_is_packed_until_the_log_is_full_and_then_nothing_is_dropped(path):
    with LogWriter(path, SMALL) as log:
        grow(log, 1000, entry)
        assert packs(path) == []
        assert grow(log, 8000, entry) <= SMALL.size_bytes - SMALL.incident_bytes
    assert_whole(path, log.last_position, entry)
    [(recent, checkpoints)] = sql(path, "SELECT count(*), sum(type = 'checkpoint') FROM records")
    assert recent < log.last_position / 2
    assert checkpoints >= 2


@pytest.mark.parametrize("at_once", [15_000, 100])
def test_a_relist_larger_than_the_size_drops_nothing_that_fits_when_packed(path, at_once):
    with LogWriter(path, SMALL) as log:
        grow(log, 2000, entry)
        for first in range(log.last_position + 1, log.last_position + 15_000, at_once):
            log.append(entries(first, first + at_once - 1))
        log.append([entry(log.last_position + 1, stand_in_checkpoint())])
    assert path.stat().st_size <= SMALL.history_bytes + SMALL.step_bytes
    assert_whole(path, log.last_position, entry)


def test_a_long_stretch_makes_room_for_the_next_checkpoint_by_being_packed(path):
    with LogWriter(path, SMALL) as log:
        for _ in range(3):
            log.append([entry(log.last_position + 1, stand_in_checkpoint(SMALL.size_bytes // 4))])
            log.append(entries(log.last_position + 1, log.last_position + 500))
    assert_whole(path, log.last_position, entry)


def test_a_restart_goes_on_from_a_checkpoint_that_is_packed(path):
    with LogWriter(path, SMALL) as log:
        log.append([entry(1), checkpoint := entry(2, stand_in_checkpoint(9)), *entries(3, 100)])
    pack(path, 10_000)
    with LogWriter(path, SMALL) as log:
        assert log.last_checkpoint() == checkpoint
        assert not log.wants_checkpoint(checkpoint.at)
        assert log.wants_checkpoint(checkpoint.at + SMALL.age / 16)
        log.append(entries(101, 1000))
    pack(path, 10_000)
    with LogWriter(path, SMALL) as log:
        assert log.wants_checkpoint(checkpoint.at)


def test_the_secrets_of_format_1_are_dropped_rather_than_packed(tmp_path):
    with LogWriter(path := copied(LOG, tmp_path), SMALL) as log:
        upgraded = log.last_position
        while not packs(path):
            grow(log, 100, entry)
    assert upgraded < read(path)[0].position < upgraded + 1000


def test_a_new_recording_is_held_to_the_size_unpacked(tmp_path):
    with appending(str(path := tmp_path / "new.jsonl"), SMALL) as log:
        grow(log, 5000, entry)
    assert read(path)[0].position > 1
    assert path.stat().st_size < SMALL.size_bytes


def test_a_pack_is_the_lines_of_a_recording(path):
    with LogWriter(path) as log:
        log.append(written := [*entries(1, 3), entry(4, stand_in_checkpoint(9)), *entries(5, 7)])
    assert packs(pack(path, 2**20)) == [(1, 3), (4, 6)]
    lines = b"".join(zstandard.decompress(frame) for (frame,) in sql(path, "SELECT lines FROM packs"))
    assert msgspec.json.Decoder(Entry).decode_lines(lines) == written[:6]


def test_every_command_says_the_same_of_a_packed_log(tmp_path):
    path = copied(LOG, tmp_path)
    with LogWriter(path):
        deletions = LogReader(path, "log").disk_deletions()
    commands = (
        ["replay", path],
        ["timeline", path, "ledger", "--all"],
        ["status", "-f", path, "--at=+30s"],
        ["why", "ledger-2", "-f", path],
        ["show", path, deletions[0].position],
        ["export", path, "-", "--since=+20s"],
    )
    before = [fleetlog(*command).stdout for command in commands]
    assert len(packs(pack(path, 20_000))) > 5
    assert all(before)
    assert [fleetlog(*command).stdout for command in commands] == before
    assert LogReader(path, "log").disk_deletions() == deletions
    assert LogReader(path, "log").disk_deletions(after=deletions[-1].position) == []


def test_only_the_packs_that_are_needed_are_opened(path):
    with LogWriter(path) as log:
        log.append([entry(it, stand_in_checkpoint(9) if it % 100 == 0 else None) for it in range(1, 1000)])
    pack(path, 2**20)
    sql(path, "UPDATE packs SET lines = x'00' WHERE first NOT IN (1, 500, 900)")
    with open_source(path) as source:
        assert list(source.entries_until(entry(550).at))[1:] == entries(501, 550)
        assert list(source.entries_mentioning(["web-512"], only_pods=True)) == [
            entry(it) for it in (1, 512, 999)
        ]
        with pytest.raises(Damaged, match="records 100 to 199 cannot be unpacked"):
            list(source.entries())


@pytest.mark.parametrize("moment", range(9))
def test_a_reader_loses_nothing_whichever_query_the_packing_comes_before(path, monkeypatch, moment):
    with LogWriter(path) as log:
        log.append(entries(1, 2500))
        with open_source(path) as source:
            log.append(entries(2501, 2600))
            fetch, queries = log_reader._fetch, count()

            def overtaken(*query):
                if next(queries) == moment:
                    pack(path, 100_000)
                return fetch(*query)

            monkeypatch.setattr(log_reader, "_fetch", overtaken)
            assert [*source.entries(), *source.entries()] == 2 * entries(1, 2500)
    assert packs(path)


def test_a_pack_that_would_fill_the_memory_is_refused(path):
    with LogWriter(path) as log:
        log.append(entries(1, 3))
    header = b"\x28\xb5\x2f\xfd\xe0" + (2**40).to_bytes(8, "little")
    sql(pack(path, 2**20), f"UPDATE packs SET lines = x'{header.hex()}'")
    with pytest.raises(Damaged, match="size is not valid"):
        read(path)


def test_a_damaged_row_does_not_stop_the_packing(path):
    with LogWriter(path, SMALL) as log:
        grow(log, 100)
        sql(path, "UPDATE records SET body = '{' WHERE position = 2")
        grow(log, 900)
    assert packs(path)
    with pytest.raises(Damaged, match="record 2 "):
        read(path)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A log that must pack to take another batch, and has no cause to drop anything."""
    path = tmp_path_factory.mktemp("full") / "log.db"
    with LogWriter(path, SMALL) as log:
        while not packs(path):
            grow(log, 1)
    return path


def batch_after(position):
    return list(map(noisy, range(position + 1, position + 1 + BATCH)))


def append_until_statement(path, fatal):
    """In a process of its own, which is killed as that statement begins. True if it got to the end."""
    if (child := os.fork()) == 0:
        try:
            with LogWriter(path, SMALL) as log:
                statements = count()

                def trace(statement):
                    if not statement.startswith("INSERT INTO records") and next(statements) == fatal:
                        os.kill(os.getpid(), signal.SIGKILL)

                log._db.conn.set_trace_callback(trace)
                log.append(batch_after(log.last_position))
                os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status == 0


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_kill_at_every_statement_of_packing(full, tmp_path):
    before, seen = read(full), set()
    for fatal in count():
        finished = append_until_statement(path := shutil.copy(full, tmp_path / f"{fatal}.db"), fatal)
        assert read(path) in (before, [*before, *batch_after(len(before))]), fatal
        with LogWriter(path, SMALL) as log:
            assert next(log.entries()) == before[0]
        seen.add(len(packs(path)))
        path.unlink()
        if finished:
            break
    assert len(seen) > 2, "It was not killed between two steps."


@contextmanager
def room_up_to(size_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_at_every_page_of_packing(full, tmp_path):
    """No write may reach past the limit: at first in the WAL, and later in the log itself."""
    before, outcomes = read(full), set()
    batch = batch_after(len(before))
    for limit in (*range(0, 2**18, 2**14), *range(2**18, MIN_BYTES, 2**19)):
        with LogWriter(path := shutil.copy(full, tmp_path / f"{limit}.db"), SMALL) as log:
            packed = packs(path)
            try:
                with room_up_to(limit):
                    log.append(batch)
                outcomes.add("written")
            except LogUnwritable:
                assert list(log.entries()) == before, limit
                outcomes.add("packed" if packs(path) != packed else "not packed")
                log.append(batch)
        assert read(path) == [*before, *batch], limit
        path.unlink()
    assert outcomes == {"not packed", "packed", "written"}
