"""`fleetlog record`"""

import logging
import shlex
import shutil
import sys
from collections.abc import Iterable
from datetime import timedelta

import click

from fleetlog.cli.options.cluster import cluster_options, connect, namespace_name, namespace_options
from fleetlog.cli.options.durations import duration_at_least
from fleetlog.cli.options.service import OFF, endpoint_options, endpoints, on_first_signal, retention_options
from fleetlog.cli.text import one_line, tell
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.capture.sightings import Listing, Sighting
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.destinations import appending
from fleetlog.eventlog.files.retention import Retention
from fleetlog.eventlog.objects import names
from fleetlog.eventlog.objects.kinds import KINDS, is_done_without
from fleetlog.eventlog.records import Alive, Interrupted, Leadership
from fleetlog.projections.counts import counted
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.engine.controller import Controller
from fleetlog.reconciler.live.clock import SYSTEM_CLOCK
from fleetlog.reconciler.live.feeds import check_reachable
from fleetlog.reconciler.live.lookout import Check, Lookout
from fleetlog.reconciler.live.loop import Loop
from fleetlog.reconciler.live.member_checks import DownCheck, RiskCheck
from fleetlog.reconciler.live.monitor import Address, Monitor
from fleetlog.reconciler.subjects.celld.load.probes import HttpProbes

_PIPED_COUNTER_SECONDS = 60


@click.command()
@click.argument("file", type=click.Path(readable=False))
@namespace_options
@click.option(
    "--duration", metavar="DURATION", type=duration_at_least("1s"), help="Stop after this long, such as 30m."
)
@retention_options
@cluster_options
@endpoint_options(default_health=OFF)
def record(
    file: str,
    namespace: str | None,
    all_namespaces: bool,
    duration: timedelta | None,
    retention_size: int,
    retention_age: timedelta,
    cluster: ClusterChoice,
    health: Address | None,
    metrics: Address | None,
) -> None:
    """Record any cluster until Ctrl-C. It only lists and watches, and needs no CRD.

    FILE is a log, or a recording if its name ends in .jsonl or .jsonl.gz. If it exists it is continued,
    with the gap marked. Nodes and volumes are recorded too, whatever the namespace.
    """
    api = connect(cluster)
    scope = "" if all_namespaces else namespace or namespace_name(api.namespace)
    check_reachable(api, scope)
    monitor = Monitor(SYSTEM_CLOCK, required=["Pod"])
    retention = Retention(retention_size, retention_age)
    with endpoints(monitor, health, metrics), appending(file, retention) as log:
        before = log.last_position
        if last := next(log.entries(before - 1), None):
            tell(f"Continuing {file}. The time since {rfc3339(last.at)} is marked as a gap.")
        controller = Controller(log, None, SYSTEM_CLOCK.now())
        monitor.attach(controller, log.size_bytes)
        loop = Loop(controller, api, HttpProbes(api), None, SYSTEM_CLOCK, monitor, [scope] if scope else [])
        progress, began = Commentary(scope), SYSTEM_CLOCK.monotonic()

        def watch(sightings: Iterable[Sighting], _: object) -> None:
            seconds = SYSTEM_CLOCK.monotonic() - began
            progress.saw(sightings)
            progress.count(controller.position - before, seconds)
            if duration and seconds >= duration.total_seconds():
                loop.stop()

        on_first_signal(loop.stop)
        tell(f"Recording {f'namespace {scope}' if scope else 'all namespaces'} to {file}. Ctrl-C stops.")
        checks: list[Check] = [RiskCheck(), DownCheck()] if metrics else []
        logging.getLogger("fleetlog").addHandler(progress)
        try:
            with Lookout(checks, controller.engine.state, monitor, SYSTEM_CLOCK, elected=False).running():
                loop.run(watch)
        finally:
            logging.getLogger("fleetlog").removeHandler(progress)
            progress.clear()
        # The record that a leader ends with too. It dates the end, however quiet the cluster was.
        controller.step([Leadership(held=False)], SYSTEM_CLOCK.now())
        if controller.unwritable:
            raise FleetlogError(controller.unwritable, "The newest records are missing. Make room for more.")
    tell(f"Wrote {counted(controller.position - before, 'record')} to {file}.")
    tell(f"Next: fleetlog timeline {shlex.quote(file)}")


class Commentary(logging.Handler):
    """What `record` says while it runs: a counter, each feed that fails or recovers, and any warning."""

    def __init__(self, namespace: str) -> None:
        super().__init__()
        self._namespace = namespace
        self._terminal = sys.stderr.isatty()
        self._failing: set[str] = set()
        self._counter = ""  # On the terminal's last line.
        self._next_piped_seconds = _PIPED_COUNTER_SECONDS

    def emit(self, record: logging.LogRecord) -> None:
        self.say(f"Warning: {record.getMessage()}")

    def saw(self, sightings: Iterable[Sighting]) -> None:
        for sighting in sightings:
            match sighting:
                case Interrupted(kind=kind) if _worth_a_warning(sighting):
                    self._failing.add(kind)
                    self.say(_warning(sighting))
                case Alive(kind=kind) | Listing(kind=kind) if kind in self._failing:
                    self._failing.remove(kind)
                    self.say(f"Recording {KINDS[kind].plural} again.")
                case Listing(kind="Namespace", objects=found) if self._namespace:
                    if all(namespace.metadata.name != self._namespace for namespace in found):
                        self.say(f"Warning: namespace {self._namespace} does not exist. Check -n, or use -A.")

    def count(self, records: int, seconds: float) -> None:
        counter = f"{counted(records, 'record')} in {timedelta(seconds=int(seconds))}"
        if self._terminal:
            self._draw(counter[: shutil.get_terminal_size().columns - 1])
        elif seconds >= self._next_piped_seconds:
            self._next_piped_seconds += _PIPED_COUNTER_SECONDS
            tell(counter)

    def say(self, line: str) -> None:
        self.clear()
        tell(one_line(line))

    def clear(self) -> None:
        self._draw("")

    def _draw(self, counter: str) -> None:
        if counter != self._counter:
            click.echo(f"\r\x1b[K{counter}", err=True, nl=False)
            self._counter = counter


def _worth_a_warning(interrupted: Interrupted) -> bool:
    """An expired watch is routine, and so is a cluster without our CRDs."""
    if is_done_without(interrupted.kind, interrupted.cause):
        return False
    ours = KINDS[interrupted.kind].api_version.startswith(names.GROUP)
    return interrupted.cause != "expired" and not (ours and interrupted.cause == "not-served")


def _warning(interrupted: Interrupted) -> str:
    plural = KINDS[interrupted.kind].plural
    if interrupted.cause == "forbidden":
        return f"Warning: {plural} are forbidden, and are left out until you may list and watch them."
    return (
        f"Warning: {plural} cannot be read ({interrupted.cause}), and will be retried. {interrupted.detail}"
    )
