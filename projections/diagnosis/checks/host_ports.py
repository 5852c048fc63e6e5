"""A host port can be held by one Pod of a node, for each protocol and address."""

from collections.abc import Iterator

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.eventlog.objects.pod import Port
from fleetlog.projections.diagnosis.checks.check import Check, Finding, Refusal, Scope
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy, removals, respecify
from fleetlog.projections.diagnosis.model.amounts import is_sidecar
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.words import NAMED_AT_MOST, distinct, listed, pod_name

_ANY_ADDRESS = ("", "0.0.0.0")


def _host_ports(pod: Pod) -> list[Port]:
    running = (*pod.spec.containers, *filter(is_sidecar, pod.spec.init_containers))
    return [port for container in running for port in container.ports if port.host_port > 0]


def _collide(one: Port, other: Port) -> bool:
    same_address = (
        one.host_ip == other.host_ip or one.host_ip in _ANY_ADDRESS or other.host_ip in _ANY_ADDRESS
    )
    return same_address and (one.host_port, one.protocol) == (other.host_port, other.protocol)


def _spelled(port: Port) -> str:
    return f"{port.host_port}/{port.protocol}"


class HostPorts(Check):
    plugin = "NodePorts"

    def __init__(self, pod: Pod, world: World) -> None:
        super().__init__(pod, world)
        self._wanted = _host_ports(pod)

    def _holders(self, node: Node) -> list[tuple[Port, Pod]]:
        return [
            (port, other)
            for other in (self.world.rivals(self.pod, node) if self._wanted else ())
            for held in _host_ports(other)
            for port in self._wanted
            if _collide(port, held)
        ]

    def refusals(self, node: Node) -> list[Refusal]:
        clause = "node(s) didn't have free ports for the requested pod ports"
        return [
            Refusal("host-port", clause, f"port {_spelled(port)} is held by {pod_name(other, self.pod)}")
            for port, other in self._holders(node)
        ]

    def explain(self, code: str, scope: Scope) -> Finding:
        held = [pair for node in scope.nodes for pair in self._holders(node)]
        ports = distinct(_spelled(port) for port, _ in held)
        holders = distinct(pod_name(other, self.pod) for _, other in held)
        headline = f"host port {listed(ports)} is already taken on {scope}, by {listed(holders, 2)}"
        return Finding(headline, ports + holders[:NAMED_AT_MOST])

    def remedies(self, node: Node) -> Iterator[Remedy]:
        held = self._holders(node)
        yield from removals(self.pod, list({other.ref: other for _, other in held}.values()))
        taken = {port for port, _ in held}
        groups = {"containers": self.pod.spec.containers, "initContainers": self.pod.spec.init_containers}
        spec = {
            field: patches
            for field, containers in groups.items()
            if (
                patches := [
                    {"name": c.name, "ports": None} for c in containers if taken.intersection(c.ports)
                ]
            )
        }
        text = f"stop asking for host port {listed(_spelled(port) for port, _ in held)}"
        yield respecify(self.pod, "no-host-port", Cost.RELAX, text, spec)
