"""A release's logs as one source, with a word on each stretch that is missing from it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetlog.cli.options.files import reading
from fleetlog.cli.remote.fetch import MARGIN, Release, Window, window_of
from fleetlog.cli.text import tell
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.files.recording import RecordingReader, write_recording
from fleetlog.eventlog.files.sources import Source, names_a_cluster
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.replay.joining import joined
from fleetlog.reconciler.replay.spells import QUIET, ReplicaLog, stretches, uncovered

_FAILOVER = timedelta(minutes=1)  # The Lease passes on within this.
_MOST_PERIODS = 5


class History(NamedTuple):
    """The times are to be read against the source, as those of any file are."""

    source: Source
    since: str | None
    until: str | None


@contextmanager
def history(
    file: str,
    cluster: ClusterChoice,
    since: str | None,
    until: str | None,
    *,
    lead_in: timedelta = MARGIN,
    to_share: bool = False,
) -> Iterator[History]:
    """Open FILE. Of `cluster:`, only the window and the lead-in before it are fetched."""
    with ExitStack() as stack:
        if not names_a_cluster(file):
            yield History(stack.enter_context(reading(file, to_share=to_share)), since, until)
            return
        window = window_of(since, until, lead_in)
        source = joined_source(Release(file, cluster, stack), window)
        yield History(source, since and time_in(source, window.start), until and window.end.isoformat())


def time_in(source: Source, time: datetime) -> str:
    """The present is a little later than the last record."""
    last = source.span()[1]
    return (last if last < time <= last + QUIET else time).isoformat()


def joined_source(release: Release, window: Window) -> Source:
    logs = []
    for log in release.logs(window):
        if _led_throughout(log, window):  # No other has anything to add.
            logs, warnings = [log], []
            break
        logs.append(log)
    else:
        warnings = what_is_missing(release, logs, window)
    for warning in warnings:
        tell(f"Warning: {warning}")
    parts = stretches(logs)
    pods = list(dict.fromkeys(part.replica for part in parts))
    note = " ".join([f"From the {'logs' if pods[1:] else 'log'} of {' and '.join(pods)}.", *warnings])
    if len(parts) > 1:
        write_recording(file := release.folder / "joined.jsonl.gz", joined(logs, parts))
        source = Source(release.name, RecordingReader(file, release.name))
    else:
        source = next(log.source for log in logs if log.name == pods[0])
    source.name, source.note = release.name, note
    return source


def _led_throughout(log: ReplicaLog, window: Window) -> bool:
    first = log.spells[0]
    from_the_start = first.leading and first.start <= window.start - window.lead_in
    return from_the_start and len(log.spells) == 1 and first.end >= window.end - QUIET


def what_is_missing(release: Release, logs: Sequence[ReplicaLog], window: Window) -> list[str]:
    spells = [spell for log in logs for spell in log.spells]
    began = max(window.start, min(spell.start for spell in spells))
    found = release.problems
    if began > window.start:
        found.append(f"The history begins only at {rfc3339(began)}.")
    unwatched = list(uncovered(spells, began, window.end))
    if unwatched:
        found.append(f"No log that was read has the time {_periods(unwatched)}.")
    if any(replica.leads for replica in release.replicas):
        shortest = timedelta() if release.unread else _FAILOVER
        unled = uncovered((spell for spell in spells if spell.leading), began, window.end)
        if periods := [it for it in unled if it[1] - it[0] > shortest and it not in unwatched]:
            found.append(
                f"No log that was read is a leader's {_periods(periods)}, so decisions may be missing."
            )
    return found


def _periods(periods: Sequence[tuple[datetime, datetime]]) -> str:
    """The longest, in their order."""
    longest = sorted(sorted(periods, key=lambda it: it[0] - it[1])[:_MOST_PERIODS])
    more = f", and {len(periods) - len(longest)} shorter" if len(periods) > len(longest) else ""
    return ", ".join(f"from {rfc3339(start)} to {rfc3339(end)}" for start, end in longest) + more
