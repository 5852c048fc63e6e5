"""Two replicas' logs from the simulator, as one history."""

from datetime import timedelta
from itertools import pairwise
from operator import attrgetter, itemgetter

import pytest

from fleetlog.eventlog.files.recording import write_recording
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.records import (
    Acted,
    Checkpoint,
    Confirmed,
    Decided,
    Leadership,
    Observed,
    Sampled,
    Tick,
)
from fleetlog.projections.lookup import state_after, trace_decisions
from fleetlog.reconciler.replay.driver import replay
from fleetlog.reconciler.replay.joining import joined
from fleetlog.reconciler.replay.spells import ReplicaLog, stretches
from fleetlog.reconciler.replay.window import window
from fleetlog.reconciler.subjects.celld.masking.older_runs import mask_older_runs
from tests.sim.plan import Fault
from tests.sim.process import MemoryLog
from tests.sim.simulation import START
from tests.support.cli import as_json, fleetlog
from tests.support.released import RELEASED
from tests.support.replicas import CORRUPT_DISK, simulated

MIDWAY = {"at": 60, "seconds": 200, "when": "after commit pod"}
FAILOVERS = {
    "crash": [Fault("crash", **MIDWAY)],
    "restart": [Fault("restart", **MIDWAY)],
    "partition": [Fault("partition", **MIDWAY)],
    "there and back": [Fault("restart", at=59, seconds=20), Fault("crash", **MIDWAY)],
}
OF_A_LEADER = Leadership | Tick | Decided | Acted | Confirmed | Sampled
record_of = attrgetter("record")


def source_of(entries):
    log = MemoryLog()
    log.append(list(entries))
    return log


def join(own):
    logs = [ReplicaLog(name, source_of(entries)) for name, entries in zip("ab", own, strict=True)]
    return list(source_of(joined(logs, stretches(logs))).entries())


def saved(tmp_path, entries):
    write_recording(file := tmp_path / "joined.jsonl", entries, overwrite=True)
    return file


def changes_of_log(entries):
    return [it for it in entries if isinstance(it.record, Checkpoint) and it.record.replica]


def decisions_with_evidence(entries):
    """Of an object that is cited twice, the later version. A checkpoint has no other."""
    positions = {it.position for it in entries if isinstance(it.record, Decided)}
    return [
        (
            traced.entry.at,
            traced.decided.intent,
            [acted.outcome for _, acted in traced.outcomes.values()],
            {
                it.object.ref: it.object
                for it in map(record_of, traced.evidence.values())
                if isinstance(it, Observed)
            },
        )
        for traced in trace_decisions(source_of(entries).entries, positions)
    ]


def health(file):
    members = as_json("timeline", file)["members"]
    return {
        it["name"]: [(s["uid"], s["state"]) for s in it["spans"] if s["track"] == "health"] for it in members
    }


def pod_versions(entries):
    found = (it.record.object for it in entries if isinstance(it.record, Observed))
    return sorted(it.metadata.resource_version for it in found if it.ref.kind == "Pod")


def assert_no_object_goes_back(entries):
    latest = {}
    for found in (it.record.object for it in entries if isinstance(it.record, Observed)):
        assert int(found.metadata.resource_version) >= latest.get(found.ref, 0), found.ref
        latest[found.ref] = int(found.metadata.resource_version)


@pytest.mark.parametrize(
    ("failover", "skew"),
    [("crash", -5), ("crash", 5), ("restart", -5), ("partition", 0), ("there and back", 5)],
)
def test_it_has_each_leaders_decisions_with_their_evidence_and_replays(failover, skew):
    faults = FAILOVERS[failover]
    own = simulated(CORRUPT_DISK, *faults, skew_seconds=skew)
    history = join(own)

    assert [it.record.replica for it in changes_of_log(history)][: len(faults)] == ["b", "a"][: len(faults)]
    assert all(before.position < after.position for before, after in pairwise(history))
    expected = [decided for entries in own for decided in decisions_with_evidence(entries)]
    assert sorted(decisions_with_evidence(history), key=itemgetter(0)) == sorted(expected, key=itemgetter(0))
    assert_no_object_goes_back(history)
    result = replay(source_of(history))
    assert result.identical and result.decisions == len(expected)
    assert replay(source_of(history), {"network_policy_enforced": True}).identical


