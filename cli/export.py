"""`fleetlog export`"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from fleetlog.cli.options import FileCommand, reading
from fleetlog.cli.output import counted
from fleetlog.cli.text import tell
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.log_reader import is_database
from fleetlog.eventlog.objects import CelldFleet
from fleetlog.eventlog.recording import write_recording
from fleetlog.eventlog.records import Checkpoint, Entry, Observed
from fleetlog.projections.interest import fleet_key
from fleetlog.projections.state import State


@click.command(cls=FileCommand)
@click.argument("out", type=click.Path(readable=False, allow_dash=True))
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@click.option(
    "--note", metavar="TEXT", help="What the recording shows. A recording keeps its own by default."
)
def export(file: str, out: str, force: bool, note: str | None) -> None:
    """Copy a log, even one in use, to a recording that stands alone.

    OUT is gzipped if its name ends in .gz, and - is standard output.
    """
    literal_env: set[str] = set()
    with reading(file) as source:
        if out != "-":
            _protect(file, Path(out))
        entries = _noting_literal_env(_without_later_checkpoints(source.entries()), literal_env)
        count = write_recording(out, entries, source.note if note is None else _encodable(note), force)
    tell(f"Wrote {counted(count, 'record')} to {'standard output' if out == '-' else out}.")
    for fleet in sorted(literal_env):
        tell(f"Warning: it holds literal spec.env values of fleet {fleet}. Check them before you share it.")


def _protect(file: str, out: Path) -> None:
    """Not even --force replaces these."""
    if not out.is_file():
        return
    if file != "-" and out.samefile(file):
        raise FleetlogError(f"{out} is the file being exported.", "Choose another name for the recording.")
    if is_database(out):
        raise FleetlogError(
            f"{out} is a SQLite database, and may be a log in use.",
            "Choose another name for the recording. The order is `fleetlog export FILE OUT`.",
        )


def _encodable(argument: str) -> str:
    return argument.encode(errors="replace").decode()


def _without_later_checkpoints(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Only a leading checkpoint says anything that the records do not."""
    for index, entry in enumerate(entries):
        if index == 0 or not isinstance(entry.record, Checkpoint):
            yield entry


def _noting_literal_env(entries: Iterable[Entry], fleets: set[str]) -> Iterator[Entry]:
    for entry in entries:
        fleets.update(fleet_key(fleet) for fleet in _fleets_in(entry) if _has_literal_env(fleet))
        yield entry


def _fleets_in(entry: Entry) -> list[CelldFleet]:
    match entry.record:
        case Observed(object=CelldFleet() as fleet):
            return [fleet]
        case Checkpoint():
            state = State()
            state.apply(entry)
            return state.cluster.all(CelldFleet)
    return []


def _has_literal_env(fleet: CelldFleet) -> bool:
    env = fleet.spec_field("env")
    return isinstance(env, list) and any(isinstance(item, dict) and item.get("value") for item in env)
