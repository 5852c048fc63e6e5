"""TIME on the command line: RFC 3339, a time of day within the file, or an offset from one of its ends."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from typing import Literal

from fleetlog.cli.options.durations import parse_duration
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.projections.times import LONG_AGO, parse_rfc3339, rfc3339, round_down, round_up

TIME_HELP = "TIME is RFC 3339, a time of day in UTC such as 03:15, or an offset from the end such as -15m."

Edge = Literal["start", "end"]

_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?", re.ASCII)
_QUOTED_LENGTH = 64


def parse_time(text: str, first: datetime, last: datetime, edge: Edge | None = None) -> datetime:
    """The one instant that the text names in a file that runs from `first` to `last`.

    The `edge` of a window may lie outside the file on its own side, and is then the file's.
    """
    covered = f"The file covers {rfc3339(first)} to {rfc3339(last)}."
    quoted = text[:_QUOTED_LENGTH]
    try:
        candidates = _readings(text.strip(), first, last)
    except (ValueError, OverflowError):
        raise FleetlogError(f"Cannot read {quoted!r} as a time. {covered}", TIME_HELP) from None
    if len(candidates) == 1:  # A time of day outside the file could be before it or after it.
        if edge == "start" and candidates[0] < first:
            return first
        if edge == "end" and candidates[0] > last:
            return last
    # The ends are shown in whole seconds, and must be accepted as shown.
    within = [found for found in candidates if round_down(first) <= found <= round_up(last)]
    if not within:
        raise FleetlogError(f"{quoted} is out of range. {covered}", f"Choose a time within it. {TIME_HELP}")
    if len(within) > 1:
        raise FleetlogError(
            f"{quoted} is ambiguous, as it occurs on more than one day. {covered}",
            f"Give the date too, as in {rfc3339(within[-1])}.",
        )
    return min(max(within[0], first), last)


def past_time(text: str, now: datetime) -> datetime:
    """In a cluster's history, which ends now and has no known start. A time of day is the latest such."""
    with suppress(ValueError, OverflowError):
        if not text.strip().startswith("+"):
            readings = _readings(text.strip(), now, now)
            return max(max((it for it in readings if it <= now), default=readings[0]), LONG_AGO)
    raise FleetlogError(f"Cannot read {text[:_QUOTED_LENGTH]!r} as a time in a cluster's history.", TIME_HELP)


def no_time_in_a_dump(flag: str, name: str, at: datetime) -> FleetlogError:
    return FleetlogError(
        f"{name} is kubectl output, which covers one moment, about {rfc3339(at)}.",
        f"Leave {flag} out, or give a log or a recording.",
    )


def _readings(text: str, first: datetime, last: datetime) -> list[datetime]:
    if text.startswith("-"):
        return [last - parse_duration(text[1:])]
    if text.startswith("+"):
        return [first + parse_duration(text[1:])]
    if _TIME_OF_DAY.fullmatch(text):
        clock = time.fromisoformat(text if text[2] == ":" else f"0{text}")
        zone = clock.tzinfo or UTC
        on_last_day = datetime.combine(last.astimezone(zone), clock, zone)
        # Three days are enough to find it twice, if it occurs twice.
        return [on_last_day - timedelta(days=days) for days in (2, 1, 0)]
    if instant := parse_rfc3339(text):
        return [instant]
    raise ValueError(text)