@pytest.mark.parametrize(("failover", "skew"), [("crash", -5), ("crash", 5), ("restart", -5)])
def test_the_timeline_is_that_of_a_replica_which_saw_everything(failover, skew, tmp_path):
    own = simulated(CORRUPT_DISK, *FAILOVERS[failover], skew_seconds=skew)
    expected = health(saved(tmp_path, own[1]))
    assert health(file := saved(tmp_path, join(own))) == expected
    assert as_json("timeline", file)["gaps"] == []


def test_a_part_of_it_replays_too(tmp_path):
    history = join(simulated(CORRUPT_DISK, *FAILOVERS["there and back"], skew_seconds=5))
    file, part = saved(tmp_path, history), tmp_path / "part.jsonl"
    for change in changes_of_log(history):
        for seconds in (-1, 1):
            since = change.at + timedelta(seconds=seconds)
            flags = "--force", "--since", since.isoformat(), "--fleet=ledger"
            assert fleetlog("export", file, part, *flags).exit_code == 0
            decided = sum(isinstance(it.record, Decided) and it.at >= since for it in history)
            assert as_json("replay", part)["decisions"] >= decided  # An unchanged one is not logged.
    assert "goes on in the log of b" in fleetlog("show", file, changes_of_log(history)[0].position).stdout


def test_a_frozen_leaders_log_is_left_where_the_other_took_over():
    history = join(simulated(CORRUPT_DISK, Fault("freeze", **MIDWAY)))
    assert all(before.at <= after.at for before, after in pairwise(history))
    assert_no_object_goes_back(history)
    assert replay(source_of(history)).identical


def test_a_time_that_no_log_has_is_a_gap_after_which_the_state_is_the_new_logs(tmp_path):
    first, second = simulated(CORRUPT_DISK, Fault("crash", at=300, seconds=1800))
    lost, found = START + timedelta(seconds=300), START + timedelta(seconds=1200)
    own = [list(window(first, until=lost)), list(window(second, since=found))]
    history = join(own)

    [change] = changes_of_log(history)
    told = state_after(it for it in history if it.position < change.position).cluster
    theirs = state_after(it for it in own[1] if it.at <= change.at).cluster
    assert {it.object.metadata.uid for it in told.contents()[0]} == {
        it.object.metadata.uid for it in theirs.contents()[0]
    }
    gaps = as_json("timeline", saved(tmp_path, history))["gaps"]
    assert {(gap["start"] <= "2026-01-01T10:05:00Z", gap["end"]) for gap in gaps} == {
        (True, "2026-01-01T10:20:00Z")
    }
    assert replay(source_of(history)).identical


def test_without_a_failover_it_is_the_leaders_log():
    own = simulated(CORRUPT_DISK, skew_seconds=-5)
    assert join(own) == own[0]


def test_recorders_cover_for_each_other():
    """Neither leads, and the first is down for a while."""
    own = simulated(CORRUPT_DISK, Fault("crash", at=100, seconds=900))
    seen = [[it for it in entries if not isinstance(it.record, OF_A_LEADER)] for entries in own]
    history = join([seen[0], list(window(seen[1], since=START + timedelta(seconds=40)))])
    assert changes_of_log(history)
    assert_no_object_goes_back(history)
    assert pod_versions(history) == pod_versions(seen[1])
    just_started = [it for it in seen[0] if it.at == START]
    assert join([just_started, []]) == just_started


def test_an_upgrade_joins_a_log_of_the_first_release_to_one_of_this(tmp_path):
    with open_source(RELEASED / "1/stranded-disk.jsonl.gz") as source:
        old = list(mask_older_runs(source).entries())
    new = simulated(CORRUPT_DISK, skew_seconds=-5)[0]
    first, second = sorted([old, new], key=lambda entries: entries[0].at)
    whole = as_json("replay", saved(tmp_path, join([first, second])))
    parts = [as_json("replay", saved(tmp_path, entries)) for entries in (first, second)]
    assert whole["other_rules_versions"] == [1]
    assert whole["actions"] == [action for part in parts for action in part["actions"]]
