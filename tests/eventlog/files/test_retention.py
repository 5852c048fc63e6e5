import sqlite3
from contextlib import closing
from datetime import timedelta

import click
import pytest
from click.testing import CliRunner

from fleetlog.cli.options.service import retention_options
from fleetlog.eventlog.files.errors import ForeignFile, LogLost, LogUnwritable, NewerFormat, NotALog, Pruned
from fleetlog.eventlog.files.log_files import bytes_in, sidecars, warn_about_volume
from fleetlog.eventlog.files.retention import MIN_BYTES, Retention
from fleetlog.eventlog.files.schema import PAGE_BYTES
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.records import Checkpoint, Entry, Tick
from tests.support.entries import START, contents, entries, entry
from tests.support.logs import grow, killed_writer, newer, read, sql, stand_in_checkpoint

SMALL = Retention(MIN_BYTES)
ROOM_BYTES = SMALL.size_bytes - SMALL.incident_bytes
OVER_THE_SIZE = 2000  # Records, even when they are packed.


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.db"


def test_the_files_stay_under_the_size_and_what_remains_is_whole(path):
    with LogWriter(path, SMALL) as log:
        assert SMALL.size_bytes / 2 < grow(log, OVER_THE_SIZE) <= ROOM_BYTES
    kept = read(path)
    assert isinstance(kept[0].record, Checkpoint)
    assert [found.position for found in kept] == list(range(kept[0].position, log.last_position + 1))


def test_a_lowered_size_gives_the_space_back_at_start(path):
    with LogWriter(path, Retention(4 * MIN_BYTES)) as log:
        assert grow(log, OVER_THE_SIZE) > SMALL.size_bytes
    with LogWriter(path, SMALL) as log:
        assert log.size_bytes() <= ROOM_BYTES


def test_old_history_goes_one_stretch_for_each_append(path):
    def tick(position, days):
        return Entry(position, START + timedelta(days=days), Tick())

    with LogWriter(path, Retention(age=timedelta(days=2))) as log:
        log.append(
            [entry(1), entry(2, stand_in_checkpoint()), entry(3), entry(4, stand_in_checkpoint()), entry(5)]
        )
        firsts = []
        for position, days in enumerate((1, 3, 3, 3), start=6):
            log.append([tick(position, days)])
            firsts.append(next(log.entries()).position)
        assert firsts == [1, 2, 4, 4]
        assert not log.wants_checkpoint(START + timedelta(hours=2))
        assert log.wants_checkpoint(START + timedelta(hours=4))


def test_a_state_too_large_for_the_size_is_kept_with_one_warning(path, caplog):
    with LogWriter(path, SMALL) as log:
        for record in (Tick(), stand_in_checkpoint(MIN_BYTES), Tick(), Tick()):
            log.append([entry(log.last_position + 1, record)])
    assert [found.position for found in read(path)] == [2, 3, 4]
    assert caplog.text.count("too large for --retention-size") == 1


def test_a_reader_that_pruning_overtakes_is_told_and_holds_nothing_up(path):
    with LogWriter(path, SMALL) as log:
        grow(log, 900)
        with open_source(path) as source:
            reading, found = source.entries(), []
            found.append(next(reading))
            assert grow(log, OVER_THE_SIZE) <= ROOM_BYTES
            with pytest.raises(Pruned, match="Run the command again"):
                found.extend(reading)
            assert [each.position for each in found] == list(range(1, len(found) + 1))


def test_a_reader_ahead_of_pruning_reads_on_but_cannot_begin_again(path):
    with LogWriter(path, SMALL) as log:
        grow(log, OVER_THE_SIZE)
        with open_source(path) as source:
            whole = list(source.entries())
            grow(log, 400)
            assert list(source.entries(whole[-101].position)) == whole[-100:]
            with pytest.raises(Pruned):
                next(source.entries())


def test_a_reader_does_not_run_on_into_another_log(path):
    with LogWriter(path) as log:
        log.append(entries(1, 10))
    with open_source(path) as source:
        path.rename(path.with_name("old.db"))
        with LogWriter(path) as log:
            log.append(entries(1, 20))
        with pytest.raises(Pruned):
            next(source.entries())


