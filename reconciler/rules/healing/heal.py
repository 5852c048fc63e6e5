"""The healing rules that concern disks, in order. At most one of them acts."""

from collections.abc import Iterator
from datetime import datetime

from fleetlog.reconciler.rules.healing.down_member import down_member
from fleetlog.reconciler.rules.healing.lost_volume import lost_volume, volume_in_doubt
from fleetlog.reconciler.rules.healing.release_claim import release_claim
from fleetlog.reconciler.rules.healing.scope import Scope
from fleetlog.reconciler.rules.healing.waiting_message import report
from fleetlog.reconciler.rules.step import Step
from fleetlog.reconciler.settings import Settings


def heal(scope: Scope, now: datetime, settings: Settings) -> Step:
    waits: list[Step] = []
    for step in filter(None, _candidates(scope, now, settings)):
        if step.intent != "wait":
            return step.waking(*(wait.wake for wait in waits))
        waits.append(step)
    return report(scope, waits, now, settings)


def _candidates(scope: Scope, now: datetime, settings: Settings) -> Iterator[Step | None]:
    for patient in scope.patients:
        yield release_claim(scope, patient)
        yield lost_volume(scope, patient)
    yield volume_in_doubt(scope, now)
    yield down_member(scope, now, settings)
