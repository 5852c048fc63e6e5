"""What `record` says while it runs: a counter, and a line for each feed that fails or recovers."""

import shutil
import sys
from collections.abc import Iterable
from datetime import timedelta

import click

from fleetlog.cli.text import one_line, tell
from fleetlog.eventlog.capture.sightings import Listing, Sighting
from fleetlog.eventlog.objects import names
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.eventlog.records import Alive, Interrupted
from fleetlog.projections.counts import counted

_PIPED_COUNTER_SECONDS = 60


class Progress:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._terminal = sys.stderr.isatty()
        self._failing: set[str] = set()
        self._counter = ""  # On the terminal's last line.
        self._next_piped_seconds = _PIPED_COUNTER_SECONDS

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
    ours = KINDS[interrupted.kind].api_version.startswith(names.GROUP)
    return interrupted.cause != "expired" and not (ours and interrupted.cause == "not-served")


def _warning(interrupted: Interrupted) -> str:
    plural = KINDS[interrupted.kind].plural
    if interrupted.cause == "forbidden":
        return f"Warning: {plural} are forbidden, and are left out until you may list and watch them."
    return (
        f"Warning: {plural} cannot be read ({interrupted.cause}), and will be retried. {interrupted.detail}"
    )
