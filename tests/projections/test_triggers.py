"""The change that began an outage, and the changes that only came close to it."""

import re

import msgspec
import pytest
from msgspec.structs import replace

from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.objects.decode import decode_object
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.eventlog.objects.pod import ClaimSource, PodVolume
from fleetlog.eventlog.objects.storage import Phase
from fleetlog.eventlog.records import Entry, Interrupted, Listed, Observed, Tick
from fleetlog.projections.lookup import state_after
from fleetlog.projections.state import State
from fleetlog.projections.timeline.fold import Timeline
from fleetlog.projections.timeline.incidents import incidents
from fleetlog.projections.timeline.outages import outages
from tests.support.cli import as_json, fleetlog, report
from tests.support.histories import CLAIM, RUN, by_minute, claim, gone, minute, recorded

OWNER = [{"kind": "StatefulSet", "name": "db", "uid": "db", "controller": True}]
REFUSED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2 nodes"}
_versions = iter(range(1, 10**6))


def watched(kind, name, by=None, metadata=None, **fields):
    """`by` is a field manager, which wrote in the first second of the second minute."""
    managed = [{"manager": "installer", "time": minute(-60)}]
    managed += [{"manager": by, "time": minute(1)}] if by else []
    namespace = "shop" if KINDS[kind].namespaced else ""
    identity = {"name": name, "namespace": namespace, "uid": name, "resourceVersion": str(next(_versions))}
    whole = {"metadata": identity | {"managedFields": managed} | (metadata or {}), **fields}
    return Observed(decode_object(KINDS[kind], msgspec.json.encode(whole)))


def node(name="n1", by=None, labels=None, ready="True", **spec):
    status = {
        "allocatable": {"memory": "4Gi", "pods": "9"},
        "conditions": [{"type": "Ready", "status": ready}],
    }
    labels = {"pool": name} if labels is None else labels
    return watched("Node", name, by, {"labels": labels}, spec=spec, status=status)


def pod_spec(memory="1Gi", image="db:1"):
    container = {"name": "db", "image": image, "resources": {"requests": {"memory": memory}}}
    return {"containers": [container], "nodeSelector": {"pool": "n1"}}


def workload(generation=1, by=None, revision="r1", replicas=1, strategy="RollingUpdate", **template):
    spec = {
        "replicas": replicas,
        "template": {"spec": pod_spec(**template)},
        "updateStrategy": {"type": strategy},
    }
    status = {"updateRevision": revision}
    return watched("StatefulSet", "db", by, {"generation": generation}, spec=spec, status=status)


def member(uid="p1", name="db-0", on="n1", ready=True, going="", **template):
    conditions = [{"type": "Ready", "status": str(ready)}] if on else [REFUSED]
    metadata = {"uid": uid, "ownerReferences": OWNER}
    if going:
        metadata["deletionTimestamp"] = minute(9)
        conditions += [{"type": "DisruptionTarget", "status": "True", "reason": going}] * (going != "deleted")
    status = {"phase": "Running" if on else "Pending", "conditions": conditions}
    return watched("Pod", name, None, metadata, spec=pod_spec(**template) | {"nodeName": on}, status=status)


def with_claim(found):
    volume = PodVolume("data", ClaimSource("data-db-0"))
    return Observed(replace(found.object, spec=replace(found.object.spec, volumes=(volume,))))


def neighbour(name, memory, on="n1"):
    return watched("Pod", name, spec=pod_spec(memory) | {"nodeName": on}, status={"phase": "Running"})


def restart(going="deleted", name="db-0", **successor):
    old = "p1" if name == "db-0" else name
    return [member(old, name, going=going), gone("Pod", name), member(f"{old}-next", name, **successor)]


def history(tmp_path, *minutes, also=()):
    """Each minute is a function, so that versions rise in the order of the records."""
    first = [*RUN, node(), node("n2"), Listed("Node", "1"), workload(), member(), *also]
    return recorded(tmp_path, first, *(records() for records in minutes), [Tick()])


def triggers(file):
    return [it["trigger"] and it["trigger"]["summary"] for it in as_json("timeline", file)["outages"]]


