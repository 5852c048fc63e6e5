"""What the scheduler itself said about a Pod (D3), and how that compares with the evaluation (D14)."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from fleetlog.eventlog.objects import Event, Pod
from fleetlog.eventlog.objects.meta import condition
from fleetlog.projections.diagnosis.messages.clause_wordings import code_of
from fleetlog.projections.diagnosis.messages.tally import Clause, Tally, parse_tally
from fleetlog.projections.diagnosis.recency import newest_first
from fleetlog.projections.diagnosis.verdict import Noise
from fleetlog.projections.diagnosis.words import listed

# Versions differ in whether they name a taint, and so in the code that its clause gets.
_TAINT_CODES = ("node-not-ready", "node-pressure", "node-cordoned")


def scheduler_message(pod: Pod, events: Iterable[Event]) -> str | None:
    scheduled = condition(pod.status.conditions, "PodScheduled")
    if scheduled and not scheduled.true and scheduled.message:
        return scheduled.message
    # Karpenter uses the same reason, but has no tally.
    refusals = (event.message for event in newest_first(events) if event.reason == "FailedScheduling")
    return next(filter(parse_tally, refusals), None)


def family(code: str) -> str:
    return "untolerated-taint" if code in _TAINT_CODES else code


def stated_causes(tally: Tally) -> dict[str, list[Clause]]:
    by_code = defaultdict(list)
    for clause in tally.clauses:
        if not clause.noise:
            by_code[clause.code].append(clause)
    return by_code


def stated_noise(tally: Tally) -> list[Noise]:
    return [Noise(clause.code, str(clause)) for clause in tally.clauses if clause.noise]


def disagreement(
    tally: Tally, predicted: dict[str, int | None] | None, fitting: list[str], nodes: int
) -> str | None:
    """Compares meanings and counts, since the wording differs between versions."""
    if predicted is None:
        return (
            f"By what is in view it fits on {listed(fitting, 2)}. Either the cluster has changed since"
            " the scheduler last tried, or it knows something that is not in view."
        )
    ours = [Clause(count, code_of(text), text) for text, count in predicted.items()]
    if tally.cut_short or _counts(ours) == _counts(tally.clauses):
        return None
    if any(clause.count is None for clause in ours) and _counts(ours).keys() == _counts(tally.clauses).keys():
        return None
    changed = tally.nodes not in (None, nodes)
    reason = (
        f"it saw {tally.nodes} nodes, and {nodes} are in view"
        if changed
        else "its message may be out of date"
    )
    return f'The objects in view give "{", ".join(map(str, ours))}"; {reason}.'


def _counts(clauses: Iterable[Clause]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for clause in clauses:
        counts[family(clause.code)] += clause.count or 0
    return dict(counts)
