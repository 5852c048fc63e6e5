"""A window of each replica's log, from `fleetlog export` in its container."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import Struct

from fleetlog.cli.options.cluster import connect, namespace_name
from fleetlog.cli.options.times import past_time
from fleetlog.cli.remote.release import ask_for_role, find_release, parse_release
from fleetlog.cli.text import one_line, tell
from fleetlog.eventlog.capture.api import ClusterChoice, Refused
from fleetlog.eventlog.capture.releases import CONTAINER, Replica
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.errors import OverLimit
from fleetlog.eventlog.files.recording import RecordingReader
from fleetlog.eventlog.files.sources import CLUSTER_PREFIX, Source
from fleetlog.eventlog.files.streams import TOTAL_BYTES, NotWritten
from fleetlog.projections.members.clocks import TOLERATED_SKEW
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.replay.spells import QUIET, ReplicaLog
from fleetlog.reconciler.subjects.celld.masking.older_runs import mask_older_runs

if TYPE_CHECKING:
    from fleetlog.eventlog.capture.execute import Exit

DEFAULT_LENGTH = timedelta(days=1)
MARGIN = 2 * QUIET  # Records beyond an edge tell a quiet replica from one that had stopped.

_OUT_OF_RANGE = re.compile(r"is out of range\. The file covers (\S+ to \S+)\.")


class Window(Struct, frozen=True):
    start: datetime
    end: datetime
    lead_in: timedelta = MARGIN  # Fetched too, for what led up to the start.


def window_of(since: str | None, until: str | None, lead_in: timedelta = MARGIN) -> Window:
    now = datetime.now(UTC)
    end = now if until is None else min(past_time(until, now), now)
    if since is None:
        tell("This reads one day of history. For more or less, add --since.")
        return Window(end - DEFAULT_LENGTH, end)
    if (start := past_time(since, now)) > end:
        limit = "in the future" if until is None else f"after --until, {rfc3339(end)}"
        raise FleetlogError(f"--since, {rfc3339(start)}, is {limit}.", "Choose an earlier time.")
    return Window(start, end, lead_in)


class Release:
    """What it fetches lasts as long as the stack."""

    def __init__(self, file: str, choice: ClusterChoice, stack: ExitStack) -> None:
        namespace, name = parse_release(file)
        self.api = connect(choice)
        self.replicas = find_release(self.api, namespace, name, namespace_name(self.api.namespace))
        first = self.replicas[0]
        self.name = f"{CLUSTER_PREFIX}{first.namespace}/{name or first.release}"
        self.folder = Path(stack.enter_context(TemporaryDirectory(prefix="fleetlog-")))
        self.unread: dict[str, FleetlogError] = {}  # By Pod.
        self.elsewhen: dict[str, str] = {}  # Pods whose logs have nothing of the window, and what they have.

    @property
    def problems(self) -> list[str]:
        return [one_line(f"The log of {pod} is missing. {error.cause}") for pod, error in self.unread.items()]

    def logs(self, window: Window) -> Iterator[ReplicaLog]:
        """One at a time, and at least one. Those that cannot be had are noted and passed over."""
        since = window.start - window.lead_in
        until = min(window.end + MARGIN, datetime.now(UTC) + TOLERATED_SKEW)
        for replica in self.replicas:
            try:
                if log := self._fetch(replica, since, until):
                    yield log
            except NotWritten:
                raise
            except FleetlogError as error:
                self.unread[replica.pod] = _explained(error, replica)
        if len(self.unread) + len(self.elsewhen) == len(self.replicas):
            raise self._nothing(window)

    def _fetch(self, replica: Replica, since: datetime, until: datetime) -> ReplicaLog | None:
        if replica.stopped:
            raise FleetlogError(
                f"Its container is not running ({replica.stopped}).",
                f"See `fleetlog why {replica.namespace}/{replica.pod}`. The log stays on its volume.",
            )
        tell(f"Reading the log of {replica.namespace}/{replica.pod}.")
        file = self.folder / f"{replica.pod}.jsonl"
        export = [
            "fleetlog",
            "export",
            replica.log,
            "-",
            f"--since={rfc3339(since)}",
            f"--until={rfc3339(until)}",
        ]
        ended = self._save(replica, [*export, "--gzip"], file)
        if not ended.succeeded and "No such option" in ended.errors:  # As during an upgrade.
            ended = self._save(replica, export, file)
        if not ended.succeeded and (covered := _OUT_OF_RANGE.search(ended.errors)):
            self.elsewhen[replica.pod] = f"covers {covered[1]}"
            return None
        if not ended.succeeded:
            raise FleetlogError(f"`fleetlog export` failed there: {ended.errors}", "Try again.")
        name = f"What {replica.pod} sent"
        log = ReplicaLog(replica.pod, mask_older_runs(Source(name, RecordingReader(file, name))))
        if log.source.torn:
            raise FleetlogError(f"{name} was cut short.", "Try again.")
        if not log.spells:
            self.elsewhen[replica.pod] = "has a gap there"
            return None
        return log

    def _save(self, replica: Replica, command: list[str], file: Path) -> "Exit":
        def write(data: bytes) -> None:
            if output.tell() + len(data) > TOTAL_BYTES:
                raise OverLimit(f"What {replica.pod} sent", f"it is larger than {TOTAL_BYTES // 2**30} GiB")
            try:
                output.write(data)
            except OSError as error:
                advice = "Make room in TMPDIR, or ask for less with --since."
                raise NotWritten(f"Cannot write {file}: {error.strerror}.", advice) from error

        with file.open("wb", buffering=0) as output:
            return self.api.execute(replica.namespace, replica.pod, CONTAINER, command, write)

    def _nothing(self, window: Window) -> FleetlogError:
        found = [
            *(one_line(f"The log of {pod} {has}.") for pod, has in self.elsewhen.items()),
            *self.problems,
        ]
        period = f"{rfc3339(window.start)} to {rfc3339(window.end)}"
        advice = "Choose another time." if self.elsewhen else next(iter(self.unread.values())).next_step
        return FleetlogError("\n".join([f"Found no history in {self.name} from {period}.", *found]), advice)


def _explained(error: FleetlogError, replica: Replica) -> FleetlogError:
    if isinstance(error, Refused) and error.code == 403:
        return FleetlogError(error.cause, ask_for_role(replica.namespace))
    return error
