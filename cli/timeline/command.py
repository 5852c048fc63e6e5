"""`fleetlog timeline`"""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from itertools import groupby
from pathlib import Path

import click
from msgspec.structs import asdict

from fleetlog.cli.options.cluster import cluster_options
from fleetlog.cli.options.files import FileCommand, reading
from fleetlog.cli.output import output_option, print_json, print_line, print_section, print_table
from fleetlog.cli.text import tell
from fleetlog.cli.timeline.bars import Bars
from fleetlog.cli.timeline.story import Line, Story, story_of
from fleetlog.cli.timeline.view import View, listed_rows, load_chart, view_options, viewed, windowed
from fleetlog.cli.timeline.words import Row, between, clock, downtime, period, rows
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.log_reader import is_database
from fleetlog.eventlog.files.sources import names_a_cluster
from fleetlog.eventlog.objects.decode import collector_paused
from fleetlog.projections.counts import counted
from fleetlog.projections.timeline.chart import Chart
from fleetlog.projections.timeline.fold import Timeline
from fleetlog.projections.timeline.incidents import incidents, outages_in

_COLOURS = {"decision": "cyan", "gap": "yellow", "change": "magenta"}
_POLL_SECONDS = 0.5


@click.command(cls=FileCommand)
@view_options
@click.option("--all", "everything", is_flag=True, help="List routine transitions, Events and decisions too.")
@click.option("--follow", is_flag=True, help="Then list what is added to the log, until Ctrl-C.")
@output_option
@cluster_options
def timeline(
    file: str, view: View, everything: bool, follow: bool, output: str, cluster: ClusterChoice
) -> None:
    """Show each member's health, schedule and disk over time, with Events and decisions.

    NAME is a fleet, a StatefulSet or a member, as NAME, pod/NAME or NAMESPACE/NAME. Pass a position
    to `fleetlog show` to see the record behind a row.
    """
    if follow and (view.until is not None or output == "json"):
        raise click.UsageError("--follow has no end, so it goes with neither --until nor -o json.")
    if follow and names_a_cluster(file):
        raise click.UsageError(f"--follow needs a log on this machine, which {file} is not.")
    with collector_paused(), viewed(file, cluster, view) as (source, view):
        if follow and not (Path(file).is_file() and is_database(Path(file))):
            raise FleetlogError(
                f"{source.name} is not a log file, so it will not grow.",
                "Leave --follow out, or name the log that `fleetlog run` or `fleetlog record` is writing.",
            )
        folded, whole = load_chart(source, view, whole=follow)
        found = incidents(whole, folded, source, is_dump=source.dump is not None)
    chart = windowed(whole, view)
    if not chart.members:
        tell(f"{source.name} holds no Pod of a StatefulSet{'' if view.until is None else ' by then'}.")
    if output == "json":
        print_json({**asdict(chart), "outages": outages_in(found), "incidents": found})
        return
    if chart.members:
        _print_bars(chart)
        for story in map(story_of, found):
            print_section(story.title, list(_story_lines(story)))
        _print_history(listed_rows(whole, view, found), chart, everything)
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(file, folded, whole, view, everything)


def _print_bars(chart: Chart) -> None:
    bars = Bars(chart)
    print_line(f"{period(chart.start, chart.end)} ({between(chart.start, chart.end)})")
    for (namespace, workload), members in groupby(chart.members, lambda it: (it.namespace, it.workload)):
        print_line()
        print_line(f"{namespace}/{workload}", bold=True)
        bars.print_axis()
        for member in members:
            bars.print_member(member)
    bars.print_legend()


def _story_lines(story: Story) -> Iterator[tuple[str, str]]:
    def cited(line: Line) -> str:
        return f"{line.text} [{line.position}]" if line.position else line.text

    yield from (("" if index else "Began", cited(line)) for index, line in enumerate(story.began))
    for member in story.members:
        yield member.outage.member, downtime(member.outage)
        if member.why:
            yield "", f"why: {member.why}"
        yield from (("", cited(line)) for line in member.done)
        if member.outage.end:
            yield "", member.ended
    if story.course:
        yield "Course", story.course


def _print_history(listed: list[Row], chart: Chart, everything: bool) -> None:
    shown = [row for row in listed if everything or not row.routine]
    for day, of_day in groupby(shown, key=lambda row: row.at.astimezone(UTC).date()):
        print_line()
        print_line(f"{day} (UTC)", bold=True)
        heading = ("TIME", "POS", "MEMBER", "KIND", "WHAT")
        print_table([heading, *(_cells(row, chart) for row in of_day)], _COLOURS)
    if hidden := len(listed) - len(shown):
        print_line()
        print_line(f"{counted(hidden, 'routine row')} left out; --all lists them.")


def _cells(row: Row, chart: Chart) -> tuple[object, ...]:
    one_namespace = chart.members and chart.members[0].namespace == chart.members[-1].namespace
    name = row.name if one_namespace or not row.name else f"{row.namespace}/{row.name}"
    return clock(row.at), row.position, name, row.kind, ": ".join(filter(None, (row.what, row.detail)))


def _follow(file: str, folded: Timeline, chart: Chart, view: View, everything: bool) -> None:
    """The log is opened afresh for each look, so that nothing is held against its writer in between."""
    known = set(map(_identity, rows(chart)))
    tell("Following the log; Ctrl-C stops.")
    while True:
        time.sleep(_POLL_SECONDS)
        position = folded.state.position
        with reading(file) as source:
            for entry in source.entries(after=position):
                folded.apply(entry)
        if folded.state.position == position:
            continue
        chart = folded.chart(chart.start, folded.state.at or chart.end).about(view.namespace, view.name)
        for row in rows(chart):
            if _identity(row) not in known and (everything or not row.routine):
                *place, kind, what = _cells(row, chart)
                print_table([(*place, f"{kind:8}", what)], _COLOURS)
            known.add(_identity(row))


def _identity(row: Row) -> tuple[object, ...]:
    """What stays the same about a row as later records fill it in."""
    return row.position, row.kind, row.namespace, row.span.subject if row.span else None
