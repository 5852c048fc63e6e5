"""What the controller's own rules make of a fleet's members, beyond what its status says."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from fleetlog.cli.moment import Moment
from fleetlog.eventlog.objects import CelldFleet
from fleetlog.eventlog.objects.meta import condition
from fleetlog.reconciler.rules.healing.down_member import down_member
from fleetlog.reconciler.rules.healing.force_delete import FORCE_DELETE_DUE, force_delete
from fleetlog.reconciler.rules.healing.lost_volume import lost_volume
from fleetlog.reconciler.rules.healing.release_claim import release_claim
from fleetlog.reconciler.rules.healing.scope import Scope
from fleetlog.reconciler.rules.view import FleetView
from fleetlog.reconciler.settings import Settings

_NEEDED = ("StatefulSet", "Pod", "PersistentVolumeClaim")
# Under any other reason, the controller stops before it comes to healing.
_HEALS_UNDER = (
    "Provisioned",
    "Provisioning",
    "LifecycleProgress",
    "MemberUnschedulable",
    "CapacityUncertain",
    "StorageIdentityConflict",
)


class Ruling(Struct, frozen=True):
    rule: str
    text: str

    def __str__(self) -> str:
        return f"{self.text} ({self.rule})" if self.rule else self.text


def rulings(fleet: CelldFleet, moment: Moment) -> list[Ruling]:
    """Nothing, while a replacement is announced: the announcement says more."""
    view = FleetView(moment.state, fleet)
    if not view.persistent or fleet.status.replacement or fleet.metadata.deleting:
        return []
    if unseen := [kind for kind in _NEEDED if kind in moment.missing]:
        return [Ruling("", f"the rules cannot be checked without {', '.join(unseen)} objects")]
    scope = view.scope
    if scope is None:
        return []
    if fleet.paused:
        return [Ruling("C8", "nothing is replaced while the fleet is paused")]
    ready = condition(fleet.status.conditions, "Ready")
    if scope.set.down and ready and ready.reason not in _HEALS_UNDER:
        return [Ruling("", f"nothing is replaced while the reason is {ready.reason}")]
    if marked := view.cluster.marked_pods(view.namespace, view.name):
        return [Ruling("", f"{pod.metadata.name} is being replaced now") for pod in marked]
    settings = _settings(moment)
    doomed = dict(_on_doomed_disks(scope))
    explained = all(member.name in doomed for member in scope.set.down)
    on_others = () if explained else _on_down_members(scope, moment.now, settings)
    return [*doomed.values(), *on_others, *_on_stuck_pods(scope, moment.now, settings)]


def _on_doomed_disks(scope: Scope) -> Iterator[tuple[str, Ruling]]:
    for patient in scope.patients:
        name = patient.member.name
        if step := release_claim(scope, patient):
            yield name, Ruling(step.rule, step.message or f"claim {patient.disk.name} is being deleted")
        elif step := lost_volume(scope, patient):
            yield name, Ruling(step.rule, step.message or f"member {name} has lost its volume")


def _on_down_members(scope: Scope, now: datetime, settings: Settings) -> Iterator[Ruling]:
    if step := down_member(scope, now, settings):
        down = ", ".join(member.name for member in scope.set.down)
        if because := step.facts.get("not replaced"):
            yield Ruling(step.rule, f"no replacement for {down}: {because}")
        else:
            yield Ruling(step.rule, f"{down} qualifies for a replacement, but none is announced")


def _on_stuck_pods(scope: Scope, now: datetime, settings: Settings) -> Iterator[Ruling]:
    step = force_delete(scope, now, settings)
    if step.actions:
        yield Ruling("H6", f"Pod {step.facts['member']} is due to be force-deleted")
    elif deadlines := step.facts.get(FORCE_DELETE_DUE):
        yield Ruling("H6", f"a Pod that does not stop is force-deleted: {deadlines}")


def _settings(moment: Moment) -> Settings:
    try:
        return msgspec.convert(moment.state.run.settings if moment.state.run else {}, Settings)
    except msgspec.ValidationError:  # Only the time scale matters here, and only tests change that.
        return Settings()