def nearby():
    """None of these keeps db-0 from its node."""
    return [node("n2", "bystander", unschedulable=True), neighbour("cron", "1Mi")]


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda: node(by="kubectl-cordon", unschedulable=True), "kubectl-cordon cordoned node n1"),
        (
            lambda: node(by="ops", taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]),
            "ops tainted node n1 with gpu=yes:NoSchedule",
        ),
        (lambda: node(by="ops", labels={"pool": "b"}), "ops changed the label pool of node n1 from n1 to b"),
        (lambda: node(labels={}), "someone changed the label pool of node n1 from n1 to nothing"),
        (lambda: gone("Node", "n1", ""), "node n1 was removed from the cluster"),
        (lambda: neighbour("hog", "3500Mi"), "Pod shop/hog took the room on node n1"),
    ],
)
def test_the_change_after_which_it_fitted_nowhere_is_named_and_not_a_later_one(tmp_path, change, told):
    assert triggers(history(tmp_path, lambda: [change()], lambda: [*nearby(), *restart(on="")])) == [told]


def test_an_edit_is_told_alike_by_why_timeline_and_the_report(tmp_path):
    file = history(
        tmp_path,
        lambda: [workload(2, "argocd-controller", "r2", memory="512Gi")],
        lambda: [*nearby(), *restart(on="", memory="512Gi")],
    )
    told = "At 10:01:00 argocd-controller changed the memory request of StatefulSet db from 1Gi to 512Gi."
    outputs = [fleetlog("why", "db-0", "-f", file).stdout, fleetlog("timeline", file).stdout]
    for text in (*outputs, report(file, tmp_path / "a.md"), report(file, tmp_path / "a.html")):
        assert told in " ".join(text.split())
    [incident] = as_json("timeline", file)["incidents"]
    assert (incident["kind"], incident["end"], len(incident["outages"])) == ("rollout", None, 1)


def test_a_change_that_was_taken_back_is_not_blamed(tmp_path):
    def cordon_and_back():
        return [node(by="ops", unschedulable=True), node()]

    file = history(tmp_path, cordon_and_back, lambda: [neighbour("hog", "3500Mi"), *restart(on="")])
    assert triggers(file) == ["Pod shop/hog took the room on node n1"]


def test_an_edit_that_the_log_does_not_hold_shows_only_as_a_change(tmp_path):
    file = history(tmp_path, lambda: [workload(2, "helm"), workload(2, "helm", "r2"), *restart()])
    assert triggers(file) == [
        "helm changed the Pod template of StatefulSet db, in a field that the log does not show"
    ]


def test_a_fleets_env_shows_only_as_changed(tmp_path):
    def fleet(generation, value, by=None):
        spec = {"replicas": 1, "env": [{"name": "TOKEN", "value": value}]}
        return watched("CelldFleet", "db", by, {"generation": generation}, spec=spec)

    def edit():
        return [fleet(2, "marker-2", "flux"), workload(2, "fleetlog", "r2"), *restart()]

    file = history(tmp_path, edit, also=[fleet(1, "marker-1")])
    assert triggers(file) == ["flux changed the env of fleet db"]


@pytest.mark.parametrize(
    ("edit", "going", "told"),
    [
        ({"strategy": "OnDelete"}, "deleted", "someone deleted Pod db-0"),
        ({}, "EvictionByEvictionAPI", "db-0 was evicted through the Eviction API"),
        ({}, "PreemptionByScheduler", "db-0 was preempted for a Pod of higher priority"),
        ({}, "deleted", "helm changed the image of StatefulSet db from db:1 to db:2"),
    ],
)
def test_an_edit_is_blamed_only_for_a_pod_that_its_rollout_deleted(tmp_path, edit, going, told):
    file = history(tmp_path, lambda: [workload(2, "helm", "r2", image="db:2", **edit), *restart(going)])
    assert triggers(file) == [told]


def test_a_pod_that_is_deleted_out_of_its_turn_is_not_part_of_the_rollout(tmp_path):
    def edit():
        return [workload(2, "helm", "r2", replicas=2, image="db:2"), *restart()]

    assert triggers(history(tmp_path, edit, also=[member("db-1", "db-1")])) == ["someone deleted Pod db-0"]


def test_a_drain_is_one_incident_for_all_that_it_evicts(tmp_path):
    def drain():
        evictions = (restart("EvictionByEvictionAPI", name, on="n2") for name in ("db-0", "db-1"))
        return [node(by="kubectl", unschedulable=True), *(it for records in evictions for it in records)]

    file = history(tmp_path, lambda: [member("db-1", "db-1"), workload(replicas=2)], drain)
    [incident] = as_json("timeline", file)["incidents"]
    assert [it["summary"] for it in incident["triggers"]] == ["kubectl cordoned node n1"]
    assert [it["member"] for it in incident["outages"]] == ["db-0", "db-1"]


@pytest.mark.parametrize(("lost", "told"), [("n1", "node n1 stopped being Ready"), ("n2", None)])
def test_only_its_own_node_is_blamed_even_if_that_is_logged_second(tmp_path, lost, told):
    file = history(tmp_path, lambda: [member(ready=False), node(lost, ready="Unknown")])
    assert triggers(file) == [told]
    assert ("Unknown." in fleetlog("timeline", file).stdout) == (told is None)


