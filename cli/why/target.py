"""Which Pods `why` was asked about (D13). Owners are told from the Pods, so no workload need be in view."""

import re

from msgspec import Struct

from fleetlog.cli.why.selector import parse_selector
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.selectors import Requirement
from fleetlog.projections.diagnosis.model.selectors import all_hold

_SHORT_NAMES = {
    "Pod": "po",
    "Deployment": "deploy",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "ReplicaSet": "rs",
    "ReplicationController": "rc",
    "Job": "job",
    "CronJob": "cj",
    "CelldFleet": "cf",
}
_KINDS = {
    word: kind for kind, short in _SHORT_NAMES.items() for word in (short, kind.lower(), f"{kind.lower()}s")
}
_SCHEDULED_JOB = re.compile(r"(.+)-\d{8,}")


class Target(Struct, frozen=True):
    namespace: str | None = None
    kind: str = "Pod"
    name: str = ""
    selector: tuple[Requirement, ...] = ()

    @property
    def is_one_pod(self) -> bool:
        return self.kind == "Pod" and bool(self.name)

    def matches(self, pod: Pod) -> bool:
        return (
            self.namespace in (None, pod.metadata.namespace)
            and (not self.name or (self.kind.lower(), self.name) in names_of(pod))
            and all_hold(self.selector, pod.metadata.labels)
        )


def parse_target(words: tuple[str, ...], selector: str) -> Target:
    """`[NAMESPACE/][KIND/]NAME`, or `KIND NAME`. Any other kind of owner needs the namespace before it."""
    requirements = parse_selector(selector)
    match "/".join(words).split("/"):
        case [name]:
            return Target(name=name, selector=requirements)
        case [kind, name] if name and (known := _known(kind)):
            return Target(None, known, name, requirements)
        case [namespace, name] if namespace and name and len(words) == 1:
            return Target(namespace, "Pod", name, requirements)
        case [namespace, kind, name] if namespace and kind and name and len(words) == 1:
            return Target(namespace, _known(kind) or kind, name, requirements)
    raise FleetlogError(
        f"Cannot read {' '.join(words)!r} as one Pod or one owner.",
        "Give NAME, pod/NAME, NAMESPACE/NAME, an owner such as deploy/NAME, or -l with a selector.",
    )


def _known(kind: str) -> str | None:
    return _KINDS.get(kind.lower().partition(".")[0])


def names_of(pod: Pod) -> list[tuple[str, str]]:
    """The Pod and its owners, nearest first, each as its kind in lower case and its name."""
    metadata = pod.metadata
    names = [("pod", metadata.name)]
    for owner in metadata.owner_references:
        names.append((owner.kind.lower(), owner.name))
        if owner.kind == "ReplicaSet" and (revision := metadata.labels.get("pod-template-hash")):
            names.append(("deployment", owner.name.removesuffix(f"-{revision}")))
        if owner.kind == "Job" and (scheduled := _SCHEDULED_JOB.fullmatch(owner.name)):
            names.append(("cronjob", scheduled[1]))
    if metadata.fleet_uid:
        names.append(("celldfleet", names[-1][1]))
    return names
