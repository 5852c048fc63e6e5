"""The gauges of members that are down, stuck or at risk, and when they are withheld."""

import logging
from datetime import timedelta

import msgspec
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from fleetlog.eventlog.objects import names
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.eventlog.records import Alive, Deleted, Entry, Interrupted, Listed, Observed
from fleetlog.projections.diagnosis.diagnose import Diagnoser
from fleetlog.projections.forecast.forecaster import Forecaster
from fleetlog.projections.lookup import state_of
from fleetlog.reconciler.live.lookout import Lookout
from fleetlog.reconciler.live.member_checks import DownCheck, RiskCheck
from fleetlog.reconciler.live.monitor import Monitor
from tests.support.diagnosis_cases import NOW, disk, node, pod, storage_class
from tests.support.forecast_cases import READY, deployment, statefulset, two_members_in_one_zone
from tests.support.virtual_time import VirtualTime

NODES = [node("a1"), node("b1", "b"), storage_class()]
STRANDED = "shop/web/volume-node-affinity"


class Process:
    """The state, the monitor and the lookout of a controller or a recorder, on a clock of its own."""

    def __init__(self, *objects, kinds=KINDS, elected=False):
        self.time, self.checks = VirtualTime(NOW), [DownCheck(), RiskCheck()]
        self.state, self.monitor = state_of([(NOW, it) for it in objects], (), NOW), Monitor(self.time.clock)
        self.lookout = Lookout(self.checks, self.state, self.monitor, self.time.clock, elected=elected)
        self.hear(*(Listed(kind, "1") for kind in kinds))

    def hear(self, *records):
        for record in records:
            self.state.apply(Entry(self.state.position + 1, self.time.clock.now(), record))
        self.monitor.beat(records)

    def see(self, *objects):
        self.hear(*(Observed(it, "list") for it in objects))

    def after(self, seconds=60):
        """A scrape, as `gauge: {labels: value}`. Only the feeds that are not broken are heard meanwhile."""
        self.time.seconds += seconds
        self.hear(*(Alive(kind, "1") for kind in KINDS if self.state.feeds[kind].current))
        for check in self.checks:
            self.lookout.poll(check)
        families = text_string_to_metric_families(generate_latest(self.monitor.registry).decode())
        order = ("namespace", "workload", "cause", "check")
        return {
            family.name.removeprefix("fleetlog_members").strip("_") or "wanted": {
                "/".join(it.labels[key] for key in order if key in it.labels): it.value
                for it in family.samples
            }
            for family in families
            if family.name.startswith("fleetlog_members") and family.samples
        }


def edited(obj, **parts):
    whole = msgspec.to_builtins(obj)
    return msgspec.convert(whole | {key: whole.get(key, {}) | it for key, it in parts.items()}, type(obj))


def named(objects, name):
    return next(it for it in objects if it.metadata.name == name)


def readiness(ready, seconds, state=None, restarts=0):
    since = (NOW + timedelta(seconds=seconds)).isoformat()
    container = {"name": "app", "state": state or {"running": {}}, "restartCount": restarts}
    conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}]
    return {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}


def crashing(seconds):
    return readiness(False, seconds, {"waiting": {"reason": "CrashLoopBackOff"}}, restarts=5)


def stranded():
    """The disk of web-1 is in a zone that has no node."""
    objects = statefulset("web", ["a1", "c1"])
    since = (NOW - timedelta(seconds=100)).isoformat()
    refused = [{"type": "PodScheduled", "status": "False", "lastTransitionTime": since}]
    member = edited(
        named(objects, "web-1"), spec={"nodeName": ""}, status={"phase": "Pending", "conditions": refused}
    )
    return [*NODES, *objects, member]


def test_a_healthy_workload_has_its_size_and_no_cause():
    assert Process(*NODES, *statefulset("web", ["a1", "b1"]), *deployment("api", ["a1"])).after() == {
        "wanted": {"shop/web": 2},
        "stuck_if_restarted": {"shop/web": 0},
        "known": {"down": 1, "at-risk": 1},
    }


def test_a_stranded_member_is_stuck_since_its_refusal_and_its_start_is_timed_afresh():
    objects = stranded()
    process = Process(*objects)
    found = process.after(900)
    assert (found["down"], found["stuck"]) == ({STRANDED: 1}, {STRANDED: 1})
    assert found["down_seconds"] == {STRANDED: 1000}
    process.see(node("c1", "c"), edited(objects[-1], spec={"nodeName": "c1"}, status=readiness(False, 0)))
    found = process.after()
    assert (found["down_seconds"], found.get("stuck")) == ({"shop/web/unknown": 0}, None)


def test_a_rollout_times_each_member_alone():
    objects = statefulset("web", ["a1", "a1", "b1"])
    process = Process(*NODES, *objects)
    for turn in range(3):
        member = named(objects, f"web-{turn}")
        process.see(edited(member, status=readiness(False, 600 * turn)))
        assert process.after(600)["down_seconds"] == {"shop/web/unknown": 600}
        process.see(edited(member, status=readiness(True, 600 * (turn + 1))))
    assert "down" not in process.after()


def test_a_member_that_waits_its_turn_is_down_but_neither_timed_nor_stuck():
    workload, first, *_ = statefulset("web", ["a1"] * 3, disks=False)
    workload = edited(workload, spec={"podManagementPolicy": "OrderedReady"}, status={"replicas": 1})
    process = Process(*NODES, workload, edited(first, status=crashing(0)))
    process.after()
    found = process.after(3600)
    assert found["down"] == {"shop/web/crash": 1, "shop/web/earlier-pod": 2}
    assert found["down_seconds"] == {"shop/web/crash": 3660, "shop/web/earlier-pod": 0}
    assert "stuck" not in found


