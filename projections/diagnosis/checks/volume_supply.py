"""A claim that waits for its first consumer needs a free volume on the node, or a provisioner (D10)."""

from collections import defaultdict
from collections.abc import Iterator

from fleetlog.eventlog.objects import Node, PersistentVolume, PersistentVolumeClaim, Pod, StorageClass
from fleetlog.eventlog.objects.selectors import Requirement
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.checks.volume_affinity import reach_of, spelled_reach, within
from fleetlog.projections.diagnosis.fixes.disks import new_volume
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy
from fleetlog.projections.diagnosis.model.amounts import amount
from fleetlog.projections.diagnosis.model.mounts import Binding, mounts_of, provisions
from fleetlog.projections.diagnosis.model.selectors import (
    HOSTNAME,
    Requirements,
    all_hold,
    labels_to_meet,
    requirements_of,
    spelled,
    unmet,
)
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.verdict import Change
from fleetlog.projections.diagnosis.words import distinct, listed

_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def is_reserved_for(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    holder, own = volume.spec.claim_ref, claim.metadata
    if holder is None:
        return False
    return (holder.namespace, holder.name) == (own.namespace, own.name) and holder.uid in ("", own.uid)


def _size(volume: PersistentVolume) -> int:
    return amount(volume.spec.capacity.get("storage"))


def _mismatch(volume: PersistentVolume, claim: PersistentVolumeClaim) -> str | None:
    """Why the volume cannot serve the claim on any node."""
    spec, wanted = volume.spec, claim.spec
    reserved = is_reserved_for(volume, claim)
    if spec.claim_ref and not reserved:
        return f"is {volume.status.phase}, and still refers to claim {spec.claim_ref.name}"
    if _size(volume) < amount(wanted.resources.requests.get("storage")):
        return f"has only {spec.capacity.get('storage')}"
    if spec.volume_mode != wanted.volume_mode:
        return f"has volumeMode {spec.volume_mode}"
    if volume.metadata.deleting:
        return "is being deleted"
    if reserved:
        return None
    if volume.status.phase != "Available":
        return f"is {volume.status.phase or 'not Available'}"
    if not all_hold(selector := requirements_of(wanted.selector) or (), volume.metadata.labels):
        return f"does not match the selector {spelled(selector)}"
    if lacking := [mode for mode in wanted.access_modes if mode not in spec.access_modes]:
        return f"lacks access mode {listed(lacking)}"
    return None


class _Demand:
    """One unbound claim, and where it can be met."""

    def __init__(self, claim: PersistentVolumeClaim, storage_class: StorageClass, world: World) -> None:
        self.claim, self.storage_class = claim, storage_class
        self.size = claim.spec.resources.requests.get("storage", "0")
        self.selected_node = claim.metadata.annotations.selected_node
        self.allowed: list[Requirements] = [
            tuple(Requirement(r.key, "In", r.values) for r in term.match_label_expressions)
            for term in storage_class.allowed_topologies
        ] or [()]
        name = storage_class.metadata.name
        self.of_class = [v for v in world.unbound_volumes() if v.spec.storage_class_name == name]
        suitable = [volume for volume in self.of_class if _mismatch(volume, claim) is None]
        self.suitable = [volume for volume in suitable if is_reserved_for(volume, claim)] or suitable
        # Local volumes come by the thousand, each for one host.
        self._by_host: dict[str | None, list[PersistentVolume]] = defaultdict(list)
        for volume in self.suitable:
            for host in _hosts(volume):
                self._by_host[host].append(volume)

    def free_volume(self, node: Node, taken: set[str]) -> PersistentVolume | None:
        near = self._by_host.get(node.metadata.labels.get(HOSTNAME, ""), []) + self._by_host.get(None, [])
        free = (v for v in near if v.metadata.name not in taken and within(reach_of(v), node))
        return min(free, key=_size, default=None)


def _hosts(volume: PersistentVolume) -> list[str | None]:
    """The hosts that may reach it; None stands for any."""
    named = (
        next((r.values for r in t if r.key == HOSTNAME and r.operator == "In"), (None,))
        for t in reach_of(volume)
    )
    return [host for hosts in named for host in hosts]


class VolumeSupply(Check):
    plugin = "VolumeBinding"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        demands = [
            _Demand(mount.claim, mount.storage_class, world)
            for mount in mounts_of(pod, world)
            if mount.binding is Binding.DELAYED and mount.claim and mount.storage_class
            if provisions(mount.storage_class) or world.sees(PersistentVolume)
        ]
        self._demands = sorted(demands, key=lambda demand: amount(demand.size))

    def _unmet(self, node: Node) -> list[tuple[_Demand, str]]:
        taken: set[str] = set()
        failed = []
        for demand in self._demands:
            name = demand.storage_class.metadata.name
            if demand.selected_node not in (None, node.metadata.name):
                failed.append((demand, f"provisioning has already begun for node {demand.selected_node}"))
            elif demand.selected_node is None and (volume := demand.free_volume(node, taken)):
                taken.add(volume.metadata.name)
            elif not provisions(demand.storage_class):
                failed.append((demand, f"class {name} has no provisioner and no free volume that matches"))
            elif not within(demand.allowed, node):
                failed.append(
                    (demand, f"the allowedTopologies of class {name} are {spelled_reach(demand.allowed)}")
                )
        return failed

    def refusals(self, node: Node) -> list[Refusal]:
        clause = "node(s) didn't find available persistent volumes to bind"
        return [Refusal("no-matching-volume", clause, reason) for _, reason in self._unmet(node)]

    def explain(self, code: str, scope: Scope) -> Finding:
        failed = dict(pair for node in scope.nodes for pair in self._unmet(node))
        headlines, culprits, details = [], [], []
        for demand, reason in failed.items():
            name = demand.claim.metadata.name
            headlines.append(f"its claim {name} lacks a {demand.size} volume on {scope}: {reason}")
            culprits += [name, demand.size, demand.storage_class.metadata.name, demand.selected_node or ""]
            culprits += [value for term in demand.allowed for r in term for value in r.values]
            if demand.of_class:
                details.append(f"volume {listed(_standing(volume, demand) for volume in demand.of_class)}")
        return Finding("; ".join(headlines), distinct(filter(None, culprits)), tuple(details))

    def remedies(self, node: Node) -> Iterator[Remedy]:
        demand, _ = self._unmet(node)[0]
        claim = demand.claim
        if demand.selected_node:
            text = f"remove the annotation {_SELECTED_NODE} from claim {claim.metadata.name}"
            change = Change("patch", claim.ref, {"metadata": {"annotations": {_SELECTED_NODE: None}}})
            yield Remedy("reselect", Cost.ADJUST, text, (change,))
        elif not provisions(demand.storage_class):
            yield from (_take_back(volume) for volume in demand.of_class if _was_for(volume, claim))
            yield new_volume(claim, node)

    def labels_for_new_node(self, like: Node) -> dict[str, str | None]:
        return labels_to_meet(
            tuple(r for demand, _ in self._unmet(like) for r in unmet(demand.allowed[0], like))
        )


def _was_for(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """Whether an earlier claim of the same name left it behind."""
    holder = volume.spec.claim_ref
    same_name = holder and (holder.namespace, holder.name) == (claim.metadata.namespace, claim.metadata.name)
    return bool(same_name) and not is_reserved_for(volume, claim)


def _take_back(volume: PersistentVolume) -> Remedy:
    text = f"remove claimRef.uid from volume {volume.metadata.name}, so that the claim gets its old data back"
    change = Change("patch", volume.ref, {"spec": {"claimRef": {"uid": None}}})
    return Remedy("take-back", Cost.ADJUST, text, (change,))


def _standing(volume: PersistentVolume, demand: _Demand) -> str:
    reason = _mismatch(volume, demand.claim) or f"is tied to {spelled_reach(reach_of(volume))}"
    return f"{volume.metadata.name} {reason}"
