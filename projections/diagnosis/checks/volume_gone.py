"""An ephemeral claim whose volume has gone is noticed late, node by node."""

from msgspec.structs import replace

from fleetlog.eventlog.objects import Node
from fleetlog.projections.diagnosis.checks.check import Refusal
from fleetlog.projections.diagnosis.checks.claims import Claims
from fleetlog.projections.diagnosis.checks.volume_affinity import binders_clause
from fleetlog.projections.diagnosis.model.mounts import Mount, mounts_of


class VolumeGone(Claims):
    plugin = "VolumeBinding"

    def _is_faulty(self, mount: Mount) -> bool:
        return mount.is_gone_unnoticed

    def refusals(self, node: Node) -> list[Refusal]:
        return [
            replace(fault, clause=binders_clause(mounts_of(self.pod, self.world), node))
            for fault in self.faults
        ]
