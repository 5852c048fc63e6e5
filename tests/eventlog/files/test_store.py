import resource
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlite_utils
from msgspec import Raw

from fleetlog.eventlog.files.errors import Damaged, ForeignFile, LogInUse, LogUnwritable, NewerFormat, NotALog
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.objects import Ref
from fleetlog.eventlog.records import Acted, Checkpoint, Confirmed, Decided, Deleted, Listed, Tick
from tests.support.entries import START, contents, entries, entry
from tests.support.logs import WRITER, killed_writer, newer, read, sql, start_writer
from tests.support.paths import ROOT

CRASH_AT_EACH_STATEMENT = """
connect = sqlite3.connect
for fatal in range(int(sys.argv[2])):
    if os.fork() == 0:
        count = itertools.count()
        def traced(*args, **kwargs):
            connection = connect(*args, **kwargs)
            connection.set_trace_callback(lambda _: next(count) == fatal and os.kill(os.getpid(), 9))
            return connection
        sqlite3.connect = traced
        write(f"{sys.argv[1]}/{fatal}.db")
    os.wait()
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log ?#%.db"


def test_entries_survive_reopening(path):
    with LogWriter(path) as log:
        assert log.last_position == 0
        log.append(entries(1, 2500))
        log.append([])
    with LogWriter(path) as log:
        assert log.last_position == 2500
        log.append([entry(3000)])
        assert list(log.entries()) == [*entries(1, 2500), entry(3000)]
        assert list(log.entries(after=2499)) == [entry(2500), entry(3000)]


def test_plain_sqlite_utils_reads_it(path):
    records = [
        None,
        Deleted(Ref("Node", "", "n1"), "u", "7"),
        Listed("Pod", "8"),
        Tick(),
        Decided("shop/web", "wait"),
        Acted("shop/web", 5, 0, "done"),
        Confirmed("shop/web", START),
    ]
    with LogWriter(path) as log:
        log.append([entry(position, record) for position, record in enumerate(records, start=1)])
    with closing(sqlite_utils.Database(path)) as db:
        assert db.journal_mode == "wal"
        assert db.execute("SELECT type, kind, namespace, name, uid FROM records").fetchall() == [
            ("observed", "Pod", "shop", "web-1", "uid-1"),
            ("deleted", "Node", "", "n1", "u"),
            ("listed", "Pod", "", "", ""),
            ("tick", "", "", "", ""),
            ("decided", "CelldFleet", "shop", "web", ""),
            ("acted", "CelldFleet", "shop", "web", ""),
            ("confirmed", "CelldFleet", "shop", "web", ""),
        ]
        decided = db.execute("SELECT time, json_extract(body, '$.intent') FROM records WHERE position = 5")
        assert decided.fetchone() == ("2026-03-01T10:00:00.005000Z", "wait")


def test_finds_the_last_checkpoint(path):
    first, second = (entry(position, Checkpoint(Raw(b'{"n":%d}' % position))) for position in (3, 6))
    with LogWriter(path) as log:
        assert log.last_checkpoint() is None
        log.append([entry(1), first, entry(4), second, entry(7)])
        assert log.last_checkpoint() == second
    with open_source(path) as source:
        assert [source.checkpoint_before(entry(position).at) for position in (2, 3, 5, 6)] == [1, 3, 3, 6]


def test_positions_must_grow(path):
    with LogWriter(path) as log:
        log.append([entry(5)])
        with pytest.raises(ValueError, match="does not follow"):
            log.append([entry(7), entry(6)])
        assert list(log.entries()) == [entry(5)]


@pytest.mark.parametrize("rows", [300, 6000], ids=["at commit", "before commit"])
def test_a_batch_that_does_not_fit_is_dropped_whole_and_can_be_retried(path, rows):
    with LogWriter(path) as log:
        log.append([entry(1)])
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (64 * 1024, limits[1]))
        try:
            with pytest.raises(LogUnwritable, match="has room"):
                log.append(entries(2, rows))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (log.last_position, list(log.entries())) == (1, [entry(1)])
        log.append(entries(2, rows))
    assert read(path) == entries(1, rows)


def test_a_second_writer_is_refused_under_any_name(path, tmp_path):
    (tmp_path / "alias").symlink_to(path)
    with start_writer(path) as writer:
        writer.stdout.readline()
        try:
            for name in (path, tmp_path / "alias"):
                with pytest.raises(LogInUse):
                    LogWriter(name)
        finally:
            writer.kill()


def test_opening_it_again_in_the_same_process_keeps_the_writers_locks(path):
    with LogWriter(path) as log:
        log.append([entry(1)])
        assert read(path) == [entry(1)]
        with pytest.raises(LogInUse):
            LogWriter(path)
        # Without those locks, this visitor would take itself for the last one out and delete the WAL.
        visit = (
            "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('SELECT 1 FROM records').fetchall()"
        )
        subprocess.run([sys.executable, "-c", visit, path], check=True)
        assert Path(f"{path}-wal").exists()


def damaged(change):
    def make(path):
        with LogWriter(path) as log:
            log.append(entries(1, 200))
        path.write_bytes(change(path.read_bytes()))

    return make


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda path: path.write_text("notes"), NotALog),
        (lambda path: path.write_text("x"), NotALog),
        (lambda path: sql(path, "CREATE TABLE records (position)"), ForeignFile),
        (newer, NewerFormat),
        (damaged(lambda log: log[: 2**17]), Damaged),
        (damaged(lambda log: log[:-100]), Damaged),
        (damaged(lambda log: log.replace(b"CREATE INDEX", b"CREATE \xffNDEX")), Damaged),
    ],
)
def test_a_file_that_is_not_ours_to_write_is_refused_untouched(path, make, error):
    make(path)
    before = contents(path.parent)
    with pytest.raises(error):
        LogWriter(path)
    with pytest.raises(ForeignFile if error is NotALog else error):
        read(path)
    assert contents(path.parent) == before


@pytest.mark.parametrize("name", [".", "missing/log.db"])
def test_an_impossible_path_is_refused(tmp_path, name):
    with pytest.raises(LogUnwritable):
        LogWriter(tmp_path / name)


def test_a_damaged_row_is_named(path):
    with LogWriter(path) as log:
        log.append(entries(1, 3))
    sql(path, "UPDATE records SET body = '{' WHERE position = 2")
    with pytest.raises(Damaged, match="record 2"):
        read(path)


def test_kill_at_every_statement_from_creation_on(tmp_path):
    statements = 135
    command = [sys.executable, "-c", WRITER + CRASH_AT_EACH_STATEMENT, tmp_path, str(statements)]
    subprocess.run(command, check=True, cwd=ROOT, stdout=subprocess.DEVNULL)
    kept = []
    for fatal in range(statements):
        path = tmp_path / f"{fatal}.db"
        found = read(path) if path.exists() else []
        with LogWriter(path) as log:
            assert found == list(log.entries()) == entries(1, log.last_position)
            kept.append(log.last_position)
    assert kept[0] == 0 < kept[-1]
    assert all(position % 10 == 0 for position in kept)


def test_kill_loses_nothing_that_was_acknowledged(path):
    for batches in (1, 7, 30):
        acknowledged = killed_writer(path, batches)
        found = read(path)
        assert len(found) >= acknowledged
        assert len(found) % 10 == 0
        assert found == entries(1, len(found))


def test_a_new_log_ignores_the_wal_of_a_deleted_one(path):
    killed_writer(path)
    path.unlink()
    with LogWriter(path) as log:
        assert log.last_position == 0


@pytest.mark.parametrize("left", ["closed", "killed", "killed, copied without its index"])
def test_reading_changes_nothing(path, left):
    last = killed_writer(path)
    if left == "closed":
        with LogWriter(path):
            pass
    elif left != "killed":
        Path(f"{path}-shm").unlink()
    before, modified = contents(path.parent), path.parent.stat().st_mtime_ns
    assert read(path)[:last] == entries(1, last)
    assert contents(path.parent) == before
    assert path.parent.stat().st_mtime_ns == modified  # Nothing came and went, so it may be read-only.


def test_a_reader_stops_where_a_live_log_ended_when_it_was_opened(path):
    with start_writer(path) as writer:
        try:
            acknowledged = int(writer.stdout.readline())
            with open_source(path) as source:
                first = list(source.entries())
                while int(writer.stdout.readline()) <= len(first):
                    pass
                assert list(source.entries()) == first == entries(1, len(first))
            assert len(first) >= acknowledged
        finally:
            writer.kill()


def test_a_paused_reader_holds_no_transaction_and_outlasts_writers(path):
    with LogWriter(path) as log:
        log.append(entries(1, 4500))
    with open_source(path) as source:
        reading = source.entries()
        found = [next(reading)]
        with LogWriter(path) as log:
            log.append(entries(4501, 4600))
            found += [next(reading) for _ in range(2500)]
            assert sql(path, "PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]
        assert [*found, *reading] == entries(1, 4500)
