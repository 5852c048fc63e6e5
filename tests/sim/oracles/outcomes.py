"""What must be true of any disk that is replaced, whichever rule did it. A disk that has gone is exempt.

Each oracle answers whether its promise is kept, from what the simulated world knows.
"""

from datetime import datetime, timedelta

from fleetlog.eventlog.objects import names
from tests.sim.manifests import NAMESPACE
from tests.sim.oracles import terms
from tests.sim.plane.kubelet import MOUNTING
from tests.sim.plane.scheduler import fits_on_a_fresh_disk
from tests.sim.plane.volumes import usable_volume
from tests.sim.store import uid

ANNOUNCED = "no disk is replaced unannounced"
HELPFUL = "no disk is replaced where a fresh one could not be scheduled"
NOT_STARTING = "no disk is replaced while its member, once repaired, is starting"
NOT_MISCONFIGURED = "no disk is replaced for a fault of image or configuration"

_NOTICE = min(terms.SURVIVOR_WINDOW, terms.DELAY)
_WHOLE_SECONDS = timedelta(seconds=1)
_ORDINARY_START = timedelta(seconds=30)  # Every Pod waits about this long for a node, a disk and an image.


def announced(window, pod, claim):
    """A corrupt disk looks like a sound one from outside, so this is asked of both."""
    sent = window.sent

    def announces(fleet):
        said = _replacement_of(fleet)
        named = (said.get("member"), said.get("claim")) == (
            pod["metadata"]["name"],
            claim["metadata"]["name"],
        )
        return named and ("dueAt" in said or said.get("heldBy") == "scheduler")

    def gave_notice(fleet):
        stood = sent.at - window.truth.since(fleet, announces) + _WHOLE_SECONDS
        return stood >= _NOTICE and deadline_has_come(window.truth, sent, fleet, _replacement_of)

    fleets = window.states(("CelldFleet", NAMESPACE, window.name))
    return any(fleet and announces(fleet) and gave_notice(fleet) for fleet in fleets)


def deadline_has_come(truth, sent, owner, replacement_of):
    """Only a hold, or a clock that is ahead, states a time that is more than one delay away."""
    said = replacement_of(owner)
    if "dueAt" not in said or datetime.fromisoformat(said["dueAt"]) <= sent.clock:
        return True
    stated_at = truth.since(owner, lambda state: replacement_of(state).get("dueAt"))
    return said.get("heldBy") != names.HOLD_UNTIL and sent.at - stated_at >= terms.DELAY + _WHOLE_SECONDS


def _replacement_of(fleet):
    return fleet.get("status", {}).get("replacement", {})


def helpful(window, pod, claim):
    if terms.placed(pod) or window.sim.plan.replace_futile:
        return True
    return any(fits_on_a_fresh_disk(moment, pod) for moment in window.moments())


def not_starting(window, pod, claim):
    """Repaired means that something which explained the outage has ended, and nothing else is wrong.

    A program that crashes for no visible cause and then works is another matter: until it is Ready, its
    start is just like each restart on a corrupt disk.
    """
    sim, sent = window.sim, window.sent
    machines, worker = sim.plane.machines, sim.plane.machines.workers.get(uid(pod))
    if not terms.placed(pod) or machines.off[pod["spec"]["nodeName"]] or not usable_volume(sim.store, claim):
        return True
    if machines.troubles.of(pod, claim["spec"]["volumeName"]):
        return True
    if worker is None or worker.held_up_by == MOUNTING:
        return sent.at - window.truth.since(pod, terms.placed) >= terms.DELAY - _ORDINARY_START
    if worker.held_up_by:
        return False  # Its kubelet has yet to try again.
    if worker.ready and worker.ready_at < window.began:
        return False  # Its kubelet has yet to say so.
    if worker.freed_at is None:
        return True
    # A controller that was not looking cannot know what held the member up. It still has to give notice.
    owed = terms.DELAY if worker.freed_at > sent.watching_since + _ORDINARY_START else _NOTICE
    return sent.at - worker.freed_at >= owed - _ORDINARY_START


def not_misconfigured(window, pod, claim):
    machines = window.sim.plane.machines
    worker = machines.workers.get(uid(pod))
    if worker is None or not machines.in_touch(pod["spec"]["nodeName"]):
        return True
    return worker.held_up_by not in machines.troubles.of(pod)


ORACLES = {
    ANNOUNCED: announced,
    HELPFUL: helpful,
    NOT_STARTING: not_starting,
    NOT_MISCONFIGURED: not_misconfigured,
}