@pytest.mark.parametrize(
    ("used", "told"),
    [
        ("2Gi", "ops changed the requests.memory limit of ResourceQuota team from 8Gi to 2Gi"),
        ("5Gi", "someone deleted Pod db-0"),
    ],
)
def test_a_lowered_quota_is_blamed_unless_others_have_used_more_since(tmp_path, used, told):
    def quota(hard, by=None):
        status = {"hard": {"requests.memory": hard}, "used": {"requests.memory": "3Gi"}}
        return watched("ResourceQuota", "team", by, status=status)

    def refused():
        amounts = (
            f"requested: requests.memory=1Gi, used: requests.memory={used}, limited: requests.memory=2Gi"
        )
        message = f'pods "db-0" is forbidden: exceeded quota: team, {amounts}'
        about = {"kind": "StatefulSet", "namespace": "shop", "name": "db"}
        return [
            *restart()[:2],
            watched(
                "Event", "e", involvedObject=about, type="Warning", reason="FailedCreate", message=message
            ),
        ]

    file = history(tmp_path, lambda: [quota("8Gi", "ops"), quota("2Gi", "ops")], refused, also=[quota("8Gi")])
    assert triggers(file) == [told]


def test_a_new_member_that_has_no_room_is_told_as_scaling(tmp_path):
    def grow():
        return [workload(2, "hpa", replicas=2), member("p2", "db-1", on="", memory="3500Mi")]

    [incident] = as_json("timeline", history(tmp_path, grow))["incidents"]
    assert incident["kind"] == "scaling"
    assert [it["trigger"]["summary"] for it in incident["outages"]] == [
        "hpa scaled StatefulSet db from 1 to 2 members"
    ]


def test_a_pod_that_went_while_nothing_watched_has_no_trigger(tmp_path):
    assert triggers(history(tmp_path, list, lambda: [RUN[0], *restart(ready=False)[1:], *RUN[1:]])) == [None]


def logged(tmp_path, *minutes):
    """A log with a checkpoint every 25 minutes, after ten hours in which nothing happens."""
    entries = []
    start = [*RUN, node(), node("n2"), Listed("Node", "1"), workload(), member()]
    for index, records in enumerate([lambda: start, *quiet(600), *minutes, list]):
        for record in (*records(), Tick()):
            entries.append(Entry(len(entries) + 1, minute(index), record))
        if index % 25 == 24:
            entries.append(Entry(len(entries) + 1, minute(index), state_after(entries).checkpoint()))
    with LogWriter(tmp_path / "log.db") as log:
        log.append(entries)
    return tmp_path / "log.db"


def quiet(minutes):
    return [list] * minutes


def why_it_began(file):
    [trigger] = as_json("why", "db-0", "-f", file)["triggers"].values()
    return trigger and trigger["summary"]


@pytest.mark.parametrize("minutes", [0, 30, 110])
@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda: node(by="ops", unschedulable=True), "ops cordoned node n1"),
        (lambda: neighbour("hog", "3500Mi"), "Pod shop/hog took the room on node n1"),
    ],
)
def test_an_obstacle_is_found_behind_checkpoints_with_few_stretches_folded(
    tmp_path, monkeypatch, change, told, minutes
):
    file = logged(tmp_path, lambda: [change()], *quiet(minutes), lambda: [*nearby(), *restart(on="")])
    folded, apply = [], State.apply
    monkeypatch.setattr(State, "apply", lambda state, entry: (folded.append(entry), apply(state, entry)))
    assert why_it_began(file) == told
    assert sum(isinstance(it.record, Tick) for it in folded) <= 4 * 25
    with open_source(file) as source:
        timeline = Timeline(source.entries())
        folded.clear()
        [incident] = incidents(timeline.chart(*source.span()), timeline, source, is_dump=False)
    assert [it.summary for it in incident.triggers] == [told]
    assert sum(isinstance(it.record, Tick) for it in folded) <= 2 * 25


@pytest.mark.parametrize(("minutes", "told"), [(40, "helm changed the image"), (120, None)])
def test_why_blames_nobody_for_a_rollout_whose_edit_is_beyond_what_it_reads(tmp_path, minutes, told):
    def replaced():
        old = member(going="deleted").object
        labelled = replace(old.metadata, labels={"controller-revision-hash": "r1"})
        return [Observed(replace(old, metadata=labelled)), gone("Pod", "db-0"), member("p2", ready=False)]

    file = logged(
        tmp_path, lambda: [workload(2, "helm", "r2", image="db:2")], *quiet(minutes), replaced, list
    )
    found = why_it_began(file)
    assert (found and found[:22]) == told


