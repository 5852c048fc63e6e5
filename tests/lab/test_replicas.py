"""Several controllers on one cluster: a leader and its follower, and shards."""

import json
import signal
import threading
from contextlib import contextmanager
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fleetlog.eventlog.objects.kinds import KINDS
from tests.lab import faults, incidents, logged
from tests.lab.api import NAMESPACE, path
from tests.lab.checks import assert_only_replaced, pod_and_claim, stop_and_replay
from tests.lab.controller import Controller, get_page
from tests.lab.credentials import HOST
from tests.lab.fleet import FLEET, claim_of
from tests.lab.incidents import VICTIM
from tests.lab.prometheus import promtool
from tests.lab.proxy import start_proxy
from tests.lab.scene import restart, wait_until_said


@pytest.fixture
def proxy(scene, tmp_path):
    """As the admin, so that no missing right can hide a request that should not be made."""
    with start_proxy(scene.lab.kubeconfig, tmp_path) as started:
        yield started


@contextmanager
def second_controller(scene, *flags):
    """Yields it, and a function that gets one of its pages."""
    controller = Controller(
        scene.lab, scene.controller.log.with_name("second.db"), scene.controller.time_scale
    )
    address = f"{HOST}:{scene.lab.plane.reserve_port()}"
    controller.flags = [f"--health-probe-bind-address={address}", f"--metrics-bind-address={address}", *flags]
    with controller:
        yield controller, partial(get_page, address)


def metrics(get):
    families = text_string_to_metric_families(get("/metrics").data.decode())
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


def test_a_leader_frozen_past_its_lease_writes_nothing_and_the_follower_finishes(scene, proxy):
    leader, frozen, before = scene.controller, threading.Event(), scene.fleet.uids()
    volume = scene.api.get("PersistentVolume", scene.fleet.claim(VICTIM)["spec"]["volumeName"])
    zone = scene.fleet.zone(VICTIM)
    restart(scene, f"--kubeconfig={proxy.kubeconfig}")

    def freeze_at_the_mark(line):  # The same decision's next action deletes the Pod.
        if line.startswith(f"PATCH {path('Pod', VICTIM)} ") and not frozen.is_set():
            leader.freeze()
            frozen.set()

    with second_controller(scene, "--log-format=json") as (follower, get):
        wait_until_said(scene, follower, "Following:")
        assert (get("/healthz").status, get("/readyz").status) == (200, 200)
        assert metrics(get)["fleetlog_leader",] == 0
        assert not [name for name, *_ in metrics(get) if name.startswith("celld_fleet_")]

        proxy.on_request = freeze_at_the_mark
        faults.lose_volume(scene, VICTIM)
        faults.make_unready(scene, VICTIM)
        scene.wait_for(frozen.is_set, "the leader to mark the Pod")
        incidents.wait_until_healed(scene, before, claim_of(VICTIM))

        proxy.requests.clear()
        leader.process.popen.send_signal(signal.SIGCONT)
        wait_until_said(scene, leader, "Following:")
        stop_and_replay(scene)
        assert [
            line for line in proxy.requests if not line.startswith("GET") and "/leases/" not in line
        ] == []
        assert_only_replaced(scene, before, [VICTIM, claim_of(VICTIM)])

        promtool("check", "metrics", text=get("/metrics").data.decode())
        seen = metrics(get)
        assert seen["fleetlog_leader",] == 1
        assert seen["celld_fleet_desired_replicas", NAMESPACE, FLEET] == 3
        assert seen["fleetlog_actions_total", "delete", "done"] == 2
        assert min(seen["fleetlog_log_size_bytes",], seen["fleetlog_decision_seconds_count",]) > 0
        assert ("fleetlog_feed_age_seconds", "Pod") in seen

        scene.controller = follower
        assert stop_and_replay(scene) == pod_and_claim(VICTIM)
        scene.controller = leader
    lines = map(json.loads, follower.process.output.read_text().splitlines())
    (line,) = (line for line in lines if line.get("intent") == "delete-claim" and "volumes" in line)
    handle = volume["spec"]["csi"]["volumeHandle"]
    assert line["volumes"] == [{"claim": claim_of(VICTIM), "id": handle, "zone": zone}]
    assert (line["rule"], line["facts"]["member"]) == ("H4", VICTIM)


@pytest.mark.parametrize("first", ["whole-cluster", "shard"])
def test_of_a_whole_cluster_controller_and_a_shard_the_first_keeps_the_fleet(scene, proxy, first):
    shard = ["--operator-namespace=default", f"--watch-namespace={NAMESPACE}"]
    if first == "shard":
        restart(scene, f"--kubeconfig={scene.lab.kubeconfig}", *shard)
    flags = [f"--kubeconfig={proxy.kubeconfig}", *([] if first == "shard" else shard)]

    with second_controller(scene, *flags) as (second, get):
        wait_until_said(scene, second, "Standing by:")
        scene.api.delete("Service", FLEET)
        scene.wait_for(lambda: scene.api.get("Service", FLEET), "the first to repair the fleet")
        assert (get("/readyz").status, metrics(get)["fleetlog_leader",]) == (200, 0)
        second.stop()

    assert [line for line in proxy.requests if not line.startswith("GET") and "dryRun" not in line] == []


def test_a_shard_keeps_to_its_namespaces_and_shares_none(scene, proxy):
    """The first shard's log still holds the fleet, from when it watched everything."""
    scope = ("default", "kube-public")
    restart(scene, f"--kubeconfig={proxy.kubeconfig}", *(f"--watch-namespace={name}" for name in scope))
    scene.wait_for(lambda: logged.decisions(scene)[-1].intent == "forget", "the fleet to be let go")
    scene.api.delete("Service", FLEET)

    flags = [f"--kubeconfig={scene.lab.kubeconfig}", "--operator-namespace=kube-system"]
    flags += ["--watch-namespace=default", f"--watch-namespace={NAMESPACE}"]
    with second_controller(scene, *flags) as (second, _):
        wait_until_said(scene, second, "holds the Lease in default")
        assert scene.api.get("Service", FLEET) is None
        stop_and_replay(scene)
        scene.wait_for(lambda: scene.api.get("Service", FLEET), "the second shard to repair the fleet")
        second.stop()

    paths = {line.split()[1].partition("?")[0] for line in proxy.requests if "/leases" not in line}
    assert paths == {kind.path(namespace) for kind in KINDS.values() for namespace in scope}
