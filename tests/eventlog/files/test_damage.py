"""A log that is damaged anywhere: a writer sets it aside, and a reader gives the whole answer or an error."""

import random
import sqlite3
import tarfile
from contextlib import closing, suppress

import pytest
from msgspec.structs import replace

from fleetlog.eventlog.files import log_reader
from fleetlog.eventlog.files.destinations import appending
from fleetlog.eventlog.files.errors import Damaged, NotALog
from fleetlog.eventlog.files.recording import write_recording
from fleetlog.eventlog.files.retention import Retention
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.records import Started, Tick
from fleetlog.projections.state import State
from fleetlog.reconciler.engine.controller import Controller
from tests.support.cli import fleetlog
from tests.support.entries import START, entries, entry
from tests.support.logs import pack, read, sql
from tests.support.released import LOG, copied

BLOCK = 4096
DAMAGE = {
    "zeroed": lambda log, at: log[:at] + bytes(BLOCK) + log[at + BLOCK :],
    "garbled": lambda log, at: log[:at] + random.Random(at).randbytes(BLOCK) + log[at + BLOCK :],
    "cut": lambda log, at: log[: at or 50],
}


@pytest.fixture(scope="module", params=["in the table", "mostly packed"])
def sound(request, tmp_path_factory):
    """A log of real records, with a checkpoint at its start and one in its middle."""
    directory = tmp_path_factory.mktemp("sound")
    records, state = read(copied(LOG, directory))[:80], State()
    for found in records[:40]:
        state.apply(found)
    records[40] = replace(records[40], record=state.checkpoint())
    with LogWriter(directory / "log.db") as log:
        log.append(records)
    if request.param == "mostly packed":
        sql(pack(directory / "log.db", 20_000, before=records[70].position), "VACUUM")
    return directory / "log.db"


def each_damaged(sound, kind, directory):
    log = sound.read_bytes()
    for at in range(0, len(log), BLOCK):
        path = directory / f"{at // BLOCK}.db"
        path.write_bytes(DAMAGE[kind](log, at))
        yield path


def answers(path, middle):
    """By each way in which commands read a log, unless that finds it damaged."""
    ways = {
        "all": lambda source: list(source.entries()),
        "the rest": lambda source: list(source.entries(middle.position)),
        "one member": lambda source: list(source.entries_mentioning(["ledger-2"])),
        "its Pod": lambda source: list(source.entries_mentioning(["ledger-2"], only_pods=True)),
        "a moment": lambda source: list(source.entries_until(middle.at))[-1],
        "the end": lambda source: list(source.entries_until(None))[-1],
        "its span": lambda source: source.span(),
    }
    found = {}
    with suppress(Damaged), open_source(path) as source:
        for way, ask in ways.items():
            with suppress(Damaged):
                found[way] = ask(source)
    return found


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_reader_gives_the_whole_answer_or_says_that_the_log_is_damaged(sound, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(log_reader, "_ROWS_PER_READ", 10)  # The first are not sieved.
    middle = read(sound)[60]
    whole, refused = answers(sound, middle), set()
    for path in each_damaged(sound, kind, tmp_path):
        found = answers(path, middle)
        assert [way for way in found if found[way] != whole[way]] == [], path.name
        refused |= whole.keys() - found.keys()
    assert len(refused) == 7


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_writer_sets_it_aside_unless_no_record_was_hit(sound, kind, tmp_path):
    records, kept = read(sound), 0
    for path in each_damaged(sound, kind, tmp_path):
        damaged = path.read_bytes()
        with appending(str(path), Retention()) as log:
            Controller(log, None, records[-1].at)
        found = read(path)
        assert isinstance(found[-1].record, Started)
        if aside := list(tmp_path.glob(f"{path.name}.damaged-*")):
            assert (len(found), [file.read_bytes() for file in aside]) == (1, [damaged]), path.name
            kept += 1
        else:
            assert found[: len(records)] == records, path.name
    assert kept


@pytest.mark.parametrize("sound", ["in the table"], indirect=True)
def test_every_command_says_what_to_do(sound, tmp_path):
    path = tmp_path / "log.db"
    path.write_bytes(DAMAGE["zeroed"](sound.read_bytes(), sound.stat().st_size - 4 * BLOCK))
    for command in (
        ["replay", path],
        ["timeline", path],
        ["status", "-f", path],
        ["why", "ledger-2", "-f", path],
        ["show", path, read(sound)[-1].position],
        ["report", path, tmp_path / "report.md"],
        ["export", path, tmp_path / "out.gz"],
    ):
        result = fleetlog(*command)
        assert (result.exit_code, result.stdout) == (2, ""), command
        assert "damaged" in result.stderr
        assert "Get it again" in result.stderr


@pytest.mark.parametrize("position", [1, 20])
@pytest.mark.parametrize(
    "change",
    [
        "time = 'soon'",
        "time = CAST(x'ff' AS TEXT)",
        "type = CAST(x'ff' AS TEXT)",
        "body = '{}'",
        "body = x'00'",
    ],
)
def test_a_row_that_is_no_record_sets_the_log_aside(change, position, tmp_path):
    path = tmp_path / "log.db"
    with LogWriter(path) as log:
        log.append([*entries(1, 9), entry(10, State().checkpoint()), *entries(11, 20)])
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"UPDATE records SET {change} WHERE position = {position}")
    with LogWriter(path, Retention()) as log:
        assert log.last_position == 0


def test_records_that_make_the_fold_fail_set_the_log_aside(tmp_path, monkeypatch):
    apply = State.apply
    monkeypatch.setattr(State, "apply", lambda *args: [][0] if args[1].record == Tick() else apply(*args))
    with LogWriter(tmp_path / "log.db", Retention()) as log:
        log.append([entry(1, Tick())])
        assert Controller(log, None, START).position == 1
    assert [read(aside) for aside in tmp_path.glob("*.damaged-*")] == [[entry(1, Tick())]]


def test_a_recording_is_continued_although_its_unfinished_log_is_damaged(sound, tmp_path):
    path = tmp_path / "incident.jsonl"
    write_recording(path, entries(1, 3))
    (tmp_path / "incident.jsonl.partial").write_bytes(sound.read_bytes()[: 9 * BLOCK])
    with appending(str(path), Retention()) as log:
        log.append([entry(4)])
    assert read(path) == entries(1, 4)
    assert len(list(tmp_path.glob("*.damaged-*"))) == 1


def test_an_archive_that_holds_a_log_is_not_taken_for_a_damaged_one(sound, tmp_path):
    with tarfile.open(tmp_path / "backup.tar", "w") as archive:
        archive.add(sound, "log.db")
    with pytest.raises(NotALog):
        LogWriter(tmp_path / "backup.tar", Retention())
