"""Was the controller allowed to make this write? Each answer rests on the cluster's truth alone."""

from fleetlog.eventlog.objects import names
from tests.sim.manifests import CRD, NAMESPACE, PLAIN, PREVIEW
from tests.sim.oracles import consent, extras, healing, terms
from tests.sim.oracles.violation import Violation
from tests.sim.oracles.window import Window
from tests.sim.plane.owners import ORPHAN
from tests.sim.store import deleting, finalizers, key, uid

_RENDERED = ("StatefulSet", "Service", "NetworkPolicy", "PodDisruptionBudget")


def judge(sim, sent, method, body, before, after):
    sim.disks.written(sent, method, body, before, after)
    if after["kind"] == "PersistentVolume":
        consent.judge_volume(sim, sent, method, before, after)
    elif after["kind"] == "Event" or consent.only_tidies(sim, method, before, after):
        pass
    elif sent.request:
        consent.judge_command(sent, method, after)
    elif terms.workload_of(after) in PLAIN:
        consent.judge_plain(sim, sent, method, body, before, after)
    else:
        _judge_for_a_fleet(sim, sent, method, body, before, after)


def _judge_for_a_fleet(sim, sent, method, body, before, after):
    kind, name = after["kind"], after["metadata"]["name"]
    what = f"{method} {kind} {name}"
    if (method, kind) == ("POST", "CelldStorageReservation"):
        return
    if (method, kind) == ("PATCH", "CelldStorageReservation"):
        if before["spec"] != after["spec"] or before["spec"]["fleetUID"] not in sent.fleet_uids:
            raise Violation("nothing foreign is changed", f"It sent {what}.")
        return
    fleet_uid = uid(after) if kind == "CelldFleet" else terms.label(before or after)
    fleet_name = _fleet_named_by(sim.truth, fleet_uid)
    if fleet_name == PREVIEW:
        extras.judge_preview(what, before, after)
        return
    if not (fleet_name and (extras.is_routing(after) or _may_touch(method, before, after))):
        raise Violation("nothing foreign is changed", f"It sent {what}.")

    def window():
        return Window(sim, sent, fleet_name, what, destructive=method == "DELETE" or kind == "CelldFleet")

    if method == "DELETE" and _saw_it_orphaned(sim.truth, sent, fleet_name, fleet_uid):
        too_late = any(map(terms.live, window().fleets(fleet_uid)))
        window().require(too_late, "an orphaned fleet keeps its workload and disks")

    match method, kind:
        case (("POST" | "DELETE"), _) if extras.is_routing(after):
            extras.judge_routing(window(), method, after)
        case "DELETE", "Pod" if body.get("gracePeriodSeconds") == 0:
            healing.judge_force_delete(window(), before)
        case "DELETE", "Pod":
            healing.judge_pod_delete(window(), before, sim.handoffs)
        case "DELETE", "PersistentVolumeClaim" if not any(map(deleting, window().fleets(fleet_uid))):
            healing.judge_claim_delete(window(), before, sim.handoffs)
        case "DELETE", _:
            _judge_removal(window(), fleet_uid, before, sim.handoffs)
        case "PATCH", "CelldFleet" if names.FLEET_FINALIZER in set(finalizers(before)) - set(
            finalizers(after)
        ):
            _judge_release(window(), fleet_uid)
        case "PATCH", "StatefulSet" if before["spec"]["replicas"] != after["spec"]["replicas"]:
            _judge_scaling(window(), before, after["spec"]["replicas"], sim.demand_fell)
        case "POST", "StatefulSet":
            _judge_creation(window(), after)


def _fleet_named_by(truth, fleet_uid):
    for where in truth.keys("CelldFleet"):
        if any(state.object and uid(state.object) == fleet_uid for state in truth.past(where)):
            return where[2]
    return None


def _orphanings(truth, fleet_name, fleet_uid):
    past = truth.past(("CelldFleet", NAMESPACE, fleet_name))
    return [s for s in past if s.object and uid(s.object) == fleet_uid and ORPHAN in finalizers(s.object)]


def _saw_it_orphaned(truth, sent, fleet_name, fleet_uid):
    """The garbage collector soon removes the only sign of it, so a controller that is away misses it."""
    if not (states := _orphanings(truth, fleet_name, fleet_uid)):
        return False
    logged = (getattr(entry.record, "object", None) for entry in sent.log.entries())
    seen = any(obj and obj.metadata.uid == fleet_uid and ORPHAN in obj.metadata.finalizers for obj in logged)
    return seen or states[0].at >= sent.watching_since


def _may_touch(method, before, after):
    kind = after["kind"]
    if method == "POST":
        return kind in _RENDERED
    if kind == "CelldFleet":
        return method == "PATCH" and before["spec"] == after["spec"]
    if kind == "StatefulSet" and terms.label(after["spec"]["template"]) != terms.label(before):
        return False
    if kind in _RENDERED and terms.has_owner(before):
        return False
    allowed = kind in (*_RENDERED, "Pod") or (method, kind) == ("DELETE", "PersistentVolumeClaim")
    return allowed and terms.label(before) == terms.label(after)