def test_a_pod_that_only_took_the_place_of_another_is_not_blamed(tmp_path):
    def churn():
        return [neighbour("web-b", "1500Mi"), gone("Pod", "web-a"), *restart(on="", memory="3Gi")]

    assert triggers(
        history(tmp_path, churn, also=[Observed(neighbour("web-a", "1500Mi").object, "list")])
    ) == ["someone deleted Pod db-0"]


def test_the_story_tells_who_deleted_the_pod_and_what_became_of_the_trigger(tmp_path):
    taint = [{"key": "gpu", "effect": "NoSchedule"}]
    file = history(
        tmp_path,
        lambda: [node(by="ops", taints=taint)],
        lambda: restart(on=""),
        lambda: [node(), member("p1-next")],
    )
    assert re.findall(r"At 10:0.*", report(file, tmp_path / "a.md")) == [
        "At 10:01:00 ops tainted node n1 with gpu:NoSchedule.",
        "At 10:02:00 someone deleted Pod db-0.",
        "At 10:03:00 the taint gpu:NoSchedule was taken off node n1.",
        "At 10:03:00 db-0 was Ready.",
    ]


def test_a_node_that_is_back_at_once_is_still_named(tmp_path):
    file = history(tmp_path, lambda: [gone("Node", "n1", ""), *restart(), node()])
    assert triggers(file) == ["node n1 was removed from the cluster"]


def test_a_pod_whose_claim_was_already_going_when_the_log_began_has_no_trigger(tmp_path):
    going = claim().object
    going = replace(going, metadata=replace(going.metadata, deletion_timestamp=minute(0)))
    file = recorded(tmp_path, [*RUN, Observed(going, "read"), with_claim(member())], restart(), [Tick()])
    assert triggers(file) == [None]


@pytest.mark.parametrize(
    ("second", "minutes", "told"),
    [
        ({"revision": "r1"}, 1, "someone deleted Pod db-0"),
        ({"revision": "r1"}, 0, "helm changed the image of StatefulSet db from db:1 to db:2"),
        (
            {"revision": "r3", "image": "db:3"},
            0,
            "flux changed the image of StatefulSet db from db:2 to db:3",
        ),
    ],
)
def test_of_two_edits_the_later_is_named_unless_it_took_the_first_back(tmp_path, second, minutes, told):
    def edits():
        return [workload(2, "helm", "r2", image="db:2"), workload(3, "flux", **second)]

    steps = (edits, restart) if minutes else (lambda: [*edits(), *restart()],)
    assert triggers(history(tmp_path, *steps)) == [told]


def test_a_pod_that_runs_on_without_its_statefulset_has_no_outage(tmp_path):
    def orphan():
        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        return [watched("Pod", "db-0", None, {"uid": "p1"}, spec={"nodeName": "n1"}, status=status)]

    assert triggers(history(tmp_path, orphan, lambda: [member()])) == []


def test_a_change_made_while_nodes_went_unwatched_is_dated_by_when_it_was_found(tmp_path):
    def relist():
        return [Observed(node(by="ops", unschedulable=True).object, "list"), Listed("Node", "2")]

    file = history(tmp_path, lambda: [Interrupted("Node", "forbidden"), *restart(on="")], list, relist)
    assert "By 10:03:00 someone cordoned node n1." in fleetlog("timeline", file).stdout


def test_a_disk_that_was_replaced_while_nothing_watched_is_not_taken_for_the_cause(tmp_path):
    def healed():
        return [RUN[0], gone("Pod", "db-0"), gone(CLAIM, "data-db-0"), member("p2", ready=False), *RUN[1:]]

    assert triggers(history(tmp_path, lambda: [claim(), with_claim(member())], healed)) == [None]


def test_a_lost_claim_is_named_where_volumes_are_not_in_view(tmp_path):
    lost = Observed(replace(claim().object, status=Phase("Lost")), "read")
    file = history(
        tmp_path, lambda: [claim(), with_claim(member())], lambda: [lost], lambda: [member(ready=False)]
    )
    assert triggers(file) == ["claim data-db-0 lost its volume"]


def test_a_cordon_that_is_logged_just_after_the_refusal_is_found_but_hides_no_earlier_cause(tmp_path):
    def refused():
        return [*restart(on=""), node(by="ops", unschedulable=True)]

    assert triggers(history(tmp_path, refused)) == ["ops cordoned node n1"]
    (tmp_path / "made.jsonl").unlink()
    file = history(tmp_path, lambda: [neighbour("hog", "3500Mi")], refused)
    assert triggers(file) == ["Pod shop/hog took the room on node n1"]


