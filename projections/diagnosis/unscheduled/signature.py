"""All that decides where a Pod fits, and nothing that differs between replicas for no such reason."""

from functools import cached_property

import msgspec
from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod
from fleetlog.projections.diagnosis.model.mounts import Binding, Mount, mounts_of
from fleetlog.projections.diagnosis.model.placed import Term
from fleetlog.projections.diagnosis.model.selectors import requirements_of
from fleetlog.projections.diagnosis.model.world import World


class Signatures:
    def __init__(self, world: World) -> None:
        self._world = world

    def of(self, pod: Pod, world: World) -> bytes:
        metadata, selected = pod.metadata, self._selected_by_others | _selected_by_itself(pod)
        return msgspec.json.encode(
            (
                metadata.namespace,
                metadata.controller,
                {key: value for key, value in metadata.labels.items() if key in selected},
                replace(pod.spec, volumes=()),
                [self._mount(pod, mount, world) for mount in mounts_of(pod, world)],
                # Room that is kept for a Pod, or taken by it, counts against every Pod but itself.
                metadata.name if pod.status.nominated_node_name or pod.spec.node_name else "",
            ),
            order="deterministic",
        )

    def _mount(self, pod: Pod, mount: Mount, world: World) -> object:
        claim, volume = mount.claim, mount.volume
        users = [user.metadata.name for user in world.pods_using(pod.metadata.namespace, mount.name)]
        ordinary = mount.binding in (Binding.BOUND, Binding.DELAYED, Binding.OVERDUE, Binding.CLASS_MISSING)
        if claim is None or not ordinary or users or mount.name in self._claims_with_a_volume_waiting:
            return mount.name
        # A StatefulSet names each replica's claim after the replica.
        name = mount.name.replace(pod.metadata.name, "*") if pod.metadata.controller else mount.name
        if mount.binding is not Binding.BOUND or volume is None:
            return name, mount.binding.name, claim.spec, claim.metadata.annotations
        driver = volume.spec.csi.driver if volume.spec.csi else bool(volume.spec.aws_elastic_block_store)
        return (
            name,
            replace(claim.spec, volume_name=""),
            volume.spec.node_affinity,
            volume.metadata.labels,
            driver,
        )

    @cached_property
    def _selected_by_others(self) -> set[str]:
        terms = self._world.repelling_terms() + [
            Term.of(term, other)
            for other in self._world.nominated_pods()
            for term in other.spec.affinity.pod_anti_affinity.required
        ]
        return {r.key for term in terms for r in term.labels or ()}

    @cached_property
    def _claims_with_a_volume_waiting(self) -> set[str]:
        return {
            volume.spec.claim_ref.name for volume in self._world.unbound_volumes() if volume.spec.claim_ref
        }


def _selected_by_itself(pod: Pod) -> set[str]:
    spreads = pod.spec.topology_spread_constraints
    selectors = [term.label_selector for term in pod.spec.affinity.pod_affinity.required]
    selectors += [spread.label_selector for spread in spreads]
    keys = {r.key for selector in selectors for r in requirements_of(selector) or ()}
    return keys.union(*(spread.match_label_keys for spread in spreads))
