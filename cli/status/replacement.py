"""The replacement that the controller has announced, or the rule that keeps it from announcing one."""

from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from fleetlog.cli.moment import Moment
from fleetlog.cli.status.kubectl import Kubectl
from fleetlog.eventlog.objects import CelldFleet, Pod, names
from fleetlog.eventlog.objects.meta import condition
from fleetlog.projections.diagnosis.diagnose import Diagnoser
from fleetlog.projections.disk import disk_of
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.fresh_disk_sampler import unseen_kinds
from fleetlog.reconciler.rules.healing import futile
from fleetlog.reconciler.rules.healing.down_member import down_member
from fleetlog.reconciler.rules.healing.lost_volume import lost_volume
from fleetlog.reconciler.rules.healing.release_claim import release_claim
from fleetlog.reconciler.rules.view import FleetView
from fleetlog.reconciler.settings import Settings

_HOLD_FOR = timedelta(hours=1)
_NEEDED = ("StatefulSet", "Pod", "PersistentVolumeClaim")
_HOLDS = {
    names.HOLD_UNTIL: ("B9", f"the annotation {names.HOLD_UNTIL} on its claim"),
    "survivor-window": ("H1", "the other members have not been ready for long enough"),
    futile.HELD_BY: ("B2", "a fresh disk would fit on no node either"),
    "scheduler": ("H5", "the scheduler has yet to decide another member"),
}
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


class Announcement(Struct, frozen=True):
    member: str
    claim: str
    volume: str
    zone: str
    due_at: datetime | None  # As published. It is never computed here, where the settings are unknown.
    held_by: Ruling | None
    commands: dict[str, str]
    fresh_disk_fits: bool | None = None


def announcement(fleet: CelldFleet, moment: Moment, kubectl: Kubectl) -> Announcement | None:
    published = fleet.status.replacement
    if published is None:
        return None
    namespace, claim, by = fleet.metadata.namespace, published.claim, published.held_by
    disk = disk_of(namespace, claim, moment.state.cluster, moment.state.vanished)
    held = Ruling(*_HOLDS.get(by, ("", by))) if by else None
    commands = {}
    if disk.state != "lost" and (published.due_at or by != "scheduler"):  # No hold stops H4.
        until = rfc3339(max(moment.now, published.due_at or moment.now) + _HOLD_FOR)
        hold = f"{names.HOLD_UNTIL}={until}"
        commands["hold"] = kubectl(namespace, "annotate", f"pvc/{claim}", "--overwrite", hold)
    if by == names.HOLD_UNTIL:
        commands["release"] = kubectl(namespace, "annotate", f"pvc/{claim}", f"{names.HOLD_UNTIL}-")
    commands["replace"] = kubectl(namespace, "delete", f"pvc/{claim}", "--wait=false")
    volume, zone = (disk.volume.id, disk.volume.zone) if disk.volume else ("", "")
    fits = _fresh_disk_fits(namespace, published.member, moment)
    return Announcement(published.member, claim, volume, zone, published.due_at, held, commands, fits)


def _fresh_disk_fits(namespace: str, member: str, moment: Moment) -> bool | None:
    cluster = moment.state.cluster
    pod = cluster.get(Pod, namespace, member)
    unseen = (*unseen_kinds(moment.state), *moment.narrowed)
    return Diagnoser(cluster, moment.now, unseen).fresh_disk_fits(pod) if pod else None


def rulings(fleet: CelldFleet, moment: Moment) -> list[Ruling]:
    """What the controller's own rules make of the members, when no replacement is announced."""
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
    steps = [rule(scope, patient) for patient in scope.patients for rule in (release_claim, lost_volume)]
    found = [Ruling(step.rule, step.message or "a member has lost its volume") for step in steps if step]
    if found or (step := down_member(scope, moment.now, _settings(moment))) is None:
        return found
    down = ", ".join(member.name for member in scope.set.down)
    if because := step.facts.get("not replaced"):
        return [Ruling(step.rule, f"no replacement for {down}: {because}")]
    return [Ruling(step.rule, f"{down} qualifies for a replacement, but none is announced")]


def _settings(moment: Moment) -> Settings:
    try:
        return msgspec.convert(moment.state.run.settings if moment.state.run else {}, Settings)
    except msgspec.ValidationError:  # Only H2's idea of a new disk depends on them here.
        return Settings()
