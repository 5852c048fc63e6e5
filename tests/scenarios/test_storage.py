"""The controller, on the simulated cluster, while its log fills up, vanishes, is damaged and is pruned."""

import gc
import shutil
import sqlite3
import tracemalloc
from contextlib import ExitStack, closing
from itertools import count

import pytest

from fleetlog.eventlog.files.errors import Damaged
from fleetlog.eventlog.files.log_files import bytes_in, incident_directory, sidecars
from fleetlog.eventlog.files.recording import write_recording, write_recordings
from fleetlog.eventlog.files.retention import Retention
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.records import Acted, Checkpoint, Decided, Interrupted, Started
from fleetlog.eventlog.records.actions import Delete
from fleetlog.reconciler.replay import incidents
from fleetlog.reconciler.replay.driver import replay
from fleetlog.reconciler.replay.incidents import Incidents
from fleetlog.reconciler.replay.window import narrowed_for_each, select, window
from tests.scenarios import invariants, verbs
from tests.scenarios.watched import MINUTE, FillingLog, WatchedWorld
from tests.scenarios.world import NAMESPACE, Trigger
from tests.sim.store import key

CLAIM = "data-ledger-1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
def open_log(path):
    """Opens the log as `run` does, after closing it if it is open."""
    with ExitStack() as stack:

        def reopen(**limits):
            stack.close()
            return stack.enter_context(LogWriter(path, Retention(**limits)))

        reopen.close = stack.close
        yield reopen


def replayed(path):
    """The names that a file's decisions delete, once it has replayed identically."""
    with open_source(path) as source:
        result = replay(source)
    assert result.identical
    assert result.decisions
    return [found.action.target.name for found in result.actions if isinstance(found.action, Delete)]


def test_a_disk_that_fills_at_any_step_of_a_replacement_only_delays_it():
    for appends in count():
        world = WatchedWorld(log := FillingLog())
        verbs.down(world, "1")
        world.wait(9)
        log.appends_left = appends
        world.wait(1.5)
        if not world.process.controller.unwritable:
            break
        log.appends_left = float("inf")
        world.wait(2)

        assert world.process.controller.unwritable is None
        assert world.deleted == ["ledger-1", CLAIM], f"after {appends} appends\n{world.transcript}"
        assert "Blocked" not in str(world.transcript)
        invariants.no_mark_is_left(world.store)
        assert replay(log).identical
    assert appends > 10


def test_a_decision_that_waited_for_room_is_never_sent():
    world = WatchedWorld(log := FillingLog())
    verbs.down(world, "1")
    world.wait(9)
    # The decision that follows the re-read deletes the Pod.
    world.triggers.append(Trigger("before", "re-read", lambda: setattr(log, "appends_left", 0), False))
    world.wait(2)
    assert "disk is full" in world.process.controller.unwritable
    verbs.up(world, "1")
    world.wait(1)
    log.appends_left = float("inf")
    world.wait(15)

    assert world.deleted == []
    (unsent,) = [
        entry.position
        for entry in log.entries()
        if isinstance(entry.record, Decided) and any(isinstance(a, Delete) for a in entry.record.actions)
    ]
    (outcome,) = [
        e.record for e in log.entries(unsent) if isinstance(e.record, Acted) and e.record.decision == unsent
    ]
    assert (outcome.outcome, outcome.detail) == ("refused", "not sent: the log could not be written")
    invariants.check_log(log)


def test_a_log_that_sqlite_finds_full_carries_on_where_it_stopped(path, open_log):
    world = WatchedWorld(log := open_log())
    log._db.execute("PRAGMA max_page_count = 1")  # That is, no more than it has.
    world.replace_disk()
    assert "database or disk is full" in world.process.controller.unwritable
    assert world.deleted == []

    log._db.execute("PRAGMA max_page_count = 1000000")
    world.wait(11)
    assert replayed(path) == world.deleted == ["ledger-1", CLAIM]
    assert [entry.position for entry in log.entries()] == list(range(1, log.last_position + 1))


def test_what_changed_while_the_disk_was_full_is_logged_after_a_marked_gap():
    world = WatchedWorld(log := FillingLog())
    verbs.create(world, "service/old")
    world.settle()
    log.appends_left, before = 0, world.process.controller.position
    verbs.create(world, "service/new")
    world.settle()
    verbs.delete(world, "service/old")
    verbs.lose_lease(world)
    verbs.break_watch(world, "pod")
    world.wait(7)  # Longer than a tombstone lasts.
    log.appends_left = float("inf")
    world.wait(1)

    state = world.process.controller.engine.state
    assert [ref.name for ref in state.cluster.refs("Service")] == ["ledger", "ledger-peers", "new"]
    assert not state.leading
    assert [kind for kind, feed in state.feeds.kinds.items() if feed.broken_by] == ["Pod"]
    gaps = [entry.record for entry in log.entries(before) if isinstance(entry.record, Interrupted)]
    assert "disk is full" in next(gap.detail for gap in gaps if gap.kind == "Service")
    invariants.check_log(log)


