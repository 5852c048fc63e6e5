"""Older volumes state their zone and region in labels, not in a node affinity."""

from itertools import product

from fleetlog.eventlog.objects import Node, PersistentVolume
from fleetlog.eventlog.objects.selectors import Requirement
from fleetlog.projections.diagnosis.checks.check import Refusal
from fleetlog.projections.diagnosis.checks.volume_affinity import VolumeAffinity
from fleetlog.projections.diagnosis.model.mounts import Mount
from fleetlog.projections.diagnosis.model.selectors import Requirements

_SUCCESSORS = {
    f"failure-domain.beta.kubernetes.io/{part}": f"topology.kubernetes.io/{part}"
    for part in ("zone", "region")
}
_KEYS = (*_SUCCESSORS, *_SUCCESSORS.values())


def _answers(key: str, value: str) -> list[Requirements]:
    """A node may answer a beta label with its successor, but only if it lacks the beta label."""
    values = tuple(value.split("__"))
    same: Requirements = (Requirement(key, "In", values),)
    if key not in _SUCCESSORS:
        return [same]
    return [(Requirement(_SUCCESSORS[key], "In", values), Requirement(key, "DoesNotExist")), same]


class VolumeZone(VolumeAffinity):
    plugin = "VolumeZone"

    def reach(self, mount: Mount, volume: PersistentVolume) -> list[Requirements]:
        labels = {} if mount.ephemeral else volume.metadata.labels  # The scheduler overlooks these.
        choices = [_answers(key, value) for key, value in labels.items() if key in _KEYS]
        return [tuple(r for answer in answers for r in answer) for answers in product(*choices)]

    def clause(self, node: Node) -> str:
        return "node(s) had no available volume zone"

    def refusals(self, node: Node) -> list[Refusal]:
        # A node without any such label is taken to be in a cluster of one zone.
        return super().refusals(node) if any(key in node.metadata.labels for key in _KEYS) else []