def test_another_programs_transaction_cannot_grow_the_wal_past_the_size(path):
    with LogWriter(path, SMALL) as log, closing(sqlite3.connect(path)) as visitor:
        grow(log, OVER_THE_SIZE)
        visitor.executescript("BEGIN; SELECT count(*) FROM records")
        with pytest.raises(LogUnwritable, match="open transaction"):
            grow(log, OVER_THE_SIZE)
        assert log.size_bytes() <= SMALL.size_bytes
        visitor.rollback()
        grow(log, 300)
        assert bytes_in(sidecars(path)[0]) < 3 * SMALL.step_bytes


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * PAGE_BYTES)


def fill(path):
    with LogWriter(path) as log:
        log.append(entries(1, 1000))


DAMAGE = {
    "header": lambda path: overwrite(path, 0),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: 8 * PAGE_BYTES]),
    "an old page, after a kill": lambda path: (killed_writer(path), overwrite(path, 20 * PAGE_BYTES)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_log_is_set_aside_untouched(path, damage, caplog):
    fill(path)
    DAMAGE[damage](path)
    before = contents(path.parent)
    del before["log.db.lock"]

    with LogWriter(path, SMALL) as log:
        log.append([entry(1)])

    assert read(path) == [entry(1)]
    (aside,) = path.parent.glob("*.damaged-*Z")
    assert {
        name: (path.parent / name.replace(path.name, aside.name)).read_bytes() for name in before
    } == before
    assert str(aside) in caplog.text


def test_damage_that_pruning_meets_ends_the_log(path):
    with LogWriter(path, SMALL) as log:
        grow(log, 500)
    with LogWriter(path, SMALL) as log:
        overwrite(path, 10 * PAGE_BYTES)
        with pytest.raises(LogLost, match="malformed"):
            grow(log, OVER_THE_SIZE)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda path: path.write_text("notes"), NotALog),
        (lambda path: sql(path, "CREATE TABLE records (position)"), ForeignFile),
        (newer, NewerFormat),
    ],
)
def test_a_foreign_or_newer_file_is_not_set_aside(path, make, error):
    make(path)
    before = contents(path.parent)
    with pytest.raises(error):
        LogWriter(path, SMALL)
    assert contents(path.parent) == before


@pytest.mark.parametrize(("outer", "inner", "warned"), [("ext4", "nfs4", True), ("nfs4", "ext4", False)])
def test_a_network_file_system_is_warned_of(tmp_path, caplog, outer, inner, warned):
    volume, mounts = tmp_path / "log volume", tmp_path / "mounts"
    volume.mkdir()
    mounts.write_text(f"disk / {outer} rw 0 0\nserver:/x {tmp_path}/log\\040volume {inner} rw 0 0\n")
    warn_about_volume(volume / "log.db", MIN_BYTES, mounts)
    assert ("network file system (nfs4)" in caplog.text) == warned


def test_a_volume_smaller_than_the_size_is_warned_of(path, caplog):
    with LogWriter(path, Retention(2**60)):
        assert "Lower --retention-size" in caplog.text


def parse(*arguments):
    found = []

    @click.command()
    @retention_options
    def command(retention_size, retention_age):
        found.append(Retention(retention_size, retention_age))

    result = CliRunner().invoke(command, arguments)
    return found[0] if found else (result.exit_code, result.output)


def test_the_limits_are_read_as_people_write_them():
    assert parse() == Retention()
    assert parse("--retention-size=1.5Gi", "--retention-age=1.5d") == Retention(
        3 * 2**29, timedelta(hours=36)
    )
    assert parse("--retention-size=500MB", "--retention-age=90m") == Retention(
        5 * 10**8, timedelta(hours=1.5)
    )


@pytest.mark.parametrize(
    "argument",
    [
        *(f"--retention-size={size}" for size in ("", "big", "0", "-1Gi", "500m", "1e99")),
        *(f"--retention-age={age}" for age in ("", "d", "0", "-1d", "30", "1md", "1h 2d", "9" * 20 + "d")),
    ],
)
def test_a_bad_limit_is_refused_by_name(argument):
    code, output = parse(argument)
    assert code == 2
    assert argument.partition("=")[0] in output
