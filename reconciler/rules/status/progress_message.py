"""H9: a healing message stays long enough to be read."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.rules.view import FleetView

_PROGRESS_SHOWN_FOR = timedelta(seconds=5)


def still_showing_progress(view: FleetView, step: Step, now: datetime) -> Step:
    progress = view.account.progress
    if progress is None or now >= progress.at + _PROGRESS_SHOWN_FOR:
        return step
    return replace(step, reason="LifecycleProgress", message=progress.message).waking(
        progress.at + _PROGRESS_SHOWN_FOR
    )
