"""One fleet's share of the projections, and what is its own. Nothing else is ever adopted or changed."""

from functools import cached_property

from fleetlog.eventlog.objects import (
    CelldFleet,
    CelldStorageReservation,
    CustomResourceDefinition,
    Deployment,
    PersistentVolumeClaim,
    Pod,
    Ref,
    Resource,
    StatefulSet,
    names,
)
from fleetlog.eventlog.objects.fleet import CapacityStatus
from fleetlog.eventlog.objects.rendered import Workload
from fleetlog.eventlog.records.checkpoint import Deletion
from fleetlog.projections.ledger import Account
from fleetlog.projections.state import State
from fleetlog.reconciler.healing.group import Group, Policy, group_of
from fleetlog.reconciler.rules.settings import Settings
from fleetlog.reconciler.subjects.celld.capacity import history
from fleetlog.reconciler.subjects.celld.render.blueprint import Blueprint, blueprint
from fleetlog.reconciler.subjects.celld.render.options import RenderOptions
from fleetlog.reconciler.subjects.celld.render.pod_template import DATA_VOLUME, INJECT_LABEL
from fleetlog.reconciler.subjects.celld.render.reservation import reservation_name

_POLICY = Policy(
    "fleet",
    names.FLEET_LABEL,
    "celld records a bounded loss for any session with no other copy",
    names.FLEET_MARKS,
    any_cause=True,
)


