"""Reading only the records that mention a name gives the same answers as reading them all."""

from datetime import timedelta
from functools import partial

import pytest
from msgspec.structs import replace

from fleetlog.cli.timeline.view import View, load_chart
from fleetlog.cli.why.target import Target
from fleetlog.eventlog.files import log_reader
from fleetlog.eventlog.files.errors import Pruned
from fleetlog.eventlog.files.recording import write_recording
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.objects.meta import OwnerReference
from fleetlog.eventlog.records import Alive, ClockStepped, Entry, Interrupted, Listed, Observed, Started, Tick
from fleetlog.projections.state import State
from fleetlog.projections.timeline.pending import longest_periods
from tests.sim.generate import plan_for
from tests.sim.simulation import run
from tests.support.entries import START
from tests.support.histories import CLAIM, claim, event, gone, pod
from tests.support.logs import pack

RUN = Started("0", 1, {})


@pytest.fixture(params=["in the table", "a few rows at a time", "packed"])
def stored(request, tmp_path, monkeypatch):
    def store(entries):
        with LogWriter(path := tmp_path / "log.db") as log:
            log.append(entries)
        if request.param == "a few rows at a time":
            monkeypatch.setattr(log_reader, "_ROWS_PER_READ", 1 if len(entries) < 50 else 20)
        # A short log gets a pack for each record, so that every seam is tried.
        return pack(path, 1 if len(entries) < 50 else 20_000) if request.param == "packed" else path

    return store


def at_minutes(*timed):
    return [
        Entry(position, START + timedelta(minutes=minute), record)
        for position, (minute, record) in enumerate(timed, start=1)
    ]


def each_minute(*records):
    return at_minutes(*enumerate(records))


def watched(version):
    other = pod("web-0", "w").object
    return Observed(replace(other, metadata=replace(other.metadata, resource_version=str(version))))


def stray(*owners):
    found = pod("odd-0", "o").object
    references = tuple(OwnerReference("StatefulSet", owner, "s", controller=True) for owner in owners)
    return Observed(replace(found, metadata=replace(found.metadata, owner_references=references)), "read")


def sharing(claim_name):
    found = pod().object
    [volume] = found.spec.volumes
    source = replace(volume.persistent_volume_claim, claim_name=claim_name)
    volumes = (replace(volume, persistent_volume_claim=source),)
    return Observed(replace(found, spec=replace(found.spec, volumes=volumes)), "read")


def pending(target, source):
    return longest_periods(partial(source.entries_mentioning, only_pods=True), target.name, target.matches)


def same_chart(path, name, until=None):
    view = View(name, until=until)
    with open_source(path) as source:
        _, chart = load_chart(source, view)
        assert chart == load_chart(source, view, whole=True)[1]
    return chart


@pytest.mark.parametrize("stored", ["in the table"], indirect=True)
def test_other_pods_events_and_ticks_are_not_read(stored):
    others = [pod("web-0", "w"), event("e", "Pod", "web-0", "Hello"), gone("Pod", "web-0"), Tick()]
    path = stored(each_minute(RUN, *others, pod(), claim(), *others))
    with open_source(path) as source:
        assert [entry.position for entry in source.entries_mentioning(["db"])] == [1, 6, 7, 11]


@pytest.mark.parametrize("name", ["db", "db-0", "pod/db-0", "shop/db", "shop/db-0"])
def test_a_gap_begins_at_the_last_word_about_any_pod(stored, name):
    broken = watched(1), pod("web-1", "x"), Tick(), Interrupted("Pod", "silent"), watched(2), Alive("Pod", "")
    restarted = watched(3), Tick(), RUN, pod(ready=False), Listed("Pod", "")
    chart = same_chart(stored(each_minute(RUN, pod(), Listed("Pod", ""), *broken, *restarted)), name)
    assert [(gap.start - START).seconds // 60 for gap in chart.gaps] == [3, 10]


def test_a_claim_that_is_not_named_after_its_member_keeps_its_events(stored):
    records = RUN, event("e", CLAIM, "common", "No room"), sharing("common"), Tick()
    [member] = same_chart(stored(each_minute(*records)), "db").members
    assert [mark.message for mark in member.marks] == ["No room"]


def test_a_pod_that_is_not_named_after_its_owner_is_followed_to_its_end(stored):
    path = stored(each_minute(RUN, stray("db"), Tick(), gone("Pod", "odd-0"), Tick()))
    [member] = same_chart(path, "db").members
    assert "missing" in [span.state for span in member.spans]
    with open_source(path) as source:
        [period] = pending(Target(kind="StatefulSet", name="db"), source)
    assert period.end - period.start == timedelta(minutes=2)


def test_until_stops_at_the_first_later_record_though_the_clock_goes_back(stored):
    timed = (0, RUN), (1, pod()), (9, Tick()), (2, ClockStepped(-420)), (3, pod(ready=False)), (8, Tick())
    [member] = same_chart(stored(at_minutes(*timed)), "db", until="+5m").members
    assert "down" not in [span.state for span in member.spans]


def test_a_log_may_begin_with_a_checkpoint_and_have_wide_gaps(stored):
    state = State()
    for entry in each_minute(RUN, pod(), pod("web-0", "w")):
        state.apply(entry)
    later = each_minute(state.checkpoint(), pod(ready=False), state.checkpoint(), pod(), Tick())
    path = stored([replace(entry, position=entry.position * 10**12) for entry in later])
    [member] = same_chart(path, "db").members
    assert [span.state for span in member.spans if span.track == "health"] == ["ready", "down", "ready"]


def test_a_log_that_lost_its_records_meanwhile_is_refused(stored):
    entries = each_minute(RUN, pod(), Tick())
    with open_source(path := stored(entries)) as source:
        path.unlink()
        stored(entries[1:])
        with pytest.raises(Pruned):
            list(source.entries_mentioning(["db"]))


@pytest.mark.parametrize("seed", range(4))
def test_simulated_faults_give_the_same_charts_and_pending_periods(stored, tmp_path, seed):
    entries = list(run(plan_for(seed)).logs[-1].entries())
    path = stored(entries)
    write_recording(tmp_path / "whole.jsonl", entries)
    with open_source(path) as log, open_source(tmp_path / "whole.jsonl") as whole:
        for member in load_chart(log, View())[1].members[:2]:
            same_chart(path, member.workload)
            same_chart(path, member.name)
            target = Target(name=member.name)
            assert pending(target, log) == pending(target, whole)
