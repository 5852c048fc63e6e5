"""Claims that stop the scheduler before it looks at any node (D10)."""

from collections.abc import Iterator
from difflib import get_close_matches

from fleetlog.eventlog.objects import Node, PersistentVolumeClaim, Pod, Ref, StorageClass
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope, joined
from fleetlog.projections.diagnosis.fixes.disks import class_remedies, fresh_disks, new_claim, new_volume
from fleetlog.projections.diagnosis.fixes.remedy import Remedy, removals
from fleetlog.projections.diagnosis.model.mounts import Binding, Mount, mounts_of, provisions
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.words import listed, pod_name

_CODES = {
    Binding.MISSING: "claim-missing",
    Binding.FOREIGN: "claim-missing",
    Binding.LOST: "claim-lost",
    Binding.VOLUME_GONE: "claim-lost",
    Binding.DELETING: "claim-deleting",
    Binding.CLASS_MISSING: "storage-class-missing",
    Binding.OVERDUE: "claim-unbound",
}


def _order_met(mount: Mount) -> int:
    """Three plugins look at the claims in turn, and the first complaint ends the attempt."""
    if mount.binding is Binding.MISSING and not mount.ephemeral:
        return 0
    return {Binding.CLASS_MISSING: 2, Binding.OVERDUE: 2, Binding.VOLUME_GONE: 3}.get(mount.binding, 1)


class Claims(Check):
    plugin = "PreFilter"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        self._faulty = sorted(filter(self._is_faulty, mounts_of(pod, world)), key=_order_met)
        self.faults = [Refusal(_CODES[m.binding], self._clause(m), self._detail(m)) for m in self._faulty]

    def _is_faulty(self, mount: Mount) -> bool:
        return mount.binding in _CODES and not mount.is_gone_unnoticed

    def refusals(self, node: Node) -> list[Refusal]:
        return self.faults

    def _detail(self, mount: Mount) -> str:
        return f"a claim is unusable ({mount.binding.name.lower().replace('_', ' ')})"

    def _clause(self, mount: Mount) -> str:
        claim, namespace = f'persistentvolumeclaim "{mount.name}"', self.pod.metadata.namespace
        volume = f'persistentvolume "{mount.claim.spec.volume_name}"' if mount.claim else ""
        match mount.binding:
            case Binding.MISSING if mount.ephemeral:
                return f"waiting for ephemeral volume controller to create the {claim}"
            case Binding.MISSING:
                return f"{claim} not found"
            case Binding.LOST:
                return f"{claim} bound to non-existent {volume}"
            case Binding.VOLUME_GONE:
                return f"{volume} not found"
            case Binding.DELETING:
                return f"{claim} is being deleted"
            case Binding.FOREIGN:
                pod = f"{namespace}/{self.pod.metadata.name}"
                return f"PVC {namespace}/{mount.name} was not created for pod {pod} (pod is not owner)"
        return "pod has unbound immediate PersistentVolumeClaims"

    def explain(self, code: str, scope: Scope) -> Finding:
        findings = [self._finding(mount) for mount in self._faulty if _CODES[mount.binding] == code]
        return joined(findings)

    def _finding(self, mount: Mount) -> Finding:
        name, claim = mount.name, mount.claim
        if claim is None:
            return self._missing(mount)
        volume, wanted = claim.spec.volume_name, claim.spec.storage_class_name or ""
        match mount.binding:
            case Binding.LOST | Binding.VOLUME_GONE:
                return Finding(
                    f"its claim {name} is bound to volume {volume}, which no longer exists", (name, volume)
                )
            case Binding.FOREIGN:
                return Finding(
                    f"its ephemeral volume needs the name {name}, which another claim has", (name,)
                )
            case Binding.DELETING:
                users = [pod_name(user, self.pod) for user in self._users(mount)]
                held = (f"the deletion waits for {listed(users)}, which still uses it",) if users else ()
                return Finding(f"its claim {name} is being deleted", (name, *users), held)
            case Binding.CLASS_MISSING:
                classes = listed(found.metadata.name for found in self.world.all(StorageClass))
                return Finding(
                    f"its claim {name} asks for StorageClass {wanted}, which does not exist",
                    (name, wanted),
                    (
                        f"the classes that exist: {classes}"
                        if classes
                        else "no StorageClass is in view at all",
                    ),
                )
        return _unbound(mount, claim)

    def _missing(self, mount: Mount) -> Finding:
        name, namespace = mount.name, self.pod.metadata.namespace
        if mount.ephemeral:
            return Finding(
                f"claim {name}, for its ephemeral volume, has not been created",
                (name,),
                ("the controller manager creates it, unless a quota or an admission policy refuses",),
            )
        claims = self.world.all(PersistentVolumeClaim)
        here = [claim.metadata.name for claim in claims if claim.metadata.namespace == namespace]
        details = [f"there is a claim named {near}" for near in get_close_matches(name, here, 1, 0.8)]
        if elsewhere := [claim.metadata.namespace for claim in claims if claim.metadata.name == name]:
            details.append(
                f"namespace {listed(elsewhere)} has one, but a Pod can use only its own namespace's"
            )
        if not claims:
            details.append("no claim is in view at all; if the input left claims out, this may be why")
        return Finding(f"its claim {name} does not exist in namespace {namespace}", (name,), tuple(details))

    def _users(self, mount: Mount) -> list[Pod]:
        return self.world.pods_using(self.pod.metadata.namespace, mount.name)

    def remedies(self, node: Node) -> Iterator[Remedy]:
        mount = self._faulty[0]
        if mount.claim is None:
            if not mount.ephemeral:
                yield new_claim(
                    Ref("PersistentVolumeClaim", self.pod.metadata.namespace, mount.name), self.world
                )
        elif mount.binding is Binding.DELETING and (users := self._users(mount)):
            yield from removals(self.pod, users)
        elif mount.binding in (Binding.LOST, Binding.VOLUME_GONE, Binding.DELETING):
            yield fresh_disks(self.pod, [mount], self.world)
        elif mount.binding is not Binding.FOREIGN and mount.volume is None:
            if mount.storage_class is None and not mount.claim.spec.volume_name:
                yield from class_remedies(mount.claim, self.world)
            yield new_volume(mount.claim, None)


def _unbound(mount: Mount, claim: PersistentVolumeClaim) -> Finding:
    name, volume, storage_class = mount.name, claim.spec.volume_name, mount.storage_class
    unbound = f"its claim {name} is not bound"
    if volume:
        holder = mount.volume.spec.claim_ref if mount.volume else None
        state = "does not match it" if mount.volume else "is not to be found"
        if holder and holder.uid != claim.metadata.uid:
            state = f"is reserved for claim {holder.namespace}/{holder.name}"
        return Finding(f"{unbound}: it names volume {volume}, which {state}", (name, volume))
    if storage_class is None:
        return Finding(f"{unbound}: it has no StorageClass, and no existing volume matches it", (name,))
    class_name, provisioner = storage_class.metadata.name, storage_class.provisioner
    if provisions(storage_class):
        reason = f"provisioner {provisioner} of class {class_name} has not made a volume for it"
    else:
        reason = f"class {class_name} has no provisioner, and no existing volume matches it"
    return Finding(f"{unbound}: {reason}", (name, class_name, provisioner))
