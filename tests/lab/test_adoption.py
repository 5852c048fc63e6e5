"""Taking over from the Go operator."""

from contextlib import ExitStack, closing

import pytest

from fleetlog.eventlog.records.actions import Announce, WriteStatus
from tests.lab import extras, faults, go_operator, incidents, logged, previews
from tests.lab.changes import wait_for_reason
from tests.lab.checks import (
    assert_only_replaced,
    has_handoff_marks,
    only_warning,
    pod_and_claim,
    stop_and_replay,
)
from tests.lab.conftest import TIME_SCALE
from tests.lab.controller import Controller, install_crds
from tests.lab.examples import add_west_nodes, example
from tests.lab.fleet import FLEET, MEMBERS, claim_of
from tests.lab.objects import condition, is_ready, name, uid
from tests.lab.scene import Scene
from tests.lab.statuses import Statuses

RENDERED = ("StatefulSet", "Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy")


@pytest.fixture
def take_over(lab, tmp_path):
    """Starts the controller, once the test has laid out what the Go operator left."""
    install_crds(lab)
    with ExitStack() as stack:

        def start():
            controller = stack.enter_context(Controller(lab, tmp_path / "fleetlog.db", TIME_SCALE))
            statuses = stack.enter_context(closing(Statuses(lab, tmp_path / "statuses")))
            return Scene(lab, controller, statuses, print)

        yield start


def snapshot(api):
    """What a needless write, or a restart, would change."""
    objects = [obj for kind in (*RENDERED, "Pod", "PersistentVolumeClaim") for obj in api.items(kind)]
    return {obj["metadata"]["uid"]: (obj["metadata"].get("generation"), obj["spec"]) for obj in objects}


def only_reports(scene, fleet):
    return all(isinstance(action, WriteStatus | Announce) for action in logged.writes(scene, fleet))


def test_all_three_layouts_are_adopted_under_the_go_operators_crd(lab, take_over):
    go_operator.install_crd(lab)
    add_west_nodes(lab.api)
    fleets = [
        go_operator.provision(lab, example(stem)) for stem in ("persistent", "bucket", "bucket-ordered")
    ]
    before = snapshot(lab.api)

    scene = take_over()

    for fleet in map(name, fleets):
        wait_for_reason(scene, "Provisioned", fleet)
        assert only_reports(scene, fleet)
    assert snapshot(lab.api) == before
    assert condition(scene.fleet.get(), "ApplicationConverged")["reason"] == "Converged"

    # That CRD drops status.replacement. The message still gives the deadline, and healing goes ahead.
    member, uids = MEMBERS[2], scene.fleet.uids()
    faults.let_disk_age(scene, member)
    faults.delete_pod(scene, member)
    faults.make_unready(scene, member)
    scene.wait_for(
        lambda: "unless it returns" in condition(scene.fleet.get(), "Ready")["message"], "a deadline"
    )
    assert "replacement" not in scene.fleet.get()["status"]
    scene.wait_for(lambda: claim_of(member) in scene.fleet.replaced_since(uids), "the replacement")
    wait_for_reason(scene, "Provisioned")
    only_warning(scene, "MemberReplaced")
    assert stop_and_replay(scene) == pod_and_claim(member)


def test_half_done_handoffs_are_finished_only_if_committed(lab, take_over):
    """B12."""
    fleet = go_operator.provision(lab, example("persistent"))
    marked, deleted, committed = MEMBERS
    before = {
        name(obj): obj["metadata"]["uid"]
        for kind in ("Pod", "PersistentVolumeClaim")
        for obj in lab.api.items(kind)
    }
    for member in (marked, deleted):
        go_operator.mark_for_replacement(lab.api, fleet, member, committed=False)
    lab.api.delete("Pod", deleted)

    scene = take_over()

    incidents.wait_until_healed(scene, before, deleted)
    scene.wait_for(lambda: not any(map(has_handoff_marks, lab.api.items("Pod"))), "the marks to go")
    assert_only_replaced(scene, before, [deleted])
    assert stop_and_replay(scene) == set()

    before = scene.fleet.uids()
    go_operator.mark_for_replacement(lab.api, fleet, committed, committed=True)
    lab.api.delete("Pod", committed)

    scene.controller.start()

    incidents.wait_until_healed(scene, before, claim_of(committed))
    assert_only_replaced(scene, before, [committed, claim_of(committed)])
    assert stop_and_replay(scene) == {f"PersistentVolumeClaim/{claim_of(committed)}"}


def test_every_extra_is_adopted_as_it_stands_and_another_template_waits_for_a_token(lab, take_over):
    add_west_nodes(lab.api)
    with extras.served(lab):
        arena = name(go_operator.provision(lab, example("extras")))
        go_operator.provision(lab, example("persistent"), extra_env=({"name": "CELLD_NEW", "value": "1"},))
        before = snapshot(lab.api)

        scene = take_over()

        assert "its Istio proxy" in wait_for_reason(scene, "Provisioning", arena)["message"]
        held = wait_for_reason(scene, "Provisioned")["message"]
        assert "differs in spec.template.spec.containers[0].env, and is kept" in held
        reported = lab.api.get("CelldFleet", arena)
        assert condition(reported, "RoutingReady")["reason"] == "AwaitingAddress"
        assert not condition(reported, "TemplateHeld")
        assert only_reports(scene, arena)
        assert only_reports(scene, FLEET)
        assert snapshot(lab.api) == before

        lab.api.patch("CelldFleet", FLEET, {"spec": {"maintenance": {"restartToken": "now"}}})

        scene.wait_for(lambda: "CELLD_NEW" not in str(lab.api.get("StatefulSet", FLEET)), "the roll to begin")
        assert stop_and_replay(scene) == set()


def test_a_previews_fleet_is_adopted_run_and_removed(lab, take_over):
    add_west_nodes(lab.api)
    with extras.served(lab, ["CelldPreview"]):
        child = name(previews.provision(lab))
        member, before = lab.api.get("Pod", f"{child}-0"), snapshot(lab.api)

        scene = take_over()

        assert wait_for_reason(scene, "Provisioned", child)["message"] == "All members are updated and ready"
        assert only_reports(scene, child)
        assert snapshot(lab.api) == before

        lab.api.delete("Pod", name(member))
        scene.wait_for(
            lambda: any(is_ready(pod) and uid(pod) != uid(member) for pod in lab.api.items("Pod")),
            "its successor to pass the zone gate",
        )

        # As docs/reference/fleet.md says.
        lab.api.delete("CelldFleet", child)
        scene.wait_for(lambda: not lab.api.items("CelldFleet"), "the fleet to go")
        lab.api.delete("CelldPreview", previews.PREVIEW)
        lab.api.patch("CelldPreview", previews.PREVIEW, {"metadata": {"finalizers": None}})

        assert {target.partition("/")[0] for target in stop_and_replay(scene)} == {*RENDERED} - {"Deployment"}
        assert len(lab.api.items("CelldStorageReservation")) == 2
