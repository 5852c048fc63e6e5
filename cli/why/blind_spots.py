"""What the view lacks, and how to widen it."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from fleetlog.cli.moment import Moment, Where
from fleetlog.cli.output import print_line, print_wrapped
from fleetlog.eventlog.files.dumps.documents import DUMP_COMMAND
from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.projections.diagnosis.diagnose import Diagnoser
from fleetlog.projections.diagnosis.messages.tally import parse_tally
from fleetlog.projections.diagnosis.result import Diagnosis
from fleetlog.projections.diagnosis.unscheduled import scheduler_message

_ROLE = "fleetlog-why"
_NO_ROOM = re.compile("Insufficient |Too many pods")


def diagnoser_for(moment: Moment, pending: list[Pod], *, every_node: bool = True) -> tuple[Moment, Diagnoser]:
    """With the moment, which these Pods may show to be partial."""
    diagnoser = _diagnoser_of(moment, every_node)
    checked = _with_unseen_neighbours(moment, pending, diagnoser)
    return checked, diagnoser if checked is moment else _diagnoser_of(checked, every_node)


def _with_unseen_neighbours(moment: Moment, pending: list[Pod], diagnoser: Diagnoser) -> Moment:
    """A dump of one namespace does not say so, but the scheduler finds nodes full that look empty in it."""
    cluster = moment.state.cluster
    if moment.origin != "dump" or {"Node", "Pod"} & {*moment.missing, *moment.partial}:
        return moment
    crowded = [pod for pod in pending if _NO_ROOM.search(scheduler_message(pod, ()) or "")]
    if not crowded or len({pod.metadata.namespace for pod in cluster.all(Pod)} - {"kube-system"}) > 1:
        return moment
    # Given the scheduler's words, this is the assessment that the diagnosis needs too.
    tallies = (
        diagnoser.predicted_tally(pod, parse_tally(scheduler_message(pod, ()) or "")) for pod in crowded
    )
    if all(any(map(_NO_ROOM.search, tally or ())) for tally in tallies):
        return moment
    why = "the scheduler finds less room than those in the input leave"
    return replace(moment, partial=moment.partial | {"Pod": why})


def _diagnoser_of(moment: Moment, every_node: bool) -> Diagnoser:
    # The Pods of one namespace do not show how full a node is.
    partial = {*moment.partial, *({"Pod"} & moment.narrowed.keys())}
    return Diagnoser(moment.state.cluster, moment.now, moment.missing, partial, every_node=every_node)


def print_blind_spots(diagnoses: list[Diagnosis], moment: Moment, where: Where) -> None:
    hidden = {kind: what for diagnosis in diagnoses for kind, what in diagnosis.hidden.items()}
    too_narrow = bool(hidden or (moment.narrowed and not moment.namespace))
    role = missing_role(moment) if too_narrow else None
    if too_narrow or moment.stale:
        print_line()
    for kind, what in sorted(hidden.items()):
        print_wrapped(f"{kind} objects are {_why_unseen(kind, moment)}, which hides {what}.")
    if moment.stale:
        print_wrapped(f"Not being watched at this time, and so perhaps stale: {', '.join(moment.stale)}.")
    if hidden.keys() & moment.partial.keys():
        print_line(
            "No fix that loses data is offered from a partial input. Ask the cluster, or a whole dump:"
        )
        print_line(where.in_prose(f"  {DUMP_COMMAND}"))
    elif hidden and moment.origin == "dump":
        print_line(
            where.in_prose(f"If there are any, add them with another -f: {dump_command(sorted(hidden))}")
        )
    for namespace in set(moment.narrowed.values()) if too_narrow else ():
        if moment.origin == "log":
            record = where.in_prose("fleetlog record -A")
            print_wrapped(f"Only namespace {namespace} was recorded. For a full answer: {record}")
        else:
            print_line(f"Only namespace {namespace} could be read.")
    if role:
        print_line("For a full answer, ask for this role:")
        for line in ("", *role.splitlines()):
            print_line(line)


def _why_unseen(kind: str, moment: Moment) -> str:
    if kind in moment.partial and kind not in moment.missing:
        return "only partly in the input"
    if kind not in moment.narrowed:
        return "forbidden" if kind in moment.forbidden else "not in the input"
    if moment.origin == "log":
        return f"recorded only in {moment.narrowed[kind]}"
    return "forbidden in other namespaces"


def missing_role(moment: Moment) -> str | None:
    """A log is narrowed by the choice of whoever recorded it, not for want of a right."""
    denied = [*moment.forbidden, *(moment.narrowed if moment.origin == "cluster" else ())]
    return _cluster_role(denied) if denied else None


def _cluster_role(kinds: Collection[str]) -> str:
    """YAML for the right to list these kinds everywhere."""
    by_group: dict[str, list[str]] = {}
    for kind in (KINDS[name] for name in kinds):
        by_group.setdefault(kind.api_version.rpartition("/")[0], []).append(kind.plural)
    lines = [
        "apiVersion: rbac.authorization.k8s.io/v1",
        "kind: ClusterRole",
        "metadata:",
        f"  name: {_ROLE}",
        "rules:",
    ]
    for group, plurals in sorted(by_group.items()):
        lines += [
            f'- apiGroups: ["{group}"]',
            f"  resources: [{', '.join(sorted(plurals))}]",
            "  verbs: [list]",
        ]
    lines.append(f"# Then: kubectl create clusterrolebinding {_ROLE} --clusterrole={_ROLE} --user=YOU")
    return "\n".join(lines)


def dump_command(kinds: Collection[str]) -> str:
    return f"kubectl get {','.join(KINDS[kind].plural for kind in kinds)} -A -o json > more.json"
