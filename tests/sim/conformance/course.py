"""What the controller did in a log, without what depends on how fast the cluster was.

Left out, as timing:

- times, UIDs, versions and the names of volumes, and so the messages that quote them;
- a write that met a conflict, with the reason that announced it, and a re-read that led to no write;
- a wait or a `Provisioning` reason that lasted under a minute, as while a Pod starts;
- a handoff that met a conflict as it began, with its abandoning, and what follows for a kept volume;
- the keeping of a claim that was deleted by hand, which races with whoever deletes its Pod;
- Events that repeat a reason or an announcement;
- a capacity policy's samples, and the history that it writes for each.
"""

from datetime import timedelta
from itertools import groupby

from fleetlog.eventlog.records import Acted, Confirmed, Decided, subject_ref
from fleetlog.eventlog.records.actions import Announce, Confirm, Patch, Sample, WriteStatus
from tests.scenarios.transcript import describe

_LASTING = timedelta(minutes=1)
_REPORTS = ("MemberReplaced", "MemberDiskLost", "MemberForceDeleted", "DiskKept")


def course(entries):
    entries = list(entries)
    outcomes = (entry.record for entry in entries if isinstance(entry.record, Acted))
    overtaken = {acted.decision for acted in outcomes if acted.outcome == "conflict"}
    decisions = [
        entry for entry in entries if isinstance(entry.record, Decided) and _of_a_fleet(entry.record)
    ]
    decisions = [
        entry for entry in decisions if entry.position not in overtaken or entry.record.intent == "wait"
    ]
    end = entries[-1].at
    false_starts = set(_false_starts(entries, overtaken))
    actions = [found for found in _actions(entries) if found[0] not in false_starts]
    lines = [*actions, *_reasons(decisions, end), *_waits(decisions, end)]
    return [line for _, line in sorted(lines, key=lambda found: found[0])]


def writes_done(entries):
    """The part that not even a very slow machine can change, for the log of a test that has just run."""
    return [line for _, line in _actions(entries) if line.endswith("-> done")]


def _actions(entries):
    decisions, re_reads = {}, set()
    for entry in entries:
        record = entry.record
        if isinstance(record, Decided):
            decisions[entry.position] = record
        elif isinstance(record, Confirmed):
            re_reads.add(entry.position)
        elif isinstance(record, Acted) and record.outcome != "conflict":
            decided = decisions[record.decision]
            action = decided.actions[record.action]
            if _counts(action) and _of_a_fleet(decided) and decided.intent != "keep":
                on_a_re_read = " on a re-read" if re_reads.intersection(decided.evidence) else ""
                heading = f"{decided.intent} {decided.rule}".rstrip()
                yield record.decision, f"{heading}: {_describe(action)}{on_a_re_read} -> {record.outcome}"


def _false_starts(entries, overtaken):
    """The scheduler or a kubelet may write to a Pod between its reading, its mark and its delete."""
    spoiled = False
    for entry in entries:
        match entry.record:
            case Decided(intent="replace") if spoiled := entry.position in overtaken:
                yield entry.position
            case Decided(intent="abandon") if spoiled:
                yield entry.position


def _of_a_fleet(decided):
    return subject_ref(decided.subject).kind == "CelldFleet"


def _counts(action):
    if isinstance(action, Announce):
        return action.reason in _REPORTS
    return not isinstance(action, Confirm | WriteStatus | Sample) and describe(action) != "history"


def _describe(action):
    match action:
        case Patch() if action.target.kind == "PersistentVolume":
            return describe(action).partition("/")[0]
        case Patch(patch={"spec": {"replicas": replicas}}):
            return f"{describe(action)} to {replicas}"
    return describe(action)


def _reasons(decisions, end):
    spells = _spells([entry for entry in decisions if entry.record.reason], lambda found: found.reason, end)
    kept = [(position, reason) for position, reason, lasted in spells if lasted or reason != "Provisioning"]
    for reason, repeats in groupby(kept, key=lambda spell: spell[1]):
        yield next(repeats)[0], f"reason {reason}"


def _waits(decisions, end):
    def wait(decided):
        announced = f", announcing {decided.replacement.member}" if decided.replacement else ""
        return f"wait {decided.rule}{announced}" if decided.intent == "wait" else None

    return [(position, text) for position, text, lasted in _spells(decisions, wait, end) if text and lasted]


def _spells(decisions, view, end):
    """For each run of decisions that look alike: where it began, how they look, and whether it lasted."""
    firsts = [(next(run), value) for value, run in groupby(decisions, key=lambda entry: view(entry.record))]
    ends = [*(entry.at for entry, _ in firsts[1:]), end]
    return [
        (entry.position, value, until - entry.at >= _LASTING)
        for (entry, value), until in zip(firsts, ends, strict=True)
    ]
