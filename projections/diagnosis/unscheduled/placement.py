"""Where a Pod could go and why not, by the objects alone. Replicas share one answer."""

import re
from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod, Ref
from fleetlog.projections.diagnosis.checks.check import Finding, Scope
from fleetlog.projections.diagnosis.checks.claims import Claims
from fleetlog.projections.diagnosis.evaluation import Evaluation
from fleetlog.projections.diagnosis.fixes.search import Plan, plans
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.unscheduled.noise import Blame
from fleetlog.projections.diagnosis.verdict import Cause, Failure, Fix, NodeVerdict, Noise
from fleetlog.projections.diagnosis.words import sentence


class Reason(Struct, frozen=True):
    """A cause, with the clause that stands for it in the leading sentence."""

    headline: str
    cause: Cause


class Advice(Struct, frozen=True):
    """The part of a placement that names the Pod or its claims."""

    reasons: tuple[Reason, ...] = ()
    fixes: tuple[Fix, ...] = ()
    tally: dict[str, int | None] | None = None


class Placement(Struct, frozen=True):
    advice: Advice
    nodes: tuple[NodeVerdict, ...] = ()
    fitting: list[str] = []
    codes: frozenset[str] = frozenset()
    """Of every refusal, be it cause or noise."""
    noise: tuple[Noise, ...] = ()
    stacked: bool = False
    waiting_suffices: bool = False


def reason(code: str, finding: Finding, nodes: Iterable[str] = (), fix: str | None = None) -> Reason:
    summary = " ".join(map(sentence, (finding.headline, *finding.details)))
    return Reason(finding.headline, Cause(code, summary, finding.culprits, tuple(nodes), fix))


def placement(pod: Pod, world: World) -> Placement:
    evaluation = Evaluation(pod, world)
    if not world.nodes:
        claims = evaluation.check(Claims)
        codes = dict.fromkeys(fault.code for fault in claims.faults)
        reasons = tuple(reason(code, claims.explain(code, Scope((), ()))) for code in codes)
        return Placement(Advice(reasons, tally=evaluation.predicted_tally()), codes=frozenset(codes))
    nodes = tuple(
        NodeVerdict(name, tuple(Failure(refusal.code, refusal.detail) for _, refusal in failures))
        for name, failures in evaluation.by_node.items()
    )
    if evaluation.fitting:
        return Placement(Advice(), nodes, evaluation.fitting)
    blame = Blame(evaluation)
    found = plans(evaluation, blame.nearest)
    reasons = tuple(
        reason(
            code,
            blame.finding(code),
            (n.metadata.name for n in blame.nodes_failing(code)),
            _part(found, code),
        )
        for code in blame.codes
    )
    return Placement(
        Advice(reasons, tuple(plan.as_fix() for plan in found), evaluation.predicted_tally()),
        nodes,
        codes=frozenset(failure.code for node in nodes for failure in node.failures),
        noise=tuple(blame.noise),
        stacked=blame.stacked,
        waiting_suffices=bool(found) and found[0].kinds == {"wait"},
    )


def _part(found: list[Plan], code: str) -> str | None:
    """What the best plan that deals with this cause does about it."""
    for plan in found:
        steps = [step for step in plan.steps if code in step.codes]
        # Adding a node is tried against every refusal, and later steps clear those that it left.
        own = [step for step in steps if len(step.codes) == 1] or steps
        if own:
            return sentence("; then ".join(step.remedy.text for step in own))
    return None


def for_replica(shared: Placement, original: Ref, replica: Ref, claims: dict[str, str]) -> Placement:
    """The same placement, naming another Pod and its claims."""
    advice = shared.advice
    if claims := {old: new for old, new in claims.items() if old != new}:
        names = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, claims))})(?![\w-])")
        bare = tuple(replace(r, cause=replace(r.cause, nodes=())) for r in advice.reasons)
        text = msgspec.json.encode(replace(advice, reasons=bare)).decode()
        renamed = msgspec.json.decode(names.sub(lambda found: claims[found[0]], text), type=Advice)
        pairs = zip(renamed.reasons, advice.reasons, strict=True)
        advice = replace(
            renamed,
            reasons=tuple(
                replace(new, cause=replace(new.cause, nodes=old.cause.nodes)) for new, old in pairs
            ),
        )
    fixes = tuple(
        replace(
            fix, changes=tuple(replace(c, target=replica) if c.target == original else c for c in fix.changes)
        )
        for fix in advice.fixes
    )
    return replace(shared, advice=replace(advice, fixes=fixes))
