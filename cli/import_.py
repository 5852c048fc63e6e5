"""`fleetlog import`"""

import shlex

import click

from fleetlog.cli.text import tell
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.destinations import create
from fleetlog.eventlog.files.dumps import UNKNOWN_TIME, Dump
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.objects.decode import collector_paused
from fleetlog.projections.counts import counted
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.replay.importing import ImportedHistory
from fleetlog.reconciler.subjects.celld.masking.older_runs import all_masked

_WANTED = ("Pod", "PersistentVolumeClaim", "PersistentVolume", "Node", "Event")


@click.command("import")
@click.argument(
    "dumps", metavar="DUMP...", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True)
)
@click.option(
    "--log",
    metavar="FILE",
    required=True,
    help="The new log, or a recording if its name ends in .jsonl or .jsonl.gz.",
)
@click.option(
    "--complete",
    is_flag=True,
    help="No dump was narrowed by name or label, so an object that a later one lacks was deleted.",
)
def import_(dumps: tuple[str, ...], log: str, complete: bool) -> None:
    """Turn kubectl JSON or YAML into a log. Dumps that were taken at different times give a history.

    DUMP is a file, a folder or archive such as a support bundle, or - for standard input. Their order
    does not matter: times come from the objects.
    """
    with collector_paused():
        history = ImportedHistory([_read(dump) for dump in dumps], complete=complete)
    if not any(look.objects for look in history.looks):
        raise FleetlogError(
            "The input holds no object of a kind that fleetlog reads.",
            "Dump them with `kubectl get pods,pvc,pv,nodes,statefulsets,events -o json`.",
        )
    count = create(log, all_masked(history.entries))
    for warning in dict.fromkeys(warning for look in history.looks for warning in look.warnings):
        tell(f"Warning: {warning}")
    moments = ", ".join(
        "an unknown time" if look.at == UNKNOWN_TIME else rfc3339(look.at) for look in history.looks
    )
    tell(f"Wrote {counted(count, 'record')} to {log}: the cluster as of {moments}.")
    if lacking := [kind for kind in _WANTED if not any(kind in look.kinds for look in history.looks)]:
        tell(f"Not in the input, and so unknown: {', '.join(lacking)}.")
    if history.missing:
        tell(
            f"Warning: a later dump lacks {counted(len(history.missing), 'object')}, such as "
            f"{min(history.missing)}. Add --complete if that means deleted."
        )
    tell(f"Next: fleetlog timeline {shlex.quote(log)}")


def _read(name: str) -> Dump:
    with open_source(name) as source:
        if source.dump is None:
            raise FleetlogError(
                f"{source.name} is a log or a recording, not kubectl output.",
                "Every command reads it as it is.",
            )
        return source.dump
