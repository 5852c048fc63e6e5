"""A report in words, within 80 columns."""

import shlex
from datetime import datetime

from fleetlog.cli.moment import Moment, Where
from fleetlog.cli.output import print_line, print_table, wrap
from fleetlog.cli.status.healing import Announcement
from fleetlog.cli.status.report import MemberReport, WorkloadReport
from fleetlog.cli.wording.kept import KeptReport, taking_room
from fleetlog.projections.counts import length
from fleetlog.projections.diagnosis.words import sentence
from fleetlog.projections.forecast.result import PodForecast
from fleetlog.projections.times import rfc3339

WIDTH = 80
_COMMAND_WIDTH = 74  # It leaves room for an indent and a backslash.
_LABEL_WIDTH = 12
_COLOURS = {"ready": "green", "terminating": "yellow", "down": "red", "missing": "red"}
_CAPTIONS = {
    "hold": "To hold it:",
    "release": "To end the hold, which starts a full delay again:",
    "replace": "To replace it now and keep the old disk, see the plan:",
}


def print_report(report: WorkloadReport, moment: Moment, where: Where) -> None:
    title = f"{report.kind} {report.namespace}/{report.name}: {report.ready} of {report.desired} ready"
    print_line(title, bold=True)
    if report.replacement:
        _print_announcement(report.replacement, moment)
    print_line()
    _field("Reason", report.reason + (" (of an earlier spec)" if report.stale else ""))
    _field("", where.in_prose(report.message))
    for cause in report.causes:
        _field("Cause", cause.summary)
    for note in report.rules:
        _field("Healing", note.text)
    if capacity := report.capacity:
        _field("Capacity", capacity.reason)
        _field("", capacity.message)
        _field("", capacity.next_step)
    if report.members:
        _print_members(report, moment.now)
    for found in report.stuck_if_restarted:
        _print_restart_warning(found)
    print_kept(report.kept_disks)
    if lack := report.no_room:
        print_line()
        _field("No room", f"{lack.member} gets no disk. {taking_room(lack.volumes)} To let one go:")
        _print_command(lack.command)
    print_line()
    _field("Next step", report.next_step)
    if report.inspect:
        _print_command(report.inspect)


def _print_restart_warning(found: PodForecast) -> None:
    print_line()
    _field("Warning", f"{found.pod.partition('/')[2]} could not come back from a restart.")
    for cause in found.causes:
        _field("", sentence(cause.headline))
    if remedy := found.fix.summary if found.fix else found.causes[0].fix:
        _field("Remedy", f"Once it is stuck: {remedy}" if found.fix and found.fix.heals else remedy)


def print_kept(disks: list[KeptReport]) -> None:
    if disks:
        print_line()
    for disk in disks:
        _field("Kept disk", str(disk))


def _print_announcement(announced: Announcement, moment: Moment) -> None:
    print_line()
    held = f"Replacement held: {announced.member} keeps its disk"
    title = f"Replacement announced: {announced.member} gets a fresh disk"
    print_line(held if announced.held_by and not announced.due_at else title, bold=True)
    if due := announced.due_at:
        distance = length(abs((due - moment.now).total_seconds()))
        _field("Deadline", f"{rfc3339(due)}, {f'in {distance}' if due > moment.now else f'{distance} ago'}")
    else:
        _field("Deadline", "none while it is held")
    _field("Claim", announced.claim)
    _field("Volume", " in ".join(filter(None, (announced.volume or "unknown", announced.zone))))
    _field("Held by", announced.held_by.text if announced.held_by else "nothing")
    if announced.fresh_disk_fits is False:
        _field("Futile", "A fresh disk would fit on no node either.")
    print_line()
    if moment.origin != "cluster":
        print_line("This is the past. Check the live status before you paste a command.")
    for purpose, command in announced.commands.items():
        print_line(_CAPTIONS[purpose])
        _print_command(command)


def _print_members(report: WorkloadReport, now: datetime) -> None:
    places = [("MEMBER", "HEALTH", "FOR", "ZONE", "NODE"), *(_place(m, now) for m in report.members)]
    disks = [
        (disk.claim, disk.state, disk.zone or "-", disk.volume or "-")
        for member in report.members
        for disk in member.disks
    ]
    _print_rows(places)
    if disks:
        _print_rows([("DISK", "STATE", "ZONE", "VOLUME"), *disks])
    for member in report.members:
        if member.detail and member.detail not in report.message:
            print_line()
            _wrapped(f"{member.name}: {member.detail}", "  ", "    ")


def _place(member: MemberReport, now: datetime) -> tuple[str, ...]:
    age = length((now - member.since).total_seconds()) if member.since else "-"
    nowhere = "-" if member.schedule == "none" else f"({member.schedule})"
    return member.name, member.health, age, member.zone or "-", member.node or nowhere


def _print_rows(rows: list[tuple[str, ...]]) -> None:
    """Node names and volume IDs are for copying. If they do not fit, each gets a line, and stays whole."""
    print_line()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if sum(widths) + 2 * len(widths) <= WIDTH:
        print_table(rows, _COLOURS)
        return
    for *leading, last in rows:
        print_line(f"  {'  '.join(map(str.ljust, leading, widths))}".rstrip())
        print_line(f"      {last}")


def _field(label: str, text: str) -> None:
    _wrapped(text, f"{label}:".ljust(_LABEL_WIDTH) if label else " " * _LABEL_WIDTH, " " * _LABEL_WIDTH)


def _wrapped(text: str, first: str, later: str) -> None:
    for line in wrap(text, WIDTH, first, later):
        print_line(line)


def _print_command(command: str) -> None:
    """On lines that the shell joins again."""
    line, *words = map(shlex.quote, shlex.split(command))
    for word in words:
        if len(line) + len(word) < _COMMAND_WIDTH:
            line += f" {word}"
        else:
            print_line(f"    {line} \\")
            line = f"  {word}"
    print_line(f"    {line}")
