"""A diagnosis in words: one sentence, the causes, the fix, and what could not be seen."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from fleetlog.cli.moment import Where
from fleetlog.cli.output import print_line, print_wrapped
from fleetlog.cli.why.began import Triggers, sentences
from fleetlog.cli.why.fixes import print_fixes
from fleetlog.cli.wording.kept import taking_room
from fleetlog.projections.counts import counted, length
from fleetlog.projections.diagnosis.groups import SharedCause
from fleetlog.projections.diagnosis.result import Cause, Diagnosis, NodeResult
from fleetlog.projections.diagnosis.words import listed, sentence
from fleetlog.projections.times import rfc3339

_BEFORE_A_COMMAND = re.compile(r"(?<=:) (?=kubectl |fleetlog )")
_MOST_UNLIKE_PODS = 20
_WAITING = {True: "Helps. ", False: "Will not help. ", None: ""}
_FRESH_DISK = {
    True: "Would let the Pod be placed, without the old disk's data.",
    False: "Would not help, so keep this one.",
}
_FUTILE = (
    "Would fit on no node either, so keep this one. The controller may replace it all the same,"
    " unless it runs with --hold-futile-replacements."
)


def print_group(group: SharedCause, began: Triggers, now: datetime, where: Where, *, nodes: bool) -> None:
    first = group.diagnoses[0]
    print_wrapped(group.summary, bold=True)
    if first.stage == "started":
        _print_fresh_disk(first)
        return
    print_line()
    _print_pods(group, now)
    for text in sentences(group.pods, began, now):
        _field("Began", text)
    if not group.alike:
        first = _in_common(group.diagnoses)
    _print_causes(first)
    if first.rollout:
        print_step("Rollout", first.rollout)
    if first.kept_in_the_way:
        _field("Kept disks", taking_room(first.kept_in_the_way))
    for purpose, command in first.commands.items():
        print_line(f"  {f'To {purpose}:':12}{command}")  # On one line, to be pasted.
    if first.preemption:
        _field("Preemption", first.preemption.summary)
    if first.waiting:
        _field("Waiting", _WAITING[first.waiting.helps] + first.waiting.reason)
    _print_fresh_disk(first)
    if first.noise:
        _field("Noise", sentence("; ".join(noise.summary.removesuffix(".") for noise in first.noise)))
    if first.not_evaluated:
        _field("Unchecked", sentence(listed(first.not_evaluated)))
    if first.scheduler_message and (first.disagreement or not first.nodes):
        _field("Scheduler", first.scheduler_message)
    if first.disagreement:
        _field("But", first.disagreement)
    if first.next_step:
        print_step("Next", first.next_step)
    if not group.alike and first.stage == "unscheduled":
        again = where.fleetlog("why", first.pod) or "ask about each by name."
        print_step("More", f"Each Pod may have other ways out: {again}")
    if nodes:
        print_nodes(first.nodes)


def _print_pods(group: SharedCause, now: datetime) -> None:
    found = group.diagnoses
    since = min((diagnosis.since for diagnosis in found if diagnosis.since), default=None)
    stage = found[0].stage if all(it.stage == found[0].stage for it in found) else "stuck"
    waited = f", {stage} since {rfc3339(since)} ({length((now - since).total_seconds())})" if since else ""
    names = listed((diagnosis.pod for diagnosis in found), 3 if group.alike else _MOST_UNLIKE_PODS)
    _field("Pod" if len(found) == 1 else f"{len(found):,} Pods", names + waited)
    if group.behind:
        _field("Behind it", f"Not created until this is put right: {listed(it.pod for it in group.behind)}.")


def _in_common(diagnoses: list[Diagnosis]) -> Diagnosis:
    """What holds for each of these Pods, which have the same causes and little else."""
    first = diagnoses[0]
    ways = [{fix.summary for fix in (it.fix, *it.alternatives) if fix} for it in diagnoses]
    common = set.intersection(*ways)
    fixes = [fix for fix in (first.fix, *first.alternatives) if fix and fix.summary in common]
    causes = [
        Cause(
            alike[0].code,
            alike[0].summary if len({it.summary for it in alike}) == 1 else sentence(alike[0].shared),
            fix=alike[0].fix if len({it.fix for it in alike}) == 1 else None,
        )
        for alike in zip(*(diagnosis.causes for diagnosis in diagnoses), strict=True)
    ]
    return Diagnosis(
        first.pod,
        first.stage,
        first.summary,
        causes=tuple(causes),
        fix=fixes[0] if fixes else None,
        alternatives=tuple(fixes[1:]),
        nodes=first.nodes,
        waiting=first.waiting if all(it.waiting == first.waiting for it in diagnoses) else None,
    )


def _print_causes(diagnosis: Diagnosis) -> None:
    for cause in diagnosis.causes:
        _field("Cause", f"{cause.summary} [{cause.code}]")
        if cause.fix and diagnosis.fix is None:
            print_step("Next", cause.fix)
    print_fixes(diagnosis)


def _print_fresh_disk(diagnosis: Diagnosis) -> None:
    if diagnosis.futile_replacement:
        _field("Fresh disk", _FUTILE)
    elif diagnosis.fresh_disk_helps is not None:
        _field("Fresh disk", _FRESH_DISK[diagnosis.fresh_disk_helps])


def print_step(label: str, text: str) -> None:
    """A command that ends the text gets a line of its own, to be pasted."""
    words, *command = _BEFORE_A_COMMAND.split(text, maxsplit=1)
    _field(label, words)
    for line in command:
        print_line(f"{'':16}{line}")


def _field(label: str, text: str) -> None:
    print_wrapped(text, f"  {label + ':':12}")


_MOST_GROUPS = 20
_MOST_DETAILS = 3


def print_nodes(nodes: Sequence[NodeResult]) -> None:
    """Nodes that fail the same checks share a block, so the table's size follows the causes."""
    groups: dict[tuple[str, ...], list[NodeResult]] = {}
    for node in nodes:
        groups.setdefault(tuple(dict.fromkeys(failure.code for failure in node.failures)), []).append(node)
    nearest_first = sorted(groups, key=lambda codes: (len(codes), -len(groups[codes]), codes))
    width = max((len(code) for codes in groups for code in codes), default=0)
    for codes in nearest_first[:_MOST_GROUPS]:
        group = groups[codes]
        print_line()
        print_wrapped(listed((node.name for node in group), 3), f"  {counted(len(group), 'node')}: ")
        if not codes:
            print_line("    every check passes")
        for code in codes:
            for index, detail in enumerate(_details(code, group)):
                print_wrapped(detail, f"    {'' if index else code:{width}}  ")
    if rest := nearest_first[_MOST_GROUPS:]:
        more = counted(sum(len(groups[codes]) for codes in rest), "more node")
        print_line()
        print_line(f"  {more} fail other sets of checks. -o json lists every node.")


def _details(code: str, group: list[NodeResult]) -> list[str]:
    pairs = list(dict.fromkeys((f.detail, n.name) for n in group for f in n.failures if f.code == code))
    counts, example = Counter(detail for detail, _ in pairs), dict(pairs)
    lines = []
    for detail, count in counts.most_common(_MOST_DETAILS):
        which = example[detail] if count == 1 else counted(count, "node")
        lines.append(detail if count == len(group) else f"{detail} ({which})")
    if len(counts) > _MOST_DETAILS:
        lines.append(f"and {counted(len(counts) - _MOST_DETAILS, 'other')}")
    return lines