def test_a_full_disk_takes_no_more_memory_as_it_goes_on():
    world = WatchedWorld(log := FillingLog())
    log.appends_left = 0

    def held_after_flapping():
        for _ in range(12):
            for change in (verbs.down, verbs.up):
                change(world, "1")
                world.wait(0.02)
        gc.collect()
        capture = tracemalloc.Filter(False, "*/tests/*"), tracemalloc.Filter(False, tracemalloc.__file__)
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(capture).traces)

    tracemalloc.start()
    try:
        first, second = held_after_flapping(), held_after_flapping()
    finally:
        tracemalloc.stop()
    assert second - first < 100_000  # Caches fill a little. Keeping every sighting would take 400,000.


LOSSES = {
    "the log": lambda path: path.unlink(),
    "its WAL": lambda path: sidecars(path)[0].unlink(),
    "every file": lambda path: [file.unlink() for file in list(path.parent.iterdir())],
    "moved": lambda path: path.rename(path.with_name("moved.db")),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_log_begins_again_from_a_checkpoint(path, open_log, loss):
    world = WatchedWorld(open_log())
    verbs.down(world, "1")
    world.wait(9)
    last = world.log.last_position
    LOSSES[loss](path)
    world.wait(2)

    first = next(world.log.entries())
    assert isinstance(first.record, Checkpoint)
    assert first.position > last
    assert replayed(path) == world.deleted == ["ledger-1", CLAIM]
    kept = [*path.parent.glob("moved.db"), *path.parent.glob("*.damaged-*Z")]
    assert len(kept) == (loss in ("its WAL", "moved"))
    for file in kept:
        with open_source(file) as source:
            assert list(source.entries())[-1].position == last


def test_a_foreign_file_in_the_logs_place_is_left_alone_until_it_goes(path, open_log):
    world = WatchedWorld(open_log())
    for file in list(path.parent.iterdir()):
        file.unlink()
    path.write_text("notes")
    verbs.down(world, "1")
    world.wait(0.1)
    assert "not a fleetlog log" in world.process.controller.unwritable
    assert path.read_text() == "notes"

    path.unlink()
    world.wait(11)
    assert replayed(path) == ["ledger-1", CLAIM]


@pytest.mark.parametrize("body", ["{", '{"type":"checkpoint","state":{}}'])
def test_a_log_that_cannot_be_folded_is_set_aside(path, open_log, body):
    world = WatchedWorld(open_log())
    open_log.close()
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE records SET body = ? WHERE position = 1", (body,))
    damaged = path.read_bytes()

    world.restart_on(open_log())
    world.replace_disk()

    assert isinstance(next(world.log.entries()).record, Started)
    assert replayed(path)[-1] == CLAIM
    assert [aside.read_bytes() for aside in path.parent.glob("*.damaged-*")] == [damaged]


def test_a_pruned_log_replays_and_a_restart_reads_only_its_tail(path, open_log, monkeypatch):
    world = WatchedWorld(open_log(age=20 * MINUTE))
    for _ in range(3):
        world.replace_disk()
    first = next(world.log.entries())
    assert isinstance(first.record, Checkpoint)
    assert world.time.now - 40 * MINUTE < first.at <= world.time.now - 20 * MINUTE
    assert replayed(path).count(CLAIM) == 2

    state, log, starts = world.process.controller.engine.state, open_log(), []
    read = log.entries
    monkeypatch.setattr(log, "entries", lambda after=0: starts.append(after) or read(after))
    world.restart_on(log)
    assert starts == [log.last_checkpoint().position] != [first.position]
    assert world.process.controller.engine.state.cluster.contents() == state.cluster.contents()


def saved(path):
    return sorted(incident_directory(path).glob("*"))


def save_after_a_restart(world, path, size_bytes=2**20):
    Incidents(path, size_bytes, world.settings).save()
    return saved(path)


def test_a_deleted_disk_is_saved_at_once_and_again_with_its_aftermath(path, open_log):
    world = WatchedWorld(open_log())
    verbs.apply(world, "persistent", "{metadata: {name: other}, spec: {storage: {bucket: other}}}")
    verbs.use(world, "ledger")
    assert save_after_a_restart(world, path) == []

    world.replace_disk()
    (partial,) = save_after_a_restart(world, path)
    assert partial.name.endswith(".partial.jsonl.gz")
    assert replayed(partial) == ["ledger-1", CLAIM]

    world.wait(10)
    world.replace_disk()
    whole, _ = save_after_a_restart(world, path)
    assert whole.name == partial.name.replace(".partial", "")
    assert replayed(whole) == ["ledger-1", CLAIM]
    with open_source(whole) as source:
        assert f"deletes {CLAIM} of {NAMESPACE}/ledger" in source.note
        fleets = {entry.record.subject for entry in source.entries() if isinstance(entry.record, Decided)}
    assert fleets == {f"{NAMESPACE}/ledger", "/PersistentVolume/pv-1"}


def delete_fleets(world, number):
    names = [f"fleet{index}" for index in range(number)]
    for name in names:
        verbs.apply(
            world, "persistent", f"{{metadata: {{name: {name}}}, spec: {{storage: {{bucket: {name}}}}}}}"
        )
    world.wait(1)
    created = world.time.now
    world.wait(1)
    for name in names:
        verbs.delete(world, f"fleet/{name}")
    world.wait(2)
    return names, created


def test_many_deleted_fleets_are_saved_in_a_few_passes_with_rests(path, open_log, monkeypatch):
    world = WatchedWorld(open_log())
    names, _ = delete_fleets(world, 6)
    passes, rests, read = [], [], incidents.window
    monkeypatch.setattr(
        incidents, "window", lambda *args, **kwargs: passes.append(1) or read(*args, **kwargs)
    )
    saver = Incidents(path, 2**27, world.settings)
    saver.save(rests.append)
    assert len(passes) == 4  # Two for the first, which shows how large a file is, and two for all the others.
    assert len(rests) > len(passes)
    for name, file in zip(names, saved(path), strict=True):
        assert replayed(file).count(f"data-{name}-0") == 1
    saver.save()
    assert len(passes) == 4


@pytest.mark.parametrize("from_a_checkpoint", [False, True])
def test_saving_fleets_together_gives_what_an_export_of_each_would(path, open_log, from_a_checkpoint):
    world = WatchedWorld(open_log())
    names, created = delete_fleets(world, 3)
    for event in world.store.list("Event"):
        world.store.delete(key(event))
    world.wait(1)
    entries = list(window(world.log.entries(), created if from_a_checkpoint else None))
    selections = [select(entries, None, name) for name in (*names, "ledger")]
    files = [path.with_name(f"{index}.jsonl") for index in range(len(selections))]
    write_recordings(dict.fromkeys(files, ""), narrowed_for_each(entries, selections))
    for file, selection in zip(files, selections, strict=True):
        write_recording(alone := file.with_suffix(".alone"), window(entries, selection=selection))
        assert file.read_text().splitlines() == alone.read_text().splitlines()


def test_an_incident_outlives_the_history_that_it_came_from(path, open_log):
    world = WatchedWorld(open_log(age=5 * MINUTE))
    world.replace_disk()
    (incident,) = save_after_a_restart(world, path)
    for _ in range(3):
        world.wait(6)
        for change in (verbs.down, verbs.up):
            change(world, "0")
            world.settle()
        assert save_after_a_restart(world, path) == [incident]

    assert replayed(path) == []
    assert replayed(incident) == ["ledger-1", CLAIM]


def test_the_oldest_incidents_make_room_for_new_ones(path, open_log, caplog):
    world = WatchedWorld(open_log())
    for _ in range(3):
        world.replace_disk()
    _, *newer = save_after_a_restart(world, path)
    size_bytes = bytes_in(*newer)
    shutil.rmtree(incident_directory(path))
    incident_directory(path).mkdir()
    (incident_directory(path) / ".fleetlog-draft").write_text("left by a crash")

    assert save_after_a_restart(world, path, size_bytes) == newer
    caplog.clear()
    assert save_after_a_restart(world, path, size_bytes) == newer
    assert "Removed" not in caplog.text  # It was not saved again, only to be removed again.


def test_an_incident_that_cannot_be_saved_holds_up_no_other(path, open_log):
    world = WatchedWorld(open_log())
    world.replace_disk()
    (partial,) = save_after_a_restart(world, path)
    partial.write_bytes(partial.read_bytes()[:20])
    world.replace_disk()

    with pytest.raises(Damaged):
        save_after_a_restart(world, path)
    assert replayed(saved(path)[1])[-1] == CLAIM


def test_a_delete_that_was_refused_is_no_incident(path, open_log):
    world = WatchedWorld(open_log())
    refusal = Trigger("before", "delete pvc", lambda: verbs.refuse(world, "403"), always=True)
    world.triggers.append(refusal)
    world.replace_disk()

    assert CLAIM in replayed(path)
    assert save_after_a_restart(world, path) == []
