"""Scaling, rollouts and the two Bucket layouts."""

from fleetlog.eventlog.records import Alive
from tests.lab import changes, logged
from tests.lab.changes import NEW_IMAGE, wait_for_reason
from tests.lab.checks import pod_and_claim, stop_and_replay
from tests.lab.examples import WEST_ZONES, add_west_nodes, create_fleet, example, labelled
from tests.lab.fleet import FLEET, MEMBERS, claim_of
from tests.lab.objects import created, is_deleting, is_ready, name


def images(pods):
    return [pod["spec"]["containers"][0]["image"] for pod in pods if not is_deleting(pod)]


def claims(scene):
    return {claim: uid for claim, uid in scene.fleet.uids().items() if claim.startswith("data-")}


def test_a_fleet_goes_3_5_3_6_and_gets_its_kept_disks_back(scene):
    """C2 and C3."""
    original = scene.fleet.uids()
    scene.api.patch("CelldFleet", FLEET, {"spec": {"replicas": 5}})
    wait_for_reason(scene, "Provisioned")
    five = claims(scene)
    assert len(five) == 5

    changes.scale(scene, 3)
    assert [name(pod) for pod in scene.api.items("Pod")] == MEMBERS
    assert claims(scene) == five

    changes.scale(scene, 6)
    assert [is_ready(pod) for pod in scene.api.items("Pod")] == [True] * 6
    assert scene.fleet.replaced_since(original | five) == set()
    assert scene.lab.kubectl("get", "cf", FLEET, "--no-headers").stdout.split()[1:4] == [
        "6",
        "6",
        "Provisioned",
    ]
    assert stop_and_replay(scene) == set()
    assert logged.replica_steps(scene) == [5, 4, 3, 5, 6]


def test_a_foreign_claim_blocks_growth_but_not_a_rollout(scene):
    """C1 and C6."""
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    foreign = claim_of(f"{FLEET}-4")
    made = scene.api.create({"kind": "PersistentVolumeClaim", "metadata": {"name": foreign}, "spec": spec})
    before = scene.fleet.uids()

    scene.api.patch("CelldFleet", FLEET, {"spec": {"replicas": 5, "runtimeImage": NEW_IMAGE}})

    blocked = wait_for_reason(scene, "StorageIdentityConflict")
    assert blocked["status"] == "True"
    assert foreign in blocked["message"]
    scene.wait_for(lambda: images(filter(is_ready, scene.api.items("Pod"))) == [NEW_IMAGE] * 3, "the rollout")
    assert scene.fleet.replaced_since(before) == set(MEMBERS)
    assert logged.replica_steps(scene) == []
    assert scene.api.get("PersistentVolumeClaim", foreign) == made

    scene.api.delete("PersistentVolumeClaim", foreign)
    wait_for_reason(scene, "Provisioned")
    assert images(scene.api.items("Pod")) == [NEW_IMAGE] * 5
    assert stop_and_replay(scene) == set()


def test_a_member_that_cannot_return_holds_a_rollout_only_until_its_replacement(scene):
    """C4."""
    *others, stranded = MEMBERS

    changes.rollout_held(scene)

    assert images(scene.api.items("Pod")) == [NEW_IMAGE] * 3
    fresh_disk = created(scene.fleet.claim(stranded))
    assert all(created(scene.fleet.pod(member)) >= fresh_disk for member in others)
    assert stop_and_replay(scene) == pod_and_claim(stranded)


def test_bucket_fleets_live_beside_a_broken_fleet_and_an_idle_one(scene):
    api = scene.api
    idle, decided, position = scene.fleet.get(), logged.decisions(scene), logged.entries(scene)[-1].position
    add_west_nodes(api)
    broken = example("bucket")
    broken["metadata"]["name"] = "broken"
    broken["spec"]["execution"] = {"memoryRequest": "2Gi"}

    _, chat, lobby = (create_fleet(api, f) for f in (broken, example("bucket"), example("bucket-ordered")))

    assert "spec.execution.memoryLimit" in wait_for_reason(scene, "InvalidConfiguration", "broken")["message"]
    for fleet in (chat, lobby):
        wait_for_reason(scene, "Provisioned", name(fleet))
        changes.roll(scene, name(fleet))
        assert images(labelled(api, "Pod", fleet)) == [NEW_IMAGE] * fleet["spec"]["replicas"]
    zones = [WEST_ZONES[pod["spec"]["nodeName"]] for pod in labelled(api, "Pod", lobby)]
    assert zones == ["us-west-2a", "us-west-2b", "us-west-2a", "us-west-2b"]

    for fleet, counts, steps in (("chat", (4, 2), [4, 3, 2]), ("lobby", (2,), [3, 2])):
        for replicas in counts:
            api.patch("CelldFleet", fleet, {"spec": {"replicas": replicas}})
            wait_for_reason(scene, "Provisioned", fleet)
        assert logged.replica_steps(scene, fleet) == steps

    scene.wait_for(
        lambda: any(isinstance(e.record, Alive) and e.position > position for e in logged.entries(scene)),
        "a feed to report that it is current",
    )
    assert stop_and_replay(scene) == set()
    assert logged.decisions(scene) == decided
    assert scene.fleet.get() == idle
