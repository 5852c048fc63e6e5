"""`fleetlog timeline`"""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby

import click

from fleetlog.cli.options import FileCommand, output_option, reading
from fleetlog.cli.output import print_json, print_line, print_table
from fleetlog.cli.text import tell
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.projections.timeline import History, histories

_COLOURS = {
    **dict.fromkeys(("ready", "scheduled", "bound"), "green"),
    **dict.fromkeys(("pending", "gated", "terminating", "deleting"), "yellow"),
    **dict.fromkeys(("down", "missing", "unschedulable", "lost"), "red"),
    "decision": "cyan",
}
_NAMES_OFFERED = 10


@click.command(cls=FileCommand)
@click.argument("name", required=False)
@output_option
def timeline(file: str, name: str | None, output: str) -> None:
    """Show each member's health, schedule and disk over time, with Events and decisions.

    NAME is a fleet, a StatefulSet or a member, as NAME, pod/NAME or NAMESPACE/NAME. Pass a position
    to `fleetlog show` to see the record behind a row.
    """
    with reading(file) as source:
        members = histories(source.entries())
    if not members:
        tell(f"{source.name} holds no Pod of a StatefulSet.")
    if name is not None:
        members = _select(members, name)
    if output == "json":
        print_json({"members": members})
        return
    for index, member in enumerate(members):
        if index:
            print_line()
        _print_member(member)


def _select(members: list[History], name: str) -> list[History]:
    if chosen := [member for member in members if name in _names(member)]:
        return chosen
    workloads = list(dict.fromkeys(f"{member.namespace}/{member.workload}" for member in members))
    offer = ", ".join(workloads[:_NAMES_OFFERED]) + (", ..." if len(workloads) > _NAMES_OFFERED else "")
    raise FleetlogError(
        f"No fleet, StatefulSet or member in this file is called {name}.",
        f"Leave the name out, or choose from: {offer}" if offer else "Check that this is the right file.",
    )


def _names(member: History) -> Iterator[str]:
    yield f"pod/{member.name}"
    for name in (member.name, member.workload):
        yield from (name, f"{member.namespace}/{name}")


def _print_member(member: History) -> None:
    print_line(f"{member.namespace}/{member.name}", bold=True)
    table: list[tuple[object, ...]] = [("TIME (UTC)", "POSITION", "TRACK", "STATE", "DETAIL")]
    rows = sorted(_rows(member), key=lambda row: row[0])
    for day, of_day in groupby(rows, key=lambda row: row[1].astimezone(UTC).date()):
        table.append((day, "", "", "", ""))
        table += [(f"{at.astimezone(UTC):%H:%M:%S}", position, *rest) for position, at, *rest in of_day]
    print_table(table, _COLOURS)


def _rows(member: History) -> Iterator[tuple[int, datetime, str, str, str]]:
    generations: dict[tuple[str, str], str] = {}
    for span in member.spans:
        detail = span.detail
        if span.uid and span.track != "schedule":
            key = span.track, span.subject
            if generations.get(key, span.uid) != span.uid:
                noun = "claim" if span.track == "disk" else "Pod"
                detail = f"new {noun}: {detail}" if detail else f"new {noun}"
            generations[key] = span.uid
        yield span.position, span.start, span.track, span.state, detail
    for mark in member.marks:
        yield mark.position, mark.at, mark.source, mark.reason, mark.message
