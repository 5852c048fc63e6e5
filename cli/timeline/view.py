"""The part of a file that `timeline` and `report` are asked about."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial, wraps
from typing import Any

import click
from msgspec import Struct
from msgspec.structs import replace

from fleetlog.cli.options.times import TIME_HELP, no_time_in_a_dump, parse_time
from fleetlog.cli.remote.history import history
from fleetlog.cli.timeline.words import Row, rows
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.sources import Source
from fleetlog.projections.lookup import unknown_name
from fleetlog.projections.timeline.chart import Chart, MemberHistory
from fleetlog.projections.timeline.dump import chart_of_dump
from fleetlog.projections.timeline.fold import Timeline, timeline_about
from fleetlog.projections.timeline.incidents import Incident
from fleetlog.projections.timeline.outages import outages
from fleetlog.projections.times import rfc3339

_LEAD = timedelta(minutes=5)  # The change that began an outage may come a little before it.
_LEAD_IN = timedelta(hours=1)  # Of a cluster's history, for what began an outage in the window.


class View(Struct, frozen=True):
    name: str | None = None
    namespace: str | None = None
    since: str | None = None
    until: str | None = None


def view_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds NAME, -n, --since and --until, and passes them on as one argument, `view`."""

    @click.argument("name", required=False)
    @click.option("-n", "--namespace", help="Only this namespace.  [default: all]")
    @click.option("--since", metavar="TIME", help=f"Begin here. {TIME_HELP}")
    @click.option("--until", metavar="TIME", help="End here, with what was known by then.")
    @wraps(command)
    def gathered(**given: Any) -> None:
        command(view=View(**{field: given.pop(field) for field in View.__struct_fields__}), **given)

    return gathered


@contextmanager
def viewed(
    file: str, cluster: ClusterChoice, view: View, *, to_share: bool = False
) -> Iterator[tuple[Source, View]]:
    with history(file, cluster, view.since, view.until, lead_in=_LEAD_IN, to_share=to_share) as opened:
        yield opened.source, replace(view, since=opened.since, until=opened.until)


def load_chart(source: Source, view: View, *, whole: bool = False) -> tuple[Timeline, Chart]:
    """The chart begins at --since but keeps history before it, from which outages are measured.

    Unless it is asked for `whole`, the fold is good for the chart's members alone.
    """
    if source.dump:
        if view.until is not None:
            raise no_time_in_a_dump("--until", source.name, source.dump.at)
        timeline = Timeline(source.entries())
        chart = chart_of_dump(timeline, source.dump.at)
        first, last = chart.start, chart.end
        start = _start(view, first, last)
    else:
        first, last = source.span()
        last = max(first, last)  # The clock may have stepped back.
        end = last if view.until is None else parse_time(view.until, first, last, "end")
        start = _start(view, first, last)
        timeline = _folded(source, view, min(start, end), None if end == last else end, whole=whole)
        chart = timeline.chart(first, end)
    if start > chart.end:
        raise FleetlogError(
            f"--since is later than --until. The file covers {rfc3339(first)} to {rfc3339(last)}.",
            "Swap them, or leave one out.",
        )
    chosen = replace(chart, start=start).about(view.namespace, view.name)
    if not chosen.members and (view.name is not None or view.namespace is not None):
        raise _no_match(chart.members, view)
    return timeline, chosen


def _start(view: View, first: datetime, last: datetime) -> datetime:
    return first if view.since is None else parse_time(view.since, first, last, "start")


def _folded(source: Source, view: View, start: datetime, end: datetime | None, *, whole: bool) -> Timeline:
    """A long log is read from a while before the start, and from earlier if a named member was down then."""
    for first in _beginnings(source, start):
        read = partial(source.entries_mentioning, after=first - 1, until=end)
        timeline = timeline_about(read, view.namespace, None if whole else view.name)
        if first == 1 or view.name is None:
            break
        named = timeline.chart(start, timeline.state.at or start).about(view.namespace, view.name)
        if all(outage.position != first for outage in outages(named)):
            break
    return timeline


def _beginnings(source: Source, start: datetime) -> Iterator[int]:
    """Checkpoints that lie ever further before the start, and last the file's own beginning."""
    lead, last = _LEAD, 0
    while last != 1:
        first = source.checkpoint_before(start - lead) if source.is_long else 1
        if first != last:
            yield first
        lead, last = 4 * lead, first


def windowed(chart: Chart, view: View) -> Chart:
    return chart if view.since is None else chart.from_its_start()


def listed_rows(chart: Chart, view: View, found: list[Incident]) -> list[Row]:
    triggers = (trigger for incident in found for trigger in incident.triggers)
    return [row for row in rows(chart, triggers) if view.since is None or row.at >= chart.start]


def _no_match(members: list[MemberHistory], view: View) -> FleetlogError:
    known = (f"{it.namespace}/{name}" for it in members for name in (it.workload, it.name))
    called = "" if view.name is None else f" called {view.name}"
    within = "" if view.namespace is None else f" in namespace {view.namespace}"
    by_then = "" if view.until is None else f" by {view.until}"
    cause = f"This file has no fleet, StatefulSet or member{called}{within}{by_then}."
    return unknown_name(cause, view.name or "", known, "Leave the name and -n out, and check the times.")
