"""What to say when the Pod that was asked about is not there."""

from difflib import get_close_matches

from fleetlog.cli.moment import Moment
from fleetlog.cli.why.target import Target, names_of
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import Event, Pod
from fleetlog.projections.diagnosis.diagnose import is_pending
from fleetlog.projections.diagnosis.recency import newest_first

_OFFERED = 5


def not_found(target: Target, moment: Moment) -> FleetlogError:
    if not target.name:
        return FleetlogError(f"No Pod {moment.scope} matches the selector.", _look_further(target))
    subject = "is called" if target.is_one_pod else f"belongs to {target.kind}"
    cause = f"No Pod {moment.scope} {subject} {target.name}"
    cause += " and matches the selector." if target.selector else "."
    if refusal := _creation_failure(target, moment):
        return FleetlogError(f"{cause} Its Pods cannot be created: {refusal}", "Remove that obstacle first.")
    near = _near_matches(target, moment.state.cluster.all(Pod))
    return FleetlogError(cause, f"Did you mean: {', '.join(near)}" if near else _look_further(target))


def _look_further(target: Target) -> str:
    elsewhere = ", or try another namespace with -n or -A" if target.namespace else ""
    return f"Leave it out to see every Pending Pod{elsewhere}."


def _creation_failure(target: Target, moment: Moment) -> str | None:
    """A quota or an admission policy stops a Pod before it can be Pending."""
    for event in newest_first(moment.state.cluster.all(Event)):
        about = event.involved_object
        owner = about.name.rpartition("-")[0] if target.kind == "Deployment" else about.name
        if (
            event.reason == "FailedCreate"
            and owner == target.name
            and target.namespace in (None, about.namespace)
        ):
            return event.message
    return None


def _near_matches(target: Target, pods: list[Pod]) -> list[str]:
    """Each can be pasted back. Among equals, Pending Pods and the namespace asked about come first."""
    spellings: dict[str, list[str]] = {}
    for pod in sorted(
        pods, key=lambda p: (not is_pending(p), p.metadata.namespace != target.namespace, p.ref)
    ):
        for kind, name in names_of(pod):
            spelled = f"{pod.metadata.namespace}/{name if kind == 'pod' else f'{kind}/{name}'}"
            spellings.setdefault(name, []).append(spelled)
    containing = [name for name in spellings if target.name in name]
    names = sorted(containing, key=lambda name: name != target.name) or get_close_matches(
        target.name, spellings
    )
    return list(dict.fromkeys(spelled for name in names for spelled in spellings[name]))[:_OFFERED]
