"""`fleetlog export`"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

import click

from fleetlog.cli.options.cluster import cluster_options, optional_namespace
from fleetlog.cli.options.files import FileCommand, protect_from_writing
from fleetlog.cli.options.times import TIME_HELP, parse_time
from fleetlog.cli.remote.history import history
from fleetlog.cli.text import one_line, tell
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.recording import write_recording
from fleetlog.eventlog.files.sources import Source
from fleetlog.projections.counts import counted
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.replay.disclosure import Disclosure
from fleetlog.reconciler.replay.window import select, window

_NAMESPACES_SHOWN = 10


@click.command(cls=FileCommand)
@click.argument("out", type=click.Path(readable=False, allow_dash=True))
@click.option("--since", metavar="TIME", help=f"Begin here, with the state at that time. {TIME_HELP}")
@click.option("--until", metavar="TIME", help="End here.")
@click.option("-n", "--namespace", metavar="NAME", callback=optional_namespace, help="Keep one namespace.")
@click.option("--fleet", metavar="NAME", help="Keep one fleet or StatefulSet: NAME or NAMESPACE/NAME.")
@click.option("--gzip", "gzipped", is_flag=True, help="Gzip OUT whatever its name, as for -.")
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@click.option(
    "--note", metavar="TEXT", help="What the recording shows. A recording keeps its own by default."
)
@cluster_options
def export(
    file: str,
    out: str,
    since: str | None,
    until: str | None,
    namespace: str | None,
    fleet: str | None,
    gzipped: bool,
    force: bool,
    note: str | None,
    cluster: ClusterChoice,
) -> None:
    """Copy a log, even one in use, or a part of it, to a recording that stands alone.

    OUT is gzipped if its name ends in .gz, and - is standard output. With --namespace or --fleet it still
    has the nodes, the volumes and the room that other Pods take, because `why` needs them.
    """
    disclosure = Disclosure()
    if out != "-":
        protect_from_writing(out, file)
    with history(file, cluster, since, until, to_share=True) as (source, since, until):
        start, end = _bounds(source, since, until)
        after = source.checkpoint_before(start) - 1 if start else 0
        narrow = namespace is not None or fleet is not None
        selection = select(window(source.entries(after), until=end), namespace, fleet) if narrow else None
        note = source.note if note is None else _encodable(note)
        if selection:
            note = f"{note} Only {selection} is whole; other Pods are cut down to their footprint.".strip()
        entries = disclosure.noting(window(source.entries(after), start, end, selection))
        count = write_recording(out, entries, note, force, gzipped)
    tell(f"Wrote {counted(count, 'record')} to {'standard output' if out == '-' else out}.")
    for line in _disclosed(disclosure):
        tell(one_line(line))


def _disclosed(found: Disclosure) -> Iterator[str]:
    if found.first is None or found.last is None:
        return
    yield f"It covers {rfc3339(found.first)} to {rfc3339(found.last)}, and discloses:"
    namespaces = sorted({ref.namespace for ref in found.refs} - {""})
    if namespaces:
        more = len(namespaces) - _NAMESPACES_SHOWN
        shown = ", ".join(namespaces[:_NAMESPACES_SHOWN])
        yield f"  objects in {shown}{f' and {more} more' if more > 0 else ''}"
    if kinds := Counter(ref.kind for ref in found.refs):
        yield f"  names and labels: {', '.join(f'{kind} {kinds[kind]:,}' for kind in sorted(kinds))}"
    if values := Counter(noun for noun, value in found.values if value):
        yield f"  {', '.join(counted(values[noun], noun) for noun in sorted(values))}"
    yield "  scheduling constraints, and the messages of Events and statuses"
    if found.whole_specs:
        yield f"  the whole spec of {counted(len(found.whole_specs), 'fleet')}, with bucket and endpoint"
    others = "other " if found.whole_specs else ""
    yield f"It holds no Secret, ConfigMap or env value, and no {others}arguments or free annotations."


def _bounds(source: Source, since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    if since is None and until is None:
        return None, None
    first, last = source.span()
    start = None if since is None else parse_time(since, first, last, "start")
    end = None if until is None else parse_time(until, first, last, "end")
    if start and end and start > end:
        raise FleetlogError(f"--since, {rfc3339(start)}, is after --until, {rfc3339(end)}.", "Swap them.")
    return start, end


def _encodable(argument: str) -> str:
    return argument.encode(errors="replace").decode()