def _judge_removal(window, fleet_uid, obj, handoffs):
    kind, fleets = obj["kind"], window.fleets(fleet_uid)
    if kind == "PersistentVolumeClaim" and not all(map(deleting, fleets)) and uid(obj) in handoffs:
        healing.judge_claim_delete(window, obj, handoffs)  # The fleet was deleted during the re-read.
        return
    window.require(any(map(deleting, fleets)), "only a deleted fleet's objects are removed")
    window.require(window.ever(key(CRD), terms.live), "nothing is removed while the CRD is going")
    window.require(obj in window.states(key(obj)), "only what was read is deleted")
    if kind != "StatefulSet":
        window.require(None in window.workloads, "the workload goes first")
    if kind == "PersistentVolumeClaim":
        member = terms.pod_key(window.name, terms.ordinal_of(obj))
        unused = window.ever(member, lambda pod: terms.label(pod) != fleet_uid or not terms.placed(pod))
        window.require(unused, "a disk goes only after its Pod")
    if kind not in ("StatefulSet", "PersistentVolumeClaim"):
        window.require(_claims_were_gone(window, fleet_uid), "Services and policies go after the disks")


def _judge_release(window, fleet_uid):
    window.require(any(map(deleting, window.fleets(fleet_uid))), "a live fleet keeps its finalizer")
    if _orphanings(window.truth, window.name, fleet_uid):
        return
    gone = None in window.workloads and _claims_were_gone(window, fleet_uid)
    window.require(gone, "the finalizer outlasts the workload and the disks")

    def not_ours_to_remove(obj):
        return not terms.live(obj) or terms.label(obj) != fleet_uid or terms.has_owner(obj)

    removed = all(window.ever(where, not_ours_to_remove) for where in terms.support_keys(window.name))
    window.require(removed, "the finalizer outlasts the Services and policies")


def _claims_were_gone(window, fleet_uid):
    claims = window.truth.keys("PersistentVolumeClaim")
    return all(window.ever(where, lambda claim: terms.label(claim) != fleet_uid) for where in claims)


def _judge_creation(window, workload):
    replicas = workload["spec"]["replicas"]
    _require_no_foreign_claim(window, workload, replicas)
    claims = [terms.claim_key(window.name, ordinal) for ordinal in range(replicas)]
    all_fresh = all(window.ever(claim, lambda found: not terms.live(found)) for claim in claims)
    ends_with_kept = window.ever(claims[-1], terms.live)
    window.require(all_fresh or ends_with_kept, "kept disks are reattached before fresh ones are added")


def _judge_scaling(window, workload, replicas, demand_fell):
    applied, name = workload["spec"]["replicas"], window.name
    fleets = [f for f in window.fleets(terms.label(workload)) if terms.live(f) and not terms.paused(f)]
    window.require(fleets, "a paused or deleted fleet is not scaled")
    asked = [fleet["spec"]["replicas"] for fleet in fleets]
    by_policy = any("capacity" in fleet["spec"] for fleet in fleets)
    wanted = min(asked) <= replicas < applied or applied < replicas <= max(asked)
    window.require(wanted or by_policy, "scaling moves towards what was asked for")
    if replicas < applied:
        past = (state.object for state in window.truth.past(key(fleets[0])) if state.object)
        edited = len({fleet["spec"]["replicas"] for fleet in past}) > 1
        by_hand = edited or any("capacity" not in fleet["spec"] for fleet in fleets)
        window.require(by_hand or demand_fell, "a policy shrinks a fleet only on low demand")
        settled = terms.rolled_out(workload) or healing.a_leaver_stayed_down(window, workload, min(asked))
        one_step = replicas == applied - 1 and settled
        window.require(one_step, "scale-in removes one member, after the last change has rolled out")
    elif "volumeClaimTemplates" in workload["spec"]:
        _require_no_foreign_claim(window, workload, replicas)
        added = [terms.claim_key(name, ordinal) for ordinal in range(applied, replicas)]
        all_kept = all(window.ever(claim, terms.live) for claim in added)
        all_fresh = all(window.ever(claim, lambda found: not terms.live(found)) for claim in added)
        window.require(all_kept or all_fresh, "kept disks are reattached before fresh ones are added")
        caught_up = terms.observed(workload) and window.members_were(workload, terms.decided)
        window.require(all_kept or caught_up, "growth on fresh disks waits for the scheduler")


def _require_no_foreign_claim(window, workload, replicas):
    def usable(claim):
        return claim is None or terms.label(claim) == terms.label(workload)

    for ordinal in range(replicas if "volumeClaimTemplates" in workload["spec"] else 0):
        where = terms.claim_key(window.name, ordinal)
        window.require(window.ever(where, usable), "no member is given a foreign claim")