def test_a_crash_loop_is_one_outage_though_the_pod_is_ready_between_crashes():
    objects = statefulset("web", ["a1"])
    member = named(objects, "web-0")
    process = Process(*NODES, *objects, edited(member, status=crashing(0)))
    process.after(60)
    process.see(edited(member, status=readiness(True, 110, restarts=6)))
    assert process.after(60)["down_seconds"] == {"shop/web/crash": 60}
    process.see(edited(member, status=crashing(130)))
    assert process.after(60)["down_seconds"] == {"shop/web/crash": 180}
    process.see(edited(member, status=readiness(True, 180, restarts=7)))
    assert "down" not in process.after(120)


@pytest.mark.parametrize(
    "change", [{"spec": {"replicas": 1}}, {"metadata": {"deletionTimestamp": NOW.isoformat()}}]
)
def test_a_member_that_is_no_longer_wanted_is_not_down(change):
    objects = stranded()
    assert "down" not in Process(*objects, edited(named(objects, "web"), **change)).after()


def test_a_mistyped_size_is_not_counted_out():
    workload = edited(statefulset("web", [])[0], spec={"replicas": 2**31 - 1})
    assert Process(workload).after()["wanted"] == {"shop/web": 1000}


def test_an_operators_pods_and_a_fleets_deployment_are_members_and_other_pods_are_not():
    own = pod("web-1", "a1", claims=["data"], owner="Cluster", status=crashing(0))
    _, of_fleet = deployment("cells", ["a1"])
    labels = of_fleet.metadata.labels | {names.FLEET_LABEL: "uid"}
    of_fleet = edited(of_fleet, metadata={"labels": labels}, status=crashing(0))
    others = [pod("bare", "a1", status=crashing(0)), pod("job", "a1", owner="Job", status=crashing(0))]
    found = Process(*NODES, *disk("data", "a"), own, of_fleet, *others).after()
    assert found["down"] == {"shop/web/crash": 1, "shop/cells/crash": 1}


def test_a_warning_of_a_risk_is_given_once_and_ends_with_its_cause(caplog):
    caplog.set_level(logging.INFO)
    process = Process(*two_members_in_one_zone())
    for found in (process.after(), process.after()):
        assert found["stuck_if_restarted"] == {"shop/web": 2}
        assert found["at_risk"] == {"shop/web/volume-node-affinity": 2}
    assert [line.partition(":")[0] for line in caplog.messages] == [
        f"shop/web-{n} could not come back from a restart" for n in (0, 1)
    ]
    empty = node("b1")
    process.hear(Deleted(empty.ref, empty.metadata.uid, "9"))
    found = process.after()
    assert (found["stuck_if_restarted"], found.get("at_risk")) == ({"shop/web": 0}, None)
    assert len(caplog.messages) == 4


@pytest.mark.parametrize(("annotations", "warnings"), [({names.HEAL: "auto"}, 2), ({}, 0)])
def test_a_controller_without_metrics_warns_only_of_what_it_heals(annotations, warnings, caplog):
    process = Process(*two_members_in_one_zone(metadata={"annotations": annotations}))
    process.lookout.poll(RiskCheck(only_healed=True))
    assert len(caplog.messages) == warnings


def test_only_a_leader_reports_and_never_what_it_found_in_an_earlier_term():
    objects = stranded()
    process = Process(*objects, elected=True)
    assert process.after() == {}
    process.monitor.leading = lambda: True
    assert process.after()["down"] == {STRANDED: 1}
    process.monitor.leading = lambda: False
    assert process.after(1) == {}
    process.see(edited(objects[-1], spec={"nodeName": "a1"}, status=READY))
    process.monitor.leading = lambda: True
    assert "down" not in process.after(1)


@pytest.mark.parametrize("kind", ["Pod", "StatefulSet", "Node", "Event"])
def test_nothing_is_reported_before_a_list_or_long_after_a_break(kind):
    unknown = {"known": {"down": 0, "at-risk": 0}}
    process = Process(*stranded(), kinds=KINDS.keys() - {kind})
    assert process.after() == unknown
    process.hear(Listed(kind, "1"))
    before = process.after(1)
    process.hear(Interrupted(kind, "unreachable"))
    assert process.after(60) == before
    assert process.after(60) == unknown
    process.hear(Alive(kind, "2"))
    assert process.after(1)["down"] == {STRANDED: 1}


def test_without_the_right_to_see_nodes_members_are_down_but_their_risk_is_unknown():
    process = Process(*stranded(), kinds=KINDS.keys() - {"Node"})
    process.hear(Interrupted("Node", "forbidden"))
    found = process.after()
    assert (sum(found["down"].values()), found["known"]) == (1, {"down": 1, "at-risk": 0})


def test_a_shard_leaves_out_what_an_earlier_run_saw_of_other_namespaces():
    process = Process(*stranded())
    process.hear(*(Listed(name, "1", "other") for name, kind in KINDS.items() if kind.namespaced))
    assert process.after() == {"known": {"down": 1, "at-risk": 1}}
    assert process.state.cluster.refs("StatefulSet")


def test_a_bug_costs_only_the_cause_or_the_check_that_has_it(monkeypatch, caplog):
    monkeypatch.setattr(Diagnoser, "diagnose", lambda *_: 1 / 0)
    monkeypatch.setattr(Forecaster, "restarts", lambda *_: 1 / 0)
    process = Process(*stranded())
    process.after()
    found = process.after(30)
    assert (found["down_seconds"], found["known"]) == ({"shop/web/unknown": 30}, {"down": 1, "at-risk": 0})
    assert ["ZeroDivisionError" in line for line in caplog.messages] == [True, True]
