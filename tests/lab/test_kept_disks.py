"""What people do with kubectl, and the real controllers' answer to it, must cost no sound disk."""

import os
import subprocess

from tests.lab import faults
from tests.lab.checks import assert_kept, assert_only_replaced, stop_and_replay
from tests.lab.commands import Terminal
from tests.lab.fleet import FLEET, MEMBERS, claim_of
from tests.lab.incidents import VICTIM
from tests.lab.objects import is_deleting, is_ready


def rulings(scene, rule):
    return [it for it in scene.fleet.get()["status"].get("healing", ()) if it["rule"] == rule]


def test_a_misbound_claim_is_kept_and_the_printed_repair_binds_it_again(scene):
    before, volume = scene.fleet.uids(), scene.fleet.claim(VICTIM)["spec"]["volumeName"]
    faults.make_unready(scene, VICTIM)
    # As after a restore from saved YAML: the volume remembers another UID than its claim has.
    stale = {"persistentVolumeReclaimPolicy": "Retain", "claimRef": {"uid": "of-the-claim-that-was-saved"}}
    scene.api.patch("PersistentVolume", volume, {"spec": stale})
    scene.api.annotate("PersistentVolumeClaim", claim_of(VICTIM), {"example.com/restored": "true"})

    (ruling,) = scene.wait_for(lambda: rulings(scene, "misbound"), "the status to name the claim")
    assert scene.fleet.claim(VICTIM)["status"]["phase"] == "Lost"
    environment = {
        "PATH": f"{scene.lab.plane.bin}:{os.defpath}",
        "HOME": str(scene.lab.plane.directory),
        "KUBECONFIG": str(scene.lab.kubeconfig),
    }
    subprocess.run(["sh", "-c", ruling["message"].partition("again: ")[2]], env=environment, check=True)

    scene.wait_for(lambda: scene.fleet.claim(VICTIM)["status"]["phase"] == "Bound", "the claim to be Bound")
    assert stop_and_replay(scene) == set()
    assert_only_replaced(scene, before, [])


def test_deleting_all_claims_empties_no_member(scene):
    before = scene.fleet.uids()

    scene.lab.kubectl("delete", "pvc", "--all", "--wait=false").check_returncode()

    scene.wait_for(lambda: len(rulings(scene, "several-claims-deleted")) == 3, "the status to say so")
    assert stop_and_replay(scene) == set()
    assert scene.fleet.uids() == before
    assert all(is_ready(scene.fleet.pod(member)) for member in MEMBERS)
    volumes = scene.lab.api.items("PersistentVolume")
    assert [volume["spec"]["persistentVolumeReclaimPolicy"] for volume in volumes] == ["Retain"] * 3


def test_an_orphaned_fleet_leaves_its_workload_and_disks(scene):
    before = scene.fleet.uids()

    scene.lab.kubectl("delete", "celldfleet", FLEET, "--cascade=orphan", "--wait=false").check_returncode()

    # The garbage collector has to discover the new kind before it takes its own finalizer off.
    scene.wait_for(lambda: scene.fleet.get() is None, "the fleet to go", extra_seconds=60)
    assert stop_and_replay(scene) == set()
    assert not is_deleting(scene.api.get("StatefulSet", FLEET))
    assert_only_replaced(scene, before, [])


def test_an_orphaning_that_the_controller_missed_loses_no_volume(scene, tmp_path):
    volumes = [scene.fleet.claim(member)["spec"]["volumeName"] for member in MEMBERS]
    scene.controller.stop()
    scene.lab.kubectl("delete", "celldfleet", FLEET, "--cascade=orphan", "--wait=false").check_returncode()
    scene.wait_for(
        lambda: "orphan" not in scene.fleet.get()["metadata"]["finalizers"],
        "its sign to go",
        extra_seconds=60,
    )

    scene.controller.start()

    scene.wait_for(lambda: scene.fleet.get() is None, "the fleet to go")
    assert scene.api.items("PersistentVolumeClaim") == []
    for volume in volumes:
        assert_kept(scene.lab, volume)
    scene.wait_for(
        lambda: scene.api.get("PersistentVolume", volumes[0])["status"]["phase"] == "Released",
        "it to be free",
    )
    shell = Terminal(scene.lab, tmp_path)
    assert "deletion-missed" in shell.fleetlog("disks").said
    assert "--as=CLAIM" in shell.fleetlog(f"disks restore {volumes[0]}", 1).said
    shell.fleetlog(f"disks restore {volumes[0]} --as saved --apply")
    assert scene.api.get("PersistentVolumeClaim", "saved")["spec"]["volumeName"] == volumes[0]
    stop_and_replay(scene)
