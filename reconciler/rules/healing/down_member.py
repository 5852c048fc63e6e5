"""H1: the one member that has been down for the whole delay gets a fresh disk. H2, H3 and B1 say when not."""

from datetime import datetime

from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.fleet import Replacement
from fleetlog.projections.times import rfc3339, round_up
from fleetlog.reconciler.rules.healing import handoff
from fleetlog.reconciler.rules.healing.delay_after_hold import delay_begins
from fleetlog.reconciler.rules.healing.disk_not_at_fault import NO_BOUND_CLAIM, disk_not_at_fault
from fleetlog.reconciler.rules.healing.futile import unless_futile
from fleetlog.reconciler.rules.healing.hold_annotation import hold_on
from fleetlog.reconciler.rules.healing.only_disk import only_disk
from fleetlog.reconciler.rules.healing.scope import Patient, Scope
from fleetlog.reconciler.rules.healing.several_down import several_down
from fleetlog.reconciler.rules.healing.wait_for_scheduler import fresh_disk_wait
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.settings import Settings


def down_member(scope: Scope, now: datetime, settings: Settings) -> Step | None:
    """The replacement, its announcement, or the rule that forbids it. None if there is no disk to judge."""
    down = scope.set.down
    if not down:
        return None
    facts = {"members down": ", ".join(member.name for member in down)}

    def spared(rule: str, because: str) -> Step:
        return Step("wait", rule, facts=facts | {"not replaced": because})

    if because := several_down(scope):
        return spared("H3", because)
    member, others = down[0], scope.set.others(down[0])
    if because := only_disk(scope, member):
        return spared("B1", because)
    pod, patient, since = scope.live_pod(member), scope.patient(member), member.health.since
    if pod is None and patient and (patient.disk.state == "deleting" or scope.volume_lost(patient.disk)):
        return None  # Its disk goes in any case, and H7 or H4 says what is awaited.
    if pod is None or since is None:
        return spared(
            "H1", f"its Pod is {member.health.state if member.health.state != 'down' else 'not ours'}"
        )
    if patient is None:
        return spared("H2", NO_BOUND_CLAIM)
    if because := disk_not_at_fault(patient, pod, settings):
        return spared("H2", because)
    ready_since = [other.health.since for other in others if other.health.since]
    if len(ready_since) < len(others):
        return spared("H1", "it is not known since when the others have been ready")
    facts |= {
        "member": member.name,
        "down since": rfc3339(since),
        "replacement delay": str(settings.replacement_delay),
        "others ready since": rfc3339(max(ready_since)),
        "survivor window": str(settings.survivor_window),
        "disk": "bound, and older than its Pod",
    }
    step = _replace_when_due(scope, patient, pod, since, max(ready_since), facts, now, settings)
    return unless_futile(step, scope, patient, pod, now) if settings.hold_futile_replacements else step


def _replace_when_due(
    scope: Scope,
    patient: Patient,
    pod: Pod,
    down_since: datetime,
    others_ready_since: datetime,
    facts: dict[str, str],
    now: datetime,
    settings: Settings,
) -> Step:
    hold = hold_on(scope, patient, now)
    if hold.ends:
        facts = facts | {"hold ends" if hold.by else "hold ended": rfc3339(hold.ends)}
    delay_ends = round_up(delay_begins(down_since, hold.ends) + settings.replacement_delay)
    due = max(delay_ends, round_up(others_ready_since + settings.survivor_window))

    def announced(rule: str, held_by: str, wake: datetime | None, waiting_for: str) -> Step:
        return Step(
            "wait",
            rule,
            message=hold.note,
            replacement=Replacement(
                pod.metadata.name, patient.disk.name, None if hold.open_ended else due, held_by
            ),
            wake=wake,
            facts=facts | {"waiting for": waiting_for},
            evidence=hold.evidence,
        )

    if hold.by:
        return announced("B9", hold.by, hold.ends, f"the hold by {hold.by} to end")
    if now < due and due > delay_ends:
        return announced(
            "H1", "survivor-window", due, f"the others to have been ready long enough, at {rfc3339(due)}"
        )
    if now < due:
        rule = "B10" if hold.ends and hold.ends > down_since else "H1"
        return announced(rule, "", due, f"the delay to end at {rfc3339(due)}")
    if waiting_for := fresh_disk_wait(scope, patient.member):
        return announced("H5", "scheduler", None, waiting_for)
    return handoff.begin(scope, patient, pod, handoff.cause_of(scope, patient), facts | {"due": rfc3339(due)})
