"""A ReadWriteOncePod claim serves one Pod in the whole cluster (D10)."""

from collections.abc import Iterator

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.fixes.remedy import Remedy, removals
from fleetlog.projections.diagnosis.model.mounts import mounts_of
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.words import distinct, listed, pod_name

_CLAUSE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
    " already in-use by another pod"
)


class VolumeInUse(Check):
    plugin = "VolumeRestrictions"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        self._uses = [
            (mount.name, user)
            for mount in mounts_of(pod, world)
            if mount.claim and "ReadWriteOncePod" in mount.claim.spec.access_modes
            for user in world.pods_using(pod.metadata.namespace, mount.name)
            if user.spec.node_name in world.nodes  # The scheduler forgets the Pods of a deleted node.
        ]
        self._refusals = [
            Refusal("volume-in-use", _CLAUSE, f"a ReadWriteOncePod claim is used by {user.metadata.name}")
            for _, user in self._uses
        ]

    def refusals(self, node: Node) -> list[Refusal]:
        return self._refusals

    def explain(self, code: str, scope: Scope) -> Finding:
        claims = distinct(name for name, _ in self._uses)
        users = distinct(pod_name(user, self.pod) for _, user in self._uses)
        places = (
            f"{user.metadata.name} on {user.spec.node_name}"
            + (" (terminating)" if user.metadata.deleting else "")
            for _, user in self._uses
        )
        return Finding(
            f"its ReadWriteOncePod claim {listed(claims)} is in use by {listed(places)}", claims + users
        )

    def remedies(self, node: Node) -> Iterator[Remedy]:
        return removals(self.pod, list({user.ref: user for _, user in self._uses}.values()))
