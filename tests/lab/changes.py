"""Planned changes to a fleet, shared by the tests and the recordings."""

from tests.lab import faults
from tests.lab.api import Object
from tests.lab.fleet import FLEET, MEMBERS
from tests.lab.objects import condition
from tests.lab.scene import Scene

NEW_IMAGE = f"ghcr.io/ewhauser/celld@sha256:{'1' * 64}"


def scale_kept_disks(scene: Scene) -> None:
    """The fleet is scaled from three members to five, back to three, and then to six."""
    for replicas in (5, 3, 6):
        scale(scene, replicas)


def rollout_held(scene: Scene) -> None:
    """The image is changed while the first member to be updated is stranded."""
    faults.strand(scene, MEMBERS[2], intruder=MEMBERS[1])
    roll(scene)


def scale(scene: Scene, replicas: int) -> None:
    scene.say(f"kubectl scale celldfleet {FLEET} --replicas={replicas}")
    scene.lab.kubectl("scale", "celldfleet", FLEET, f"--replicas={replicas}").check_returncode()
    wait_for_reason(scene, "Provisioned")


def roll(scene: Scene, fleet: str = FLEET) -> None:
    scene.say(f"The image of {fleet} is changed.")
    scene.api.patch("CelldFleet", fleet, {"spec": {"runtimeImage": NEW_IMAGE}})
    wait_for_reason(scene, "Provisioned", fleet)


def wait_for_reason(scene: Scene, reason: str, fleet: str = FLEET) -> Object:
    """Wait until the fleet gives this reason for its latest spec, and return its Blocked condition."""

    def reported() -> Object | None:
        found = scene.api.get("CelldFleet", fleet)
        blocked = condition(found, "Blocked")
        current = blocked.get("observedGeneration") == found["metadata"]["generation"]
        return blocked if current and blocked["reason"] == reason else None

    return scene.wait_for(reported, f"{fleet} to report {reason}")