class FleetView:
    """Valid until the next record is folded."""

    def __init__(self, state: State, fleet: CelldFleet, account: Account, settings: Settings) -> None:
        self.state = state
        self.account = account
        self.settings = settings
        self.cluster = state.cluster
        self.fleet = fleet
        self.namespace, self.name, self.uid = (
            fleet.metadata.namespace,
            fleet.metadata.name,
            fleet.metadata.uid,
        )
        # Read from the raw spec, because an invalid fleet still has a status and can still be deleted.
        self.persistent = fleet.spec_field("profile") == "PersistentFleet"
        stateful = self.persistent or fleet.spec_field("bucketWorkload") == "Ordered"
        self._workload_type: type[Workload] = StatefulSet if stateful else Deployment

    @property
    def workload_ref(self) -> Ref:
        return Ref(self._workload_type.__name__, self.namespace, self.name)

    @cached_property
    def any_workload(self) -> Workload | None:
        """Whatever has the workload's name, ours or not."""
        return self.cluster.get(self._workload_type, self.namespace, self.name)

    @property
    def workload(self) -> Workload | None:
        return self.any_workload if self.any_workload and manages(self.uid, self.any_workload) else None

    @property
    def applied(self) -> int:
        return self.workload.spec.replicas if self.workload else 0

    @cached_property
    def pods(self) -> list[Pod]:
        return self.cluster.labelled(Pod, self.namespace, self.uid)

    @cached_property
    def claims(self) -> list[PersistentVolumeClaim]:
        return self.cluster.labelled(PersistentVolumeClaim, self.namespace, self.uid)

    def claim_ref(self, ordinal: int) -> Ref:
        return Ref("PersistentVolumeClaim", self.namespace, f"{DATA_VOLUME}-{self.name}-{ordinal}")

    def claim_at(self, ordinal: int) -> PersistentVolumeClaim | None:
        return self.cluster.get(PersistentVolumeClaim, self.namespace, self.claim_ref(ordinal).name)

    def keeps_disk(self, ordinal: int) -> bool:
        claim = self.claim_at(ordinal) if self.persistent else None
        return claim is not None and not claim.metadata.deleting

    @property
    def reservation(self) -> CelldStorageReservation | None:
        return self.cluster.get(CelldStorageReservation, "", self.reservation_name)

    @property
    def reservation_name(self) -> str:
        bucket, prefix = (self.fleet.spec_field("storage", field) for field in ("bucket", "prefix"))
        return reservation_name(str(bucket), prefix and str(prefix))

    @property
    def seed_gate(self) -> str:
        """What the Go operator made of a preview's seed."""
        return (self.reservation.metadata.annotations.seed_gate or "") if self.reservation else ""

    @property
    def unseeded(self) -> bool:
        seeded = self.fleet.spec_field("storage", "initialization") is not None
        return seeded and not self.seed_gate.startswith("ready:")

    @cached_property
    def blueprint(self) -> Blueprint:
        """Raises InvalidSpec."""
        in_mesh = self.fleet.spec_field("mesh") is not None or self.mesh_is_mixed
        options = RenderOptions(
            operator_namespace=self.settings.operator_namespace,
            local_test=self.settings.local_test,
            local_rwop=self.settings.local_rwop,
            outside_mesh=bool(self.istio_control_plane),
            istiod_namespace=self.istio_control_plane if in_mesh else "",
        )
        return blueprint(self.namespace, self.name, self.uid, self.fleet.spec, options)

    @property
    def istio_control_plane(self) -> str:
        """Empty if the fleet has never been in the mesh."""
        return self.fleet.metadata.annotations.istio_control_plane or ""

    @cached_property
    def mesh_is_mixed(self) -> bool:
        """Whether the running template, or any Pod, has yet to follow `spec.mesh`."""
        wanted, workload = self.fleet.spec_field("mesh") is not None, self.any_workload
        if not (wanted or self.istio_control_plane) or (workload and workload.metadata.fleet_uid != self.uid):
            return False
        proxies = [_has_proxy(pod) for pod in self.pods]
        if workload:
            proxies.append(workload.spec.template.metadata.labels.get(INJECT_LABEL) == "true")
        return any(has != wanted for has in proxies)

    def desired_replicas(self, capacity: CapacityStatus | None) -> int:
        if capacity and capacity.desired_replicas and capacity.mode in ("ScaleOut", "Automatic"):
            return capacity.desired_replicas
        replicas = self.fleet.spec_field("replicas")
        return replicas if isinstance(replicas, int) else 0

    @property
    def policy_is_new(self) -> bool:
        """The fleet has been reported on, but not yet under its capacity policy."""
        return self.fleet.status.observed_generation > 0 and self.fleet.status.capacity is None

    @property
    def crd(self) -> CustomResourceDefinition | None:
        return self.cluster.get(CustomResourceDefinition, "", names.FLEET_CRD)

    @property
    def ending(self) -> bool:
        """Whether the fleet is being deleted, by itself or with its CRD."""
        return self.fleet.metadata.deleting or (self.crd is not None and self.crd.metadata.deleting)

    @property
    def deletion(self) -> Deletion:
        """How it was deleted, for a fleet that is ending."""
        return self.state.deletions.by_uid.get(self.uid, "missed")

    @cached_property
    def group(self) -> Group | None:
        """What healing works on, if the workload is a StatefulSet of ours."""
        workload = self.any_workload
        if not isinstance(workload, StatefulSet) or not owns(self.uid, workload):
            return None
        return group_of(
            self.state,
            self.account,
            self.settings,
            _POLICY,
            owner=self.fleet,
            workload=workload,
            staying=self._requested_replicas(workload.spec.replicas),
            published=self.fleet.status.replacement,
        )

    def _requested_replicas(self, applied: int) -> int:
        """Under a capacity policy, `spec.replicas` counts only from its edit until it is reached."""
        replicas = self.fleet.spec_field("replicas")
        if not isinstance(replicas, int):
            return applied
        if (
            self.fleet.spec_field("capacity") is None
            or self.fleet.spec_field("capacity", "mode") == "External"
        ):
            return replicas
        saved = history.read(self.reservation, self.uid) if self.reservation and replicas < applied else None
        edited = saved and (saved.manual_target or saved.last_manual != replicas)
        return replicas if edited or (replicas < applied and self.policy_is_new) else applied


def _has_proxy(pod: Pod) -> bool:
    sidecars = (it for it in pod.spec.init_containers if it.restart_policy == "Always")
    return any(container.name == "istio-proxy" for container in (*pod.spec.containers, *sidecars))


def owns(fleet_uid: str, obj: Resource) -> bool:
    return obj.metadata.fleet_uid == fleet_uid and not obj.metadata.owner_references


def manages(fleet_uid: str, obj: Resource) -> bool:
    return owns(fleet_uid, obj) and not obj.metadata.deleting


def why_not_managed(fleet_uid: str, obj: Resource) -> str:
    if obj.metadata.fleet_uid != fleet_uid:
        return f"{obj.ref.kind} {obj.ref.name} lacks the label {names.FLEET_LABEL}={fleet_uid}"
    problem = "has owner references" if obj.metadata.owner_references else "is being deleted"
    return f"{obj.ref.kind} {obj.ref.name} {problem}"
