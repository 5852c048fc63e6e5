"""Durations as Go and kubectl spell them: 90s, 10m, 1h30m, 1.5h."""

import re
from collections.abc import Callable
from datetime import timedelta

import click

_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNIT_SECONDS)})")
_MAX_SECONDS = 2**63 / 1e9  # Go's limit, about 292 years.
_MAX_LENGTH = 64


def parse_duration(text: str) -> timedelta:
    """Raises ValueError, worded for the person who typed the text."""
    if text == "0":
        return timedelta()
    if len(text) > _MAX_LENGTH or not re.fullmatch(f"(?:{_TERM.pattern})+", text):
        raise ValueError(f"{text[:_MAX_LENGTH]!r} is not a duration such as 90s, 10m or 1h30m")
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _TERM.findall(text))
    if seconds > _MAX_SECONDS:
        raise ValueError(f"{text!r} is over 292 years, the longest duration")
    return timedelta(seconds=seconds)


def duration_at_least(least: str) -> Callable[[str], timedelta]:
    """For an option's `type`."""

    def duration(text: str) -> timedelta:
        try:
            parsed = parse_duration(text)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from error
        if parsed < parse_duration(least):
            raise click.BadParameter(f"{text} is too short. Use {least} or more.")
        return parsed

    return duration
