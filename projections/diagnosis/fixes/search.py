"""Finds the least disturbing steps that place a Pod, by trying them on copies of the world (D7)."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count

from msgspec import Struct

from fleetlog.eventlog.objects import Node, Pod
from fleetlog.projections.diagnosis.evaluation import Evaluation
from fleetlog.projections.diagnosis.fixes.new_node import NEW_NODE, new_node
from fleetlog.projections.diagnosis.fixes.remedy import Cost, Remedy, tried, would_last
from fleetlog.projections.diagnosis.verdict import Fix
from fleetlog.projections.diagnosis.words import sentence

_MAX_NODES = 5
_MAX_STEPS = 8
_MAX_TRIALS = 60
_MAX_PLANS = 3


class Step(Struct, frozen=True):
    remedy: Remedy
    codes: frozenset[str]
    """The refusals that it is meant to clear."""


class Plan(Struct, frozen=True):
    node: str
    steps: tuple[Step, ...] = ()

    @property
    def cost(self) -> int:
        return sum(step.remedy.cost for step in self.steps)

    @property
    def kinds(self) -> set[str]:
        return {step.remedy.kind for step in self.steps}

    def then(self, step: Step) -> "Plan":
        return Plan(self.node, (*self.steps, step))

    def as_fix(self) -> Fix:
        remedies = [step.remedy for step in self.steps]
        return Fix(
            sentence("; then ".join(remedy.text for remedy in remedies)),
            self.node,
            tuple(change for remedy in remedies for change in remedy.changes),
            any(remedy.cost is Cost.LOSE_DATA for remedy in remedies),
        )


def plans(evaluation: Evaluation, nodes: list[Node]) -> list[Plan]:
    """Plans that were seen to place the Pod, the cheapest first. None repeats another with more steps."""
    queue: list[tuple[int, int, Plan, Evaluation]] = []
    order = count()
    for plan in _first_steps(evaluation, _most_promising(evaluation, nodes)):
        heappush(queue, (plan.cost, next(order), plan, evaluation))
    found: list[Plan] = []
    trials = 0
    while queue and trials < _MAX_TRIALS and len(found) < _MAX_PLANS:
        _, _, plan, before = heappop(queue)
        if any(done.kinds <= plan.kinds for done in found):
            continue
        trials += 1
        after = _after(before, plan.steps[-1].remedy)
        node = after.world.nodes[plan.node]
        if not any(after.failures(node)):
            found.append(plan)
        elif len(plan.steps) < _MAX_STEPS and _made_progress(plan, before, after):
            for step in _next_steps(after, node):
                longer = plan.then(step)
                heappush(queue, (longer.cost, next(order), longer, after))
    return found


def _after(before: Evaluation, remedy: Remedy) -> Evaluation:
    world = tried(remedy, before.world.edited({before.pod.ref: before.pod}))
    metadata = before.pod.metadata
    return Evaluation(world.get(Pod, metadata.namespace, metadata.name) or before.pod, world)


def _made_progress(plan: Plan, before: Evaluation, after: Evaluation) -> bool:
    node, step = after.world.nodes[plan.node], plan.steps[-1]
    if plan.node not in before.world.nodes:
        return not step.codes <= {failed.refusal.code for failed in after.failures(node)}
    old, new = next(before.failures(before.world.nodes[plan.node])), next(after.failures(node))
    # Two claims can fail in the same words, so a different remedy counts as progress too.
    return old.refusal != new.refusal or step.remedy not in new.check.remedies(node)


def _most_promising(evaluation: Evaluation, nodes: list[Node]) -> list[Node]:
    """The nearest node for each way of failing. One that a Pod is leaving may need only patience."""

    def distance(node: Node) -> tuple[int, float]:
        failures = evaluation.by_node[node.metadata.name]
        return len(failures), sum(failed.refusal.gap for failed in failures)

    best: dict[tuple[object, ...], Node] = {}
    for node in sorted(nodes, key=distance):
        clauses = frozenset(failed.refusal.clause for failed in evaluation.by_node[node.metadata.name])
        emptying = any(pod.metadata.deleting for pod in evaluation.world.pods_on(node))
        size = node.status.allocatable.get("cpu")
        best.setdefault((clauses, emptying, size), node)
    return list(best.values())[:_MAX_NODES]


def _first_steps(evaluation: Evaluation, nodes: list[Node]) -> Iterator[Plan]:
    for node in nodes:
        yield from (Plan(node.metadata.name, (step,)) for step in _next_steps(evaluation, node))
        if remedy := new_node(evaluation, node):
            codes = frozenset(failed.refusal.code for failed in evaluation.failures(node))
            yield Plan(NEW_NODE, (Step(remedy, codes),))


def _next_steps(evaluation: Evaluation, node: Node) -> Iterator[Step]:
    check, refusal = next(evaluation.failures(node))
    remedies = (remedy for remedy in check.remedies(node) if would_last(remedy, evaluation.pod))
    return (Step(remedy, frozenset([refusal.code])) for remedy in remedies)