def test_a_list_that_goes_back_in_time_blames_nothing(tmp_path):
    old, lost = Observed(member("p0", ready=False).object, "list"), gone("Node", "n1", "")
    assert triggers(history(tmp_path, lambda: [RUN[0], old, lost, *RUN[1:]])) == [None]


def test_a_statefulset_that_was_deleted_without_its_pods_is_not_blamed(tmp_path):
    def orphan():
        metadata = {"deletionTimestamp": minute(1), "finalizers": ["orphan"]}
        return [watched("StatefulSet", "db", None, metadata, status={"updateRevision": "r1"}), *restart()]

    assert triggers(history(tmp_path, orphan)) == ["someone deleted Pod db-0"]


def test_a_fleets_edit_is_named_even_if_it_is_logged_after_its_statefulsets(tmp_path):
    def fleet(generation, image, by=None):
        return watched("CelldFleet", "db", by, {"generation": generation}, spec={"runtimeImage": image})

    def edit():
        return [workload(2, "fleetlog", "r2", image="db:2"), fleet(2, "db:2", "flux"), *restart()]

    file = history(tmp_path, edit, also=[fleet(1, "db:1")])
    assert triggers(file) == ["flux changed the image of fleet db from db:1 to db:2"]


@pytest.mark.parametrize(
    ("key", "told"),
    [
        ("karpenter.sh/disrupted", "ops tainted node n1 with karpenter.sh/disrupted:NoSchedule"),
        ("gpu", "db-0 was evicted through the Eviction API"),
    ],
)
def test_an_eviction_is_put_down_only_to_the_taint_of_an_autoscalers_drain(tmp_path, key, told):
    def drain():
        taint = node(by="ops", taints=[{"key": key, "effect": "NoSchedule"}])
        return [taint, *restart("EvictionByEvictionAPI", on="n2")]

    assert triggers(history(tmp_path, drain)) == [told]


def test_a_later_change_is_not_blamed_for_being_logged_in_the_same_catching_up(tmp_path):
    def catch_up():
        return [Interrupted("Pod", "unreachable"), member(ready=False), node(ready="Unknown")]

    assert triggers(history(tmp_path, catch_up)) == [None]


def test_an_old_outage_that_a_stale_list_shows_again_is_not_a_new_one(tmp_path):
    old = Observed(member(ready=False).object, "list")
    assert triggers(history(tmp_path, lambda: [RUN[0], old, *RUN[1:]], lambda: [member()])) == []


def test_an_edit_is_not_taken_to_be_over_because_the_watch_of_pods_lagged(tmp_path):
    start = [*RUN, node(), workload(), member()]
    edit, deletion, rollback = workload(2, "helm", "r2", image="db:2"), restart(), workload(3, "flux")
    file = recorded(tmp_path, start, [edit], [rollback], deletion, [Tick()])
    assert triggers(file) == ["helm changed the image of StatefulSet db from db:1 to db:2"]


def test_a_member_that_has_no_pod_at_the_opening_checkpoint_is_down():
    spec = {"replicas": 1, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    records = [*RUN, watched("StatefulSet", "db", spec=spec), claim(), claim("scaled-in", "data-db-1")]
    opening = Entry(99, minute(5), state_after(by_minute(records)).checkpoint())
    [outage] = outages(Timeline([opening]).chart(minute(5), minute(6)))
    assert (outage.member, outage.position, outage.end) == ("db-0", 99, None)


def test_a_first_start_that_is_refused_for_a_moment_is_no_outage(tmp_path):
    assert triggers(recorded(tmp_path, [*RUN, workload()], [member(on=""), member()], [Tick()])) == []


@pytest.mark.parametrize(
    ("source", "told"), [("watch", "db-0 began to fail its readiness probe"), ("list", None)]
)
def test_a_container_that_restarted_unseen_is_not_said_to_have_failed_its_probe(tmp_path, source, told):
    def unready():
        container = {"name": "db", "state": {"running": {}}, "lastState": {"terminated": {"exitCode": 137}}}
        ready = {"type": "Ready", "status": "False", "reason": "ContainersNotReady"}
        status = {"phase": "Running", "conditions": [ready], "containerStatuses": [container]}
        pod = watched("Pod", "db-0", None, {"uid": "p1", "ownerReferences": OWNER}, status=status)
        return [Observed(pod.object, source)]

    assert triggers(history(tmp_path, unready)) == [told]
