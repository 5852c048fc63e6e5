"""A deletion in order: the workload, the disks, the rest, and then our finalizer."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain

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
from fleetlog.eventlog.records.actions import Action
from fleetlog.projections.members.disk import Disk, disk_of
from fleetlog.projections.times import earliest, rfc3339
from fleetlog.reconciler.healing import keeping
from fleetlog.reconciler.healing.force_delete import force_delete
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.rulebook import Rule
from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.subjects.celld.render.network import peers_name
from fleetlog.reconciler.subjects.celld.render.pod_template import DATA_VOLUME
from fleetlog.reconciler.subjects.celld.view import FleetView, manages, owns, why_not_managed


def delete_fleet(view: FleetView, now: datetime) -> Step:
    if stop := crd_being_deleted(view):
        return stop
    if names.FLEET_FINALIZER not in view.fleet.metadata.finalizers:
        # Either nothing was made, or a person removed the finalizer to keep what was.
        return Step("wait", Rule.DELETE_IN_ORDER, facts={"waiting for": "other finalizers of the fleet"})
    if view.deletion == "orphaning":
        because = "it was deleted with --cascade=orphan, so its workload and disks stay"
        return replace(_release(view, because), rule=Rule.ORPHANED)
    if view.deletion == "awaited":
        return Step("wait", Rule.ORPHANED, facts={"waiting for": "its watch to show how it was deleted"})
    if view.unseeded and view.seed_gate != "canceled":
        message = (
            "This preview's seed is unfinished, and only the Go operator can cancel it. "
            "Stop the seed's executor, then remove the fleet's finalizer"
        )
        return blocked("SeedCancellationBlocked", message, Rule.UNSEEDED)
    step = (
        workload_then_disks(view, now)
        or services_last(view)
        or _release(view, "nothing of the fleet is left")
    )
    if _locked_out(view, step):
        step = _release(view, "the namespace is terminating and access to it is lost")
    # The fleet may have been deleted by its CRD's deletion, which a watch has yet to show.
    return step.reading(CRD, *support_refs(view))


def _release(view: FleetView, because: str) -> Step:
    finalizers = writes.finalizers_without(view.fleet, names.FLEET_FINALIZER)
    drop = writes.patch(view.fleet, {"metadata": {"finalizers": finalizers}})
    return Step(
        "release",
        Rule.DELETE_IN_ORDER,
        actions=(drop,),
        facts={"finalizer dropped because": because},
        reread=True,
    )


def _locked_out(view: FleetView, step: Step) -> bool:
    """A terminating namespace takes its RoleBindings with it, and deletes the rest by itself."""
    namespace = view.cluster.get(Namespace, "", view.namespace)
    attempts = (view.account.attempt(action) for action in step.actions)
    return bool(namespace and namespace.metadata.deleting) and any(a and a.code == 403 for a in attempts)


CRD = Ref("CustomResourceDefinition", "", names.FLEET_CRD)


def crd_being_deleted(view: FleetView) -> Step | None:
    if not (view.crd and view.crd.metadata.deleting):
        return None
    message = (
        f"The CRD {names.FLEET_CRD} is being deleted, so no workload or disk is. To keep them, save this "
        f"fleet's manifest and UID, then let it go: kubectl patch celldfleet {view.name} -n {view.namespace} "
        """--type=merge -p '{"metadata":{"finalizers":null}}'. To remove them too, delete by the label """
        f"{names.FLEET_LABEL}={view.uid}"
    )
    return blocked("DeletionBlocked", message, Rule.CRD_DELETED, view.cluster.positions(view.crd))


_DELETING_WORKLOAD = "Deleting workload; members drain on SIGTERM"


def workload_then_disks(view: FleetView, now: datetime) -> Step | None:
    """None once both have gone."""
    if workload := view.any_workload:
        if not owns(view.uid, workload):
            message = f"{why_not_managed(view.uid, workload)}; remove it, or the fleet's finalizer to keep it"
            return blocked("DeletionBlocked", message, Rule.DELETE_IN_ORDER, view.cluster.positions(workload))
        step = remove(view, [workload], Rule.DELETE_IN_ORDER, _DELETING_WORKLOAD, foreground=True)
        if _keeps_volumes(view):
            step = _keeping_first(view, step, now)
        if step.actions or view.group is None:
            return step
        # A Pod on a silent node would hold a foreground deletion for ever.
        stuck = force_delete(view.group, now)
        return replace(stuck, message=_DELETING_WORKLOAD) if stuck.actions else step.beside(stuck)
    if view.persistent and view.claims:
        return _left_behind(view, now) or _remove_disks(view, now)
    return None


def _keeps_volumes(view: FleetView) -> bool:
    """A deletion that we did not watch may have been an orphaning."""
    return view.deletion == "missed" and view.persistent and bool(view.settings.keep_for)


def _keeping_first(view: FleetView, step: Step, now: datetime) -> Step:
    """A claim that someone has deleted goes as soon as its Pod does."""
    held = [_disk(view, claim.ref) for claim in view.claims if claim.metadata.deleting]
    unkept = [keep for disk in held if not keeping.is_kept(disk) and (keep := _keep(view, disk, now))]
    if actions := tuple(chain(*unkept[:_KEEPS_PER_STEP])):
        step = Step("keep", Rule.DELETION_MISSED, actions=actions, reread=True)
    return step.reading(*_volumes(held))


def _remove_disks(view: FleetView, now: datetime) -> Step:
    step = remove(view, view.claims, Rule.DELETE_IN_ORDER, "Deleting disks")
    if not (_keeps_volumes(view) and step.actions):
        return step
    deletes = [(_disk(view, delete.target), delete) for delete in step.actions[:_KEEPS_PER_STEP]]
    actions = tuple(action for disk, delete in deletes for action in (*_keep(view, disk, now), delete))
    return replace(step, rule=Rule.DELETION_MISSED, actions=actions).reading(
        *_volumes(disk for disk, _ in deletes)
    )


def _disk(view: FleetView, claim: Ref) -> Disk:
    return disk_of(claim.namespace, claim.name, view.cluster, view.state.vanished)


def _keep(view: FleetView, disk: Disk, now: datetime) -> tuple[Action, ...]:
    member = disk.name.removeprefix(f"{DATA_VOLUME}-")
    return keeping.keep_of_deleted_owner(view.fleet, member, disk, now, view.settings)


def _volumes(disks: Iterable[Disk]) -> list[Ref]:
    """To be read first: one that is out of view has gone only if a read says so."""
    return [Ref("PersistentVolume", "", disk.volume_name) for disk in disks if disk.volume_name]


def _left_behind(view: FleetView, now: datetime) -> Step | None:
    """A Pod that outlived the workload still uses its disk, and is no longer ours to delete."""
    claims = {claim.metadata.name for claim in view.claims}
    pods = [pod for pod in view.pods if pod.spec.node_name and claims.intersection(pod.claim_names)]
    if not pods:
        return None
    evidence, wake = view.cluster.positions(*pods), None
    for pod in pods:
        name, grace_ends = pod.metadata.name, pod.metadata.deletion_timestamp
        if grace_ends and now < grace_ends + view.settings.force_delete_margin:
            wake = earliest(wake, grace_ends + view.settings.force_delete_margin)
            continue
        way_out = "once its node is off, delete it with --force" if grace_ends else "delete it"
        message = f"Pod {name} outlived the workload and still uses a disk; {way_out}"
        return blocked("DeletionBlocked", message, Rule.DELETE_IN_ORDER, evidence)
    facts = {"waiting for the end of": ", ".join(str(pod.ref) for pod in pods)}
    return Step(
        "wait",
        Rule.DELETE_IN_ORDER,
        "LifecycleProgress",
        _DELETING_WORKLOAD,
        wake=wake,
        facts=facts,
        evidence=evidence,
    )


def services_last(view: FleetView) -> Step | None:
    found = (view.cluster.known(ref) for ref in support_refs(view))
    if support := [known.object for known in found if known and manages(view.uid, known.object)]:
        return remove(view, support, Rule.SERVICES_LAST, "Deleting Services, budget and NetworkPolicy")
    return None


def support_refs(view: FleetView) -> list[Ref]:
    """By name, not by rendering: a fleet whose spec is invalid can still be deleted."""
    named = [(Service, view.name), (Service, peers_name(view.name))]
    rest = [(PodDisruptionBudget, view.name), (NetworkPolicy, view.name)]
    return [Ref(kind.__name__, view.namespace, name) for kind, name in (*named, *rest)]


# A re-read is good for ten seconds, so a large fleet's claims go in several decisions.
_DELETES_PER_STEP = 10
_KEEPS_PER_STEP = 3  # Each takes three writes.


def remove(
    view: FleetView, objects: Sequence[Resource], rule: Rule | None, message: str, foreground: bool = False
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
