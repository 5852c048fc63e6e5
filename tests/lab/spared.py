"""Incidents in which a member is down for longer than the delay, and keeps its disk."""

from datetime import UTC, datetime, timedelta

from tests.lab import faults
from tests.lab.fleet import MEMBERS, claim_of
from tests.lab.scene import Scene
from tests.lab.standins.pods import STATE

VICTIM = MEMBERS[-1]


def hold(scene: Scene) -> None:
    """A member fails its probe, someone holds its replacement, and it returns after the delay."""
    _let_the_disk_count_as_old(scene)
    faults.make_unready(scene, VICTIM)
    scene.wait_for(lambda: "replacement" in scene.fleet.get()["status"], "the replacement to be announced")
    until = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    scene.say(f"Someone holds the replacement of {VICTIM} until {until}.")
    scene.api.annotate("PersistentVolumeClaim", claim_of(VICTIM), {"fleetlog/hold-until": until})
    _outlast_the_delay_and_recover(scene)


def image_pull(scene: Scene) -> None:
    """A member cannot pull its image for longer than the delay, and then can."""
    _let_the_disk_count_as_old(scene)
    scene.say(f"{VICTIM} cannot pull its image.")
    scene.api.annotate("Pod", VICTIM, {STATE: "ImagePullBackOff"})
    _outlast_the_delay_and_recover(scene)


def _let_the_disk_count_as_old(scene: Scene) -> None:
    """Otherwise the disk would be spared for being new (H2), whatever else happens."""
    faults.let_disk_age(scene, VICTIM)
    faults.delete_pod(scene, VICTIM)
    scene.wait_until_provisioned()


def _outlast_the_delay_and_recover(scene: Scene) -> None:
    late = datetime.now(UTC) + timedelta(seconds=scene.delay_seconds + 15)
    scene.wait_for(lambda: datetime.now(UTC) > late, "the delay to pass")
    scene.say(f"{VICTIM} recovers.")
    scene.api.annotate("Pod", VICTIM, {STATE: None})
    scene.wait_until_provisioned()
