"""What every check offers: a verdict on a node, an explanation, and remedies to try."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

from msgspec import Struct

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.projections.diagnosis.fixes.remedy import Remedy
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.words import distinct

ANOTHER = "another"
"""Stands for a label value that no node has yet."""


class Refusal(Struct, frozen=True):
    code: str
    clause: str
    """In the scheduler's own words."""
    detail: str
    gap: float = 0
    """How far the node is from passing, to rank nodes that fail the same checks."""


class Scope(Struct, frozen=True):
    """The nodes that an explanation is about."""

    nodes: Sequence[Node]
    eligible: Sequence[Node]
    """All those that the Pod was meant for."""
    noun: str = "node"

    @property
    def everywhere(self) -> bool:
        return len(self.nodes) == len(self.eligible)

    def __str__(self) -> str:
        if len(self.nodes) == 1:
            name = self.nodes[0].metadata.name
            return f"the only {self.noun} ({name})" if self.everywhere else f"node {name}"
        if self.everywhere:
            return f"both {self.noun}s" if len(self.nodes) == 2 else f"all {len(self.nodes)} {self.noun}s"
        return f"{len(self.nodes)} of {len(self.eligible)} {self.noun}s"


class Finding(Struct, frozen=True):
    headline: str
    """A clause that can follow "The Pod cannot be scheduled:"."""
    culprits: tuple[str, ...]
    details: tuple[str, ...] = ()


def joined(findings: Sequence[Finding]) -> Finding:
    return Finding(
        "; ".join(finding.headline for finding in findings if finding.headline),
        distinct(culprit for finding in findings for culprit in finding.culprits),
        distinct(detail for finding in findings for detail in finding.details),
    )


class Check(ABC):
    """One check of one Pod. Whatever does not depend on the node is worked out once."""

    plugin: ClassVar[str]

    def __init__(self, pod: Pod, world: World) -> None:
        self.pod = pod
        self.world = world

    @abstractmethod
    def refusals(self, node: Node) -> Sequence[Refusal]: ...

    @abstractmethod
    def explain(self, code: str, scope: Scope) -> Finding:
        """Why the nodes in scope, all of which it refused with this code, were refused."""

    @abstractmethod
    def remedies(self, node: Node) -> Iterable[Remedy]:
        """Steps that may clear a refusal of this node. They are tried before any is offered."""

    def labels_for_new_node(self, like: Node) -> dict[str, str | None]:
        """How a new node's labels would have to differ from those of one that was refused."""
        return {}
