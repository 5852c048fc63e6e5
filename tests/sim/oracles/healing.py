"""When healing may delete a Pod or a claim."""

from datetime import timedelta
from itertools import pairwise

from fleetlog.eventlog.objects import names
from tests.sim.manifests import NAMESPACE
from tests.sim.oracles import terms
from tests.sim.store import deleting, finalizers, key, uid


def judge_force_delete(window, pod):
    window.require(deleting(pod), "only a terminating Pod is force-deleted (H6)")
    grace = timedelta(seconds=pod["metadata"]["deletionGracePeriodSeconds"])
    began, stamped = window.truth.since(pod, deleting), terms.stamp(pod, "deletionTimestamp") - grace
    overdue = window.lasted(grace + terms.FORCE_MARGIN, began, stamped)
    window.require(overdue, "a Pod is force-deleted only 2 minutes past its grace (H6)")
    fleets = window.fleets(terms.label(pod))
    window.require(any(deleting(f) or not terms.paused(f) for f in fleets), "a paused fleet is not healed")


def judge_pod_delete(window, pod, handoffs):
    ordinal = terms.ordinal_of(pod)
    workloads = _healable(window, pod)
    caught_up = [
        workload
        for workload in workloads
        if terms.observed(workload) and window.members_were(workload, terms.decided, but=ordinal)
    ]
    window.require(caught_up, "a fresh disk waits for the StatefulSet and the scheduler (H5)")
    found = window.states(terms.claim_key(window.name, ordinal))
    claims = [claim for claim in found if terms.label(claim) == terms.label(pod)]
    window.require(claims, "only a member with a claim of ours is replaced (H2, C6)")
    if names.HANDOFF_FINALIZER not in finalizers(pod):
        window.require(any(map(deleting, claims)), "an unheld Pod is deleted only to release its claim (H7)")
        return
    window.require(not terms.ready(pod), "a Ready member is left running (H1, H4)")
    if lost := [claim for claim in claims if window.volume_was_lost(claim)]:
        handoffs.update(
            {uid(claim): (uid(pod), _h1_objection(window, pod, lost, caught_up)) for claim in lost}
        )
        return
    objection = _h1_objection(window, pod, claims, caught_up)
    window.require(not objection, objection)
    handoffs.update({uid(claim): (uid(pod), None) for claim in claims if not terms.spared(pod, claim)})


def judge_claim_delete(window, claim, handoffs):
    """B12, which is held to even if nothing restarted."""
    window.require(
        uid(claim) in handoffs, "a claim is deleted only under H1, H4 or C5, and never a newer one"
    )
    (pod_uid, h1_objection), ordinal = handoffs[uid(claim)], terms.ordinal_of(claim)
    pods = [pod for pod in window.states(terms.pod_key(window.name, ordinal)) if pod and uid(pod) == pod_uid]
    window.require(pods, "no successor can mount a doomed disk")
    workloads = _healable(window, pods[0])
    if window.volume_was_lost(claim):
        placed = any(window.members_were(workload, terms.decided, but=ordinal) for workload in workloads)
        window.require(placed, "a fresh disk waits for the StatefulSet and the scheduler (H5)")
        return
    window.require(not h1_objection, "a disk that has been found again is kept (H4, B12)")
    window.require(not terms.held(claim, window.sent.clock), "a held claim is kept (B9)")
    others_ready = any(
        workload["spec"]["replicas"] > 1 and window.members_were(workload, terms.ready, but=ordinal)
        for workload in workloads
    )
    window.require(others_ready, "a disk is deleted only while every other member is Ready (B12)")


def _healable(window, pod):
    """The states of the workload in which this Pod was a member of a fleet that may be healed."""
    fleets = window.fleets(terms.label(pod))
    window.require(
        any(terms.live(fleet) and not terms.paused(fleet) for fleet in fleets),
        "a paused or deleted fleet is not healed",
    )
    workloads = [
        workload
        for workload in window.workloads
        if terms.live(workload)
        and terms.label(workload) == terms.label(pod)
        and terms.owned_by(pod, workload)
    ]
    window.require(workloads, "only the Pods of our own workload are healed (C6)")
    members = [workload for workload in workloads if terms.ordinal_of(pod) < workload["spec"]["replicas"]]
    return window.require(members, "a removed member's disk is kept (C3)")


def _h1_objection(window, pod, claims, workloads):
    def lasted(member, duration):
        return window.lasted(duration, window.truth.since(member, terms.ready), terms.readiness_stamp(member))

    def others_were(fact):
        return any(window.members_were(workload, fact, but=terms.ordinal_of(pod)) for workload in workloads)

    checks = {
        "a fleet's only disk is kept (B1)": any(workload["spec"]["replicas"] > 1 for workload in workloads),
        "nobody is replaced while two are down (H3)": others_were(terms.ready),
        "the others have been ready for 5 minutes (H1)": others_were(
            lambda other: terms.ready(other) and lasted(other, terms.SURVIVOR_WINDOW)
        ),
        "a member is down for the whole delay (H1)": lasted(pod, terms.DELAY),
        "a new disk, or a wait for an image, is spared (H2)": not all(terms.spared(pod, c) for c in claims),
        "a held claim is kept (B9)": not all(terms.held(claim, window.sent.clock) for claim in claims),
        "a whole delay follows a hold that ran out (B10)": not all(
            terms.held(claim, window.sent.clock - terms.DELAY) for claim in claims
        ),
        "a whole delay follows a pause or a hold (B10)": not _just_released(window, claims[-1]),
    }
    return next((promise for promise, holds in checks.items() if not holds), None)


def _just_released(window, claim):
    """Only a pause or a hold that this process saw begin counts: the cluster keeps no trace of one."""
    sent, fleet = window.sent, ("CelldFleet", NAMESPACE, window.name)
    for where, holds in ((fleet, lambda obj, _: terms.paused(obj)), (key(claim), terms.held)):
        for state, following in pairwise(window.truth.past(where)):
            seen = state.at >= sent.watching_since and following.version <= sent.version
            recent = sent.at - following.at < terms.DELAY
            if seen and recent and following.object and state.object and holds(state.object, following.at):
                return True
    return False
