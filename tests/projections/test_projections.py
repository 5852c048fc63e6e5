"""Orders of events that a scenario's well-behaved API server never produces."""

from datetime import UTC, datetime, timedelta

import pytest

from fleetlog.eventlog.capture.sightings import Listing, Lookup
from fleetlog.eventlog.objects import CelldFleet, Pod, Ref, names
from fleetlog.eventlog.objects.meta import Metadata, OwnerReference
from fleetlog.eventlog.records import Alive, Deleted, Entry, Interrupted, Observed
from fleetlog.projections.members.health import health_of
from fleetlog.projections.news import news
from fleetlog.projections.state import State
from fleetlog.projections.times import parse_rfc3339

NOW = datetime(2026, 1, 1, 10, tzinfo=UTC)
REF = Ref("Pod", "shop", "web-0")


def pod(version, uid="first", name="web-0", labels=None):
    labels = {names.FLEET_LABEL: "fleet"} if labels is None else labels
    return Pod(Metadata(name, "shop", uid, str(version), labels=labels))


def see(state, *sightings, at=NOW):
    """Fold the sightings as the controller does, and give the records that they became."""
    records = []
    for sighting in sightings:
        for record in news(sighting, state):
            state.apply(Entry(state.position + 1, at, record))
            records.append(record)
    return records


def held(state):
    return state.cluster.get(Pod, "shop", "web-0")


@pytest.fixture
def state():
    state = State()
    see(state, Listing("Pod", (pod(10),), "10", after=0))
    return state


def test_a_late_event_does_not_move_an_object_back(state):
    assert see(state, Observed(pod(9))) == []
    assert held(state) == pod(10)


def test_versions_compare_as_numbers(state):
    see(state, Observed(pod(99)), Observed(pod(100)))
    assert held(state) == pod(100)


def test_a_late_reply_does_not_revive_a_deleted_object(state):
    see(state, Deleted(REF, "first", "12"), Alive("Pod", "20"), Observed(pod(11), source="write"))
    assert held(state) is None


def test_a_late_delete_does_not_remove_the_successor(state):
    see(state, Lookup(REF, pod(15, "second"), "15", state.position), Deleted(REF, "first", "12"))
    assert held(state) == pod(15, "second")


def test_a_list_reveals_what_was_deleted_or_recreated_in_a_gap(state):
    see(state, Observed(pod(11, "other", "web-1")), Interrupted("Pod", "expired"))
    records = see(state, Listing("Pod", (pod(15, "second"),), "20", state.position))
    deletes = {(record.uid, record.inferred) for record in records if isinstance(record, Deleted)}
    assert deletes == {("first", True), ("other", True)}
    assert state.cluster.all(Pod) == [pod(15, "second")]


def test_an_object_that_cannot_be_decoded_is_not_taken_as_deleted(state):
    see(state, Listing("Pod", (), "20", state.position, undecodable=(REF,)))
    assert held(state) == pod(10)


def test_a_list_overrides_newer_versions_after_a_restore(state):
    see(state, Deleted(REF, "first", "12"))
    see(state, Listing("Pod", (pod(3),), "4", state.position), Observed(pod(5)))
    assert held(state) == pod(5)


@pytest.mark.parametrize("found", [pod(10), None])
def test_a_read_that_the_watch_overtook_is_dropped(state, found):
    sent_at = state.position
    see(state, Observed(pod(12)))
    assert see(state, Lookup(REF, found, "11", sent_at)) == []
    assert held(state) == pod(12)


def fleet(version, *finalizers, deleted=NOW):
    metadata = Metadata(
        "ledger", "shop", "fleet", str(version), finalizers=finalizers, deletion_timestamp=deleted
    )
    return CelldFleet(metadata)


@pytest.mark.parametrize(("finalizers", "told"), [((), "missed"), (("orphan",), "orphaning")])
def test_a_list_that_a_read_overtook_still_says_how_a_fleet_was_deleted(state, finalizers, told):
    see(state, Observed(fleet(11, deleted=None)))
    sent_at = state.position
    see(state, Lookup(fleet(13).ref, fleet(13), "13", sent_at))
    see(state, Listing("CelldFleet", (fleet(12, *finalizers),), "12", sent_at), Observed(fleet(13)))
    assert state.deletions.by_uid == {"fleet": told}
    assert state.cluster.all(CelldFleet) == [fleet(13)]


def test_late_versions_of_a_fleet_that_has_gone_leave_nothing_behind(state):
    see(state, Observed(fleet(11)))
    sent_at = state.position
    see(state, Lookup(fleet(11).ref, None, "14", sent_at))
    late = Observed(fleet(12, "orphan")), Listing("CelldFleet", (fleet(13),), "13", sent_at)
    assert not any(isinstance(record, Observed) for record in see(state, *late))
    assert state.deletions.by_uid == {}


def test_a_new_version_alone_is_news_only_where_a_write_may_need_it(state):
    assert see(state, Observed(pod(11))) == [Observed(pod(11))]
    see(state, Observed(pod(12, labels={})))
    assert see(state, Observed(pod(13, labels={}))) == []


def test_a_broken_feed_is_current_again_only_when_it_says_so(state):
    later = NOW + timedelta(minutes=5)
    see(state, Interrupted("Pod", "unreachable"), Observed(pod(11)), Deleted(REF, "first", "12"), at=later)
    assert state.feeds.watched_until(Ref("Pod", "n", "p"), later) == NOW
    see(state, Alive("Pod", "12"), at=later)
    assert state.feeds.watched_until(Ref("Pod", "n", "p"), later) == later


@pytest.mark.parametrize(
    "text", ["", "soon", "2026-01-01", "2026-01-01T10:00:00", "0001-01-01T00:00:00+01:00"]
)
def test_text_that_names_no_instant_is_not_a_time(text):
    assert parse_rfc3339(text) is None


def test_a_time_has_an_offset_and_room_for_a_delay():
    assert parse_rfc3339(" 2026-01-01T11:00:00+01:00\n") == NOW
    assert parse_rfc3339("9999-12-31T23:59:59Z") + timedelta(days=365) > NOW


@pytest.mark.parametrize("grace", [2**63 - 1, -(2**63)])
def test_no_grace_period_of_anyones_pod_can_stop_the_fold(state, grace):
    owner = OwnerReference("StatefulSet", "web", "owner", controller=True)
    leaving = Metadata(
        "web-0",
        "shop",
        "first",
        "99",
        deletion_timestamp=NOW,
        deletion_grace_period_seconds=grace,
        owner_references=(owner,),
    )
    see(state, Observed(Pod(leaving)))
    assert health_of(Pod(leaving), state.clocks.pods["first"]).state == "terminating"


def test_a_pod_is_indexed_and_ordered_by_its_latest_record(state):
    see(state, Observed(pod(11, "second", "web-1")), Observed(pod(12)))
    assert state.cluster.all(Pod) == [pod(11, "second", "web-1"), pod(12)]
    assert state.cluster.labelled(Pod, "shop", "fleet") == [pod(12), pod(11, "second", "web-1")]
    see(state, Observed(pod(13, labels={})))
    assert state.cluster.labelled(Pod, "shop", "fleet") == [pod(11, "second", "web-1")]
