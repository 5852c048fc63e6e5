"""Settings by the names of `run`'s flags, for a what-if."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import msgspec

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.reconciler.settings import Settings


def _flag(field: str) -> str:
    return field.removesuffix("_seconds").replace("csi_drivers", "csi_driver").replace("_", "-")


FIELDS = {_flag(field.name): field for field in msgspec.structs.fields(Settings) if field.name != "dry_run"}


def settings_changes(flags: Mapping[str, object]) -> dict[str, Any]:
    """The same values by field of `Settings`. A duration is a timedelta or seconds."""
    changes = {}
    for name, given in flags.items():
        if name not in FIELDS:
            raise FleetlogError(f"{name!r} is no setting.", f"Choose from {', '.join(FIELDS)}.")
        field = FIELDS[name]
        try:
            value = msgspec.convert(
                given.total_seconds() if isinstance(given, timedelta) else given, field.type
            )
        except msgspec.ValidationError as error:
            raise FleetlogError(
                f"{name} cannot be {given!r}: {error}.", "Give a value of that type."
            ) from error
        if isinstance(value, float) and not 0 < value < math.inf:
            raise FleetlogError(f"{name} cannot be {given!r}.", "Give a positive value.")
        changes[field.name] = value
    return changes
