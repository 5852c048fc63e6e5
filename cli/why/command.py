"""`fleetlog why`"""

from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import partial

import click
from msgspec.structs import replace

from fleetlog.cli.moment import Moment, Where, load_moment, where_options
from fleetlog.cli.options.files import can_be_read_again, refuse_file_as_name
from fleetlog.cli.output import output_option, print_json, print_line
from fleetlog.cli.progress import progress, reading
from fleetlog.cli.why.began import Triggers, triggers_of
from fleetlog.cli.why.blind_spots import (
    diagnoser_for,
    dump_command,
    missing_role,
    print_blind_spots,
)
from fleetlog.cli.why.fixes import with_commands
from fleetlog.cli.why.target import Target, not_found, parse_target
from fleetlog.cli.why.text import print_group
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.sources import Source, open_source
from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.decode import collector_paused
from fleetlog.projections.counts import counted
from fleetlog.projections.diagnosis.diagnose import DIAGNOSIS_KINDS, is_pending, is_stuck
from fleetlog.projections.diagnosis.groups import grouped
from fleetlog.projections.diagnosis.result import Diagnosis
from fleetlog.projections.timeline.pending import PendingPeriod, longest_periods
from fleetlog.projections.times import rfc3339

_LOOK_BACK = timedelta(hours=3)  # In a cluster's history, for what began the trouble.


@click.command()
@click.argument("pod", nargs=-1, metavar="[POD]")
@click.option("-l", "--selector", default="", metavar="SELECTOR", help="Only Pods with these labels.")
@click.option("--nodes", is_flag=True, help="Also show which checks each node fails.")
@where_options
@output_option
def why(pod: tuple[str, ...], selector: str, nodes: bool, where: Where, output: str) -> None:
    """Say why a Pod is not running, and what would fix it. It only reads.

    POD is NAME, pod/NAME, NAMESPACE/NAME, or an owner such as deploy/NAME, sts/NAME, ds/NAME or job/NAME.
    Without it, every Pod that is missing, Pending, not Ready or stuck terminating is explained, by cause.
    """
    for word in pod:
        refuse_file_as_name(word)
    target = parse_target(pod, selector)
    if target.namespace:
        where = where.within(target.namespace)
    with collector_paused(), progress(reading(where.files)) as shown:
        moment = load_moment(where, DIAGNOSIS_KINDS, look_back=_LOOK_BACK)
        target = replace(target, namespace=moment.namespace)
        pods = list(filter(target.matches, moment.state.cluster.all(Pod)))
        stuck = [found for found in pods if is_stuck(found, moment.now)]
        pending = list(filter(is_pending, stuck))
        moment, diagnoser = diagnoser_for(moment, pending, every_node=nodes or output == "json")
        absent = [it.diagnosis for it in diagnoser.absent_pods if target.matches(it.pod)]
        _require_pods(moment, where, unless=bool(absent))
        earlier = [] if absent or pending else _other_times(target, where, moment)
        if not (pods or absent or earlier) and (target.name or target.selector):
            raise not_found(target, moment)
        chosen = sorted(_chosen(pods, stuck, target), key=lambda found: found.ref)
        diagnoses = [*map(diagnoser.diagnose, shown.counting("Diagnosing Pod", chosen)), *absent]
    diagnoses = [with_commands(diagnosis, where) for diagnosis in diagnoses]
    began = _triggers(diagnoses, where, moment)
    if output == "json":
        groups = [group.pods for group in grouped(diagnoses)]
        view = {"forbidden": moment.forbidden, "cluster_role": missing_role(moment), "stale": moment.stale}
        print_json(
            {
                "at": moment.now,
                "pods": diagnoses,
                "groups": groups,
                "earlier": earlier,
                "triggers": began,
                "partial": moment.partial,
                **view,
            }
        )
        return
    _print_diagnoses(diagnoses, began, target, moment, where, nodes=nodes)
    _print_periods(earlier)
    print_blind_spots(diagnoses, moment, where)


def _chosen(pods: list[Pod], stuck: list[Pod], target: Target) -> list[Pod]:
    """A Pod that has failed is history, unless it is all that there is of what was asked about."""
    if target.is_one_pod:
        return pods
    return pods if target.name and all(pod.status.phase == "Failed" for pod in pods) else stuck


def _require_pods(moment: Moment, where: Where, *, unless: bool) -> None:
    if "Pod" in moment.forbidden:
        raise FleetlogError(
            f"Listing Pods is forbidden {moment.scope}.",
            f"Choose another namespace with -n, or ask for this role:\n{missing_role(moment)}",
        )
    if "Pod" in moment.missing and moment.origin == "dump" and not unless:
        raise FleetlogError(
            "The input holds no Pods.", where.in_prose(f"Add them with another -f: {dump_command(['Pod'])}")
        )


def _log_again(where: Where, moment: Moment) -> AbstractContextManager[Source | None]:
    if moment.origin == "log" and not moment.fetched and can_be_read_again(where.files[0]):
        return open_source(*where.files)
    return nullcontext(moment.fetched)


def _other_times(target: Target, where: Where, moment: Moment) -> list[PendingPeriod]:
    with _log_again(where, moment) as source:
        if source is None or (source.is_long and not target.name):
            return []
        return longest_periods(
            partial(source.entries_mentioning, only_pods=True), target.name, target.matches
        )


def _triggers(diagnoses: list[Diagnosis], where: Where, moment: Moment) -> Triggers:
    with _log_again(where, moment) as source:
        return triggers_of(diagnoses, source, moment) if source else {}


def _print_diagnoses(
    diagnoses: list[Diagnosis], began: Triggers, target: Target, moment: Moment, where: Where, *, nodes: bool
) -> None:
    if moment.origin == "log":
        print_line(f"As of {rfc3339(moment.now)}")
    groups = grouped(diagnoses)
    if not groups:
        subject = f"of {target.kind} {target.name} " if target.name else ""
        subject = f"called {target.name} " if target.is_one_pod else subject
        print_line(f"No Pod {subject}{moment.scope} is stuck.")
        if {"Event", "StatefulSet", "Deployment"}.issubset(moment.missing):
            print_line("A Pod that was never created would show only in its workload or in Events.")
    if len(groups) > 1:
        print_line(f"{counted(len(diagnoses), 'Pod')}, in {len(groups)} groups by cause.")
    for group in groups:
        if len(groups) > 1:
            print_line()
        print_group(group, began, moment.now, where, nodes=nodes)


def _print_periods(periods: list[PendingPeriod]) -> None:
    if periods:
        print_line()
        print_line("Pending at other times, longest first:")
    for period in periods:
        print_line(
            f"  {period.pod} was {period.stage} from {rfc3339(period.start)} to {rfc3339(period.end)}."
        )
        print_line(f"    Ask with: --at {period.at}")
