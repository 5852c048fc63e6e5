"""Weighs the evaluation against what the scheduler and others have said, for a Pod without a node."""

from datetime import timedelta

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.meta import condition
from fleetlog.projections.counts import counted
from fleetlog.projections.diagnosis.blind_spots import DEFAULT_SCHEDULER
from fleetlog.projections.diagnosis.checks.check import Finding
from fleetlog.projections.diagnosis.messages.tally import Tally
from fleetlog.projections.diagnosis.model.mounts import Binding, mounts_of
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.unscheduled import queueing, scheduler_message
from fleetlog.projections.diagnosis.unscheduled.placement import Placement, Reason, reason
from fleetlog.projections.diagnosis.verdict import Cause, Noise
from fleetlog.projections.diagnosis.words import listed


class Evidence(Struct, frozen=True):
    pod: Pod
    world: World
    placement: Placement
    message: str | None
    tally: Tally | None
    provisioning: list[Cause]
    age: timedelta

    @property
    def judged(self) -> bool:
        """Whether a scheduler has tried the Pod."""
        tried = condition(self.pod.status.conditions, "PodScheduled") is not None
        return tried or self.message is not None or bool(self.provisioning and self.placement.fitting)


def reasons(evidence: Evidence) -> list[Reason]:
    pod, placement = evidence.pod, evidence.placement
    found = list(placement.advice.reasons)
    if pod.spec.scheduling_gates:
        return [queueing.gated(pod), *found]
    if _is_preempting(evidence):
        return [queueing.preempting(pod, evidence.world)]
    codes = {known.cause.code for known in found}
    if "storage-class-missing" not in codes:
        found += [Reason(cause.headline, cause) for cause in evidence.provisioning if cause.code not in codes]
    found += _stated_only(evidence, found)
    name = pod.spec.scheduler_name
    unknown_scheduler = name != DEFAULT_SCHEDULER and not evidence.world.has_placed_pods(name)
    if not evidence.judged and unknown_scheduler:
        return [queueing.unattended(pod, evidence.age), *found]
    if found:
        return found
    if not evidence.world.nodes and evidence.message is None and not evidence.world.placed_pods():
        detail = "if the input merely left the Nodes out, add them and ask again"
        return [reason("no-nodes", Finding("no node is in view, and no Pod in view has one", (), (detail,)))]
    if evidence.message:
        return [reason("other", Finding(f"the scheduler says: {evidence.message}", ()))]
    return [] if evidence.judged else [queueing.unattended(pod, evidence.age)]


def _is_preempting(evidence: Evidence) -> bool:
    """A nomination can outlive its use, as when the node has since been cordoned."""
    pod, placement = evidence.pod, evidence.placement
    name = pod.status.nominated_node_name
    if not name or evidence.provisioning:
        return False
    failures = next((node.failures for node in placement.nodes if node.name == name), None)
    if failures is None:
        return not placement.nodes
    eased = all(failure.code in queueing.EASED_BY_PREEMPTION for failure in failures)
    return not failures or (eased and bool(queueing.victims(pod, evidence.world)))


def _stated_only(evidence: Evidence, found: list[Reason]) -> list[Reason]:
    """Causes that rest on the scheduler's word, because the objects in view cannot show them."""
    placement, tally = evidence.placement, evidence.tally
    if tally is None or (placement.fitting and evidence.provisioning):
        return []
    accounted = {
        scheduler_message.family(code) for code in (*placement.codes, *(known.cause.code for known in found))
    }
    if "storage-class-missing" in accounted:
        accounted.add("claim-unbound")
    if placement.fitting:
        accounted.clear()
    elif placement.nodes and not _has_unseen_claims(evidence):
        # Every node is ruled out by what is in view. A clause beyond that is old, or is not evaluated.
        accounted |= {clause.code for clause in tally.clauses} - {"other"}
    stated = []
    for code, clauses in scheduler_message.stated_causes(tally).items():
        if scheduler_message.family(code) not in accounted:
            headline = f"the scheduler reports {listed(repr(str(clause)) for clause in clauses)}"
            detail = "the objects in view do not show this"
            finding = (
                Finding("the cluster has no nodes", ())
                if code == "no-nodes"
                else Finding(headline, (), (detail,))
            )
            stated.append(reason(code, finding))
    return stated


def _has_unseen_claims(evidence: Evidence) -> bool:
    return any(mount.binding is Binding.UNKNOWN for mount in mounts_of(evidence.pod, evidence.world))


def is_fully_seen(evidence: Evidence, found: list[Reason]) -> bool:
    """Whether the evaluation covers all that is in the way, so that a fix which passes it can be trusted."""
    covered = {
        *evidence.placement.codes,
        "scheduling-gate",
        "no-scheduler",
        "preemption-pending",
        "provisioning",
    }
    unseen = evidence.pod.spec.resource_claims or _has_unseen_claims(evidence) or not evidence.world.sees(Pod)
    return not unseen and all(known.cause.code in covered for known in found)


def disagreement(evidence: Evidence, codes: list[str]) -> str | None:
    placement, tally = evidence.placement, evidence.tally
    # These come before or after the checks of nodes, and the message about those is then beside the point.
    elsewhere = {"scheduling-gate", "preemption-pending"} | ({"provisioning"} if placement.fitting else set())
    if tally is None or not placement.nodes or not elsewhere.isdisjoint(codes):
        return None
    return scheduler_message.disagreement(
        tally, placement.advice.tally, placement.fitting, len(placement.nodes)
    )


def causes_and_noise(evidence: Evidence, found: list[Reason]) -> tuple[tuple[Cause, ...], tuple[Noise, ...]]:
    """No code is both. Where one would be, its noise becomes a remark on the cause."""
    noise = list(evidence.placement.noise)
    if evidence.tally and (evidence.placement.fitting or not evidence.placement.nodes):
        noise = scheduler_message.stated_noise(evidence.tally)
    causes = []
    for cause in (known.cause for known in found):
        beside = listed(entry.summary for entry in noise if entry.code == cause.code)
        causes.append(
            replace(cause, summary=f"{cause.summary} Beside the point: {beside}.") if beside else cause
        )
    codes = {cause.code for cause in causes}
    return tuple(causes), tuple(entry for entry in noise if entry.code not in codes)


def leading_sentence(evidence: Evidence, found: list[Reason]) -> str:
    name, placement = evidence.pod.metadata.name, evidence.placement
    if not found:
        if placement.fitting:
            return f"{name} fits on {listed(placement.fitting, 2)}, and nothing in view keeps it from there."
        return f"{name} has no node, and nothing in view says why."
    stacked = placement.stacked or found[0].cause.code in ("scheduling-gate", "no-scheduler")
    if len(found) > 2 and not stacked:
        first = found[0].headline.removesuffix(".")
        return f"{name} cannot be scheduled, for {len(found)} reasons; the first is that {first}."
    shown = [known.headline for known in found[:2]]
    text = ("; and behind that, " if stacked else "; and ").join(shown)
    if len(found) > len(shown):
        text += f"; and {counted(len(found) - len(shown), 'more cause')}"
    passing = found[0].cause.code in ("preemption-pending", "no-scheduler", "scheduling-gate", "provisioning")
    return f"{name} {'has no node yet' if passing else 'cannot be scheduled'}: {text.removesuffix('.')}."
