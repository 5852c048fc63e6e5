"""Older volumes state their zone and region in labels, not in a node affinity."""

from itertools import product

from fleetlog.eventlog.objects import Node, PersistentVolume
from fleetlog.eventlog.objects.selectors import Requirement
from fleetlog.projections.diagnosis.checks.check import Refusal
from fleetlog.projections.diagnosis.checks.volume_affinity import VolumeAffinity
from fleetlog.projections.diagnosis.selectors import Requirements

# Each label of a volume, with the labels of a node that can answer it.
_KEYS = {
    **{f"topology.kubernetes.io/{part}": (f"topology.kubernetes.io/{part}",) for part in ("zone", "region")},
    **{
        f"failure-domain.beta.kubernetes.io/{part}": (
            f"topology.kubernetes.io/{part}",
            f"failure-domain.beta.kubernetes.io/{part}",
        )
        for part in ("zone", "region")
    },
}


class VolumeZone(VolumeAffinity):
    plugin = "VolumeZone"
    clause = "node(s) had no available volume zone"

    def reach(self, volume: PersistentVolume) -> list[Requirements]:
        choices = [
            [Requirement(key, "In", tuple(value.split("__"))) for key in _KEYS[label]]
            for label, value in volume.metadata.labels.items()
            if label in _KEYS
        ]
        return list(product(*choices))

    def refusals(self, node: Node) -> list[Refusal]:
        # A node without any such label is taken to be in a cluster of one zone.
        return super().refusals(node) if any(key in node.metadata.labels for key in _KEYS) else []
