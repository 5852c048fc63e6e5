"""C5 and B6: the workload goes first, then the disks, then the rest. The reservation stays."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects import (
    Namespace,
    NetworkPolicy,
    PodDisruptionBudget,
    Ref,
    Resource,
    Service,
    names,
)
from fleetlog.projections.times import earliest, rfc3339
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.healing.force_delete import force_delete
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView
from fleetlog.reconciler.settings import Settings

_CRD = Ref("CustomResourceDefinition", "", names.FLEET_CRD)
_DELETING_WORKLOAD = "Deleting workload; members drain on SIGTERM"
# A re-read is good for ten seconds, so a large fleet's claims go in several decisions.
_DELETES_PER_STEP = 10


def delete_fleet(view: FleetView, now: datetime, settings: Settings) -> Step:
    if view.crd and view.crd.metadata.deleting:
        return _crd_is_going(view)
    if names.FLEET_FINALIZER not in view.fleet.metadata.finalizers:
        # Either nothing was made, or a person removed the finalizer to keep what was.
        return Step("wait", "C5", facts={"waiting for": "other finalizers of the fleet"})
    step = _next_removal(view, now, settings)
    if _locked_out(view, step):
        step = _release(view, "the namespace is terminating and access to it is lost")
    # The fleet may have been deleted by its CRD's deletion, which a watch has yet to show.
    return replace(step, also_read=(_CRD, *_support_refs(view)))


def _next_removal(view: FleetView, now: datetime, settings: Settings) -> Step:
    if workload := view.any_workload:
        if not view.owns(workload):
            message = f"{view.why_not_managed(workload)}; remove it, or the fleet's finalizer to keep it"
            return blocked("DeletionBlocked", message, "C5", view.cluster.positions(workload))
        step = _remove(view, [workload], "C5", _DELETING_WORKLOAD, foreground=True)
        if step.actions or view.scope is None:
            return step
        # A Pod on a silent node would hold a foreground deletion for ever.
        stuck = force_delete(view.scope, now, settings)
        return replace(stuck, message=_DELETING_WORKLOAD) if stuck.actions else step.waking(stuck.wake)
    if view.persistent and view.claims:
        return _left_behind(view, now, settings) or _remove(view, view.claims, "C5", "Deleting disks")
    found = (view.cluster.known(ref) for ref in _support_refs(view))
    if support := [known.object for known in found if known and view.manages(known.object)]:
        return _remove(view, support, "B6", "Deleting Services, budget and NetworkPolicy")
    return _release(view, "nothing of the fleet is left")


def _left_behind(view: FleetView, now: datetime, settings: Settings) -> Step | None:
    """A Pod that outlived the workload still uses its disk, and is no longer ours to delete (C6)."""
    claims = {claim.metadata.name for claim in view.claims}
    pods = [pod for pod in view.pods if pod.spec.node_name and claims.intersection(pod.claim_names)]
    if not pods:
        return None
    evidence, wake = view.cluster.positions(*pods), None
    for pod in pods:
        name, grace_ends = pod.metadata.name, pod.metadata.deletion_timestamp
        if grace_ends and now < grace_ends + settings.force_delete_margin:
            wake = earliest(wake, grace_ends + settings.force_delete_margin)
            continue
        way_out = "once its node is off, delete it with --force" if grace_ends else "delete it"
        message = f"Pod {name} outlived the workload and still uses a disk; {way_out}"
        return blocked("DeletionBlocked", message, "C5", evidence)
    facts = {"waiting for the end of": ", ".join(str(pod.ref) for pod in pods)}
    return Step(
        "wait", "C5", "LifecycleProgress", _DELETING_WORKLOAD, wake=wake, facts=facts, evidence=evidence
    )


def _remove(
    view: FleetView, objects: Sequence[Resource], rule: str, message: str, foreground: bool = False
) -> Step:
    present = [obj for obj in objects if not obj.metadata.deleting][:_DELETES_PER_STEP]
    facts = {"fleet deleted at": rfc3339(at)} if (at := view.fleet.metadata.deletion_timestamp) else {}
    facts["deleting" if present else "waiting for the end of"] = ", ".join(
        str(o.ref) for o in present or objects
    )
    return Step(
        "delete" if present else "wait",
        rule,
        "LifecycleProgress",
        message,
        actions=tuple(writes.delete(obj, foreground=foreground) for obj in present),
        facts=facts,
        evidence=view.cluster.positions(*objects),
    )


def _release(view: FleetView, because: str) -> Step:
    finalizers = writes.finalizers_without(view.fleet, names.FLEET_FINALIZER)
    drop = writes.patch(view.fleet, {"metadata": {"finalizers": finalizers}})
    return Step("release", "C5", actions=(drop,), facts={"finalizer dropped because": because}, reread=True)


def _locked_out(view: FleetView, step: Step) -> bool:
    """A terminating namespace takes its RoleBindings with it, and deletes the rest by itself."""
    namespace = view.cluster.get(Namespace, "", view.namespace)
    attempts = (view.account.attempt(action) for action in step.actions)
    return bool(namespace and namespace.metadata.deleting) and any(a and a.code == 403 for a in attempts)


def _crd_is_going(view: FleetView) -> Step:
    """B13: deleting the CRD deletes every fleet, which is far more often an accident than meant."""
    message = (
        f"The CRD {names.FLEET_CRD} is being deleted, so no workload or disk is. To keep them, save this "
        f"fleet's manifest and UID, then let it go: kubectl patch celldfleet {view.name} -n {view.namespace} "
        """--type=merge -p '{"metadata":{"finalizers":null}}'. To remove them too, delete by the label """
        f"{names.FLEET_LABEL}={view.uid}"
    )
    return blocked("DeletionBlocked", message, "B13", view.cluster.positions(view.crd))


def _support_refs(view: FleetView) -> list[Ref]:
    """By name, not by rendering: a fleet whose spec is invalid can still be deleted."""
    named = [(Service, view.name), (Service, f"{view.name}-peers")]
    rest = [(PodDisruptionBudget, view.name), (NetworkPolicy, view.name)]
    return [Ref(kind.__name__, view.namespace, name) for kind, name in (*named, *rest)]
