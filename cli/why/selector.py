"""A label selector as kubectl's -l takes it."""

import re

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects.selectors import Requirement

_KEY = r"[A-Za-z0-9][\w./-]*"
_COMPARISON = re.compile(rf"({_KEY})\s*(==|!=|[=<>])\s*([\w.-]*)")
_MEMBERSHIP = re.compile(rf"({_KEY})\s+(in|notin)\s*\(([\w.,\s-]*)\)")
_PRESENCE = re.compile(rf"(!?)\s*({_KEY})")
_TERM = re.compile(r"(?:[^,(]|\([^)]*\)?)+")
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def parse_selector(text: str) -> tuple[Requirement, ...]:
    return tuple(_requirement(term.strip()) for term in _TERM.findall(text))


def _requirement(term: str) -> Requirement:
    if found := _COMPARISON.fullmatch(term) or _MEMBERSHIP.fullmatch(term):
        return Requirement(
            found[1], _OPERATORS[found[2]], tuple(value.strip() for value in found[3].split(","))
        )
    if found := _PRESENCE.fullmatch(term):
        return Requirement(found[2], "DoesNotExist" if found[1] else "Exists")
    raise FleetlogError(
        f"Cannot read {term!r} as a label selector.",
        "Write it as for kubectl: app=web, tier!=db, 'env in (a,b)', canary or '!canary'.",
    )
