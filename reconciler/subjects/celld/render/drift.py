"""How a live object differs from its manifest, and the patch that puts it right.

The whole spec is compared, so an addition is drift too. A difference that is only the API server's
doing must never count: its repair would change nothing, and be sent again for ever.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from fleetlog.eventlog.objects.quantity import parse_quantity
from fleetlog.reconciler.rules.merge_patch import merge_patch
from fleetlog.reconciler.subjects.celld.go_leftovers import unset_app_protocols

_REWRITABLE_IN_WORKLOAD = ("template", "strategy", "updateStrategy", "persistentVolumeClaimRetentionPolicy")
_RESOURCE = re.compile(r"\.resources\.(requests|limits)\.[^.]+\Z")


class Drift(Struct, frozen=True):
    patch: dict[str, Any] | None = None
    """A merge patch of the object's spec; None if there is nothing that we may repair."""
    repaired: tuple[str, ...] = ()
    """The paths that the patch puts right, such as `spec.template.spec.containers[0].image`."""
    fixed: tuple[str, ...] = ()
    """The paths that differ and that we never rewrite."""

    @property
    def in_template(self) -> tuple[str, ...]:
        """The paths whose repair would restart the Pods."""
        return tuple(path for path in self.repaired if path.startswith("spec.template"))

    def without_template(self) -> "Drift":
        patch = {key: change for key, change in (self.patch or {}).items() if key != "template"}
        return Drift(
            patch or None, tuple(it for it in self.repaired if it not in self.in_template), self.fixed
        )


def compare(desired: Mapping[str, Any], live_spec: Mapping[str, Any]) -> Drift:
    """Compare a rendered manifest with its live spec. A workload's replica count is left to scaling."""
    wanted, live = without_server_defaults(desired["spec"]), without_server_defaults(live_spec)
    if desired["kind"] == "Service":
        return _compare_service(wanted, live)
    is_workload = desired["kind"] in ("StatefulSet", "Deployment")
    patch: dict[str, Any] = {}
    repaired: list[str] = []
    fixed: list[str] = []
    for key in sorted({*wanted, *live} - {"replicas"}):
        paths = list(_differences(f"spec.{key}", wanted.get(key), live.get(key)))
        if is_workload and key not in _REWRITABLE_IN_WORKLOAD:
            fixed += paths
        elif paths:
            repaired += paths
            patch |= merge_patch({key: live.get(key)}, {key: wanted.get(key)})
    return Drift(patch or None, tuple(repaired), tuple(fixed))


def _compare_service(wanted: dict[str, Any], live: dict[str, Any]) -> Drift:
    """The one repair is to fill in `appProtocol`."""
    paths = tuple(_differences("spec", wanted, live))
    fixed = tuple(path for path in paths if path not in unset_app_protocols(live))
    if fixed or not paths:
        return Drift(fixed=fixed)
    return Drift(patch={"ports": wanted["ports"]}, repaired=paths)


def _differences(path: str, wanted: Any, live: Any) -> Iterator[str]:
    if wanted == live:
        return
    if isinstance(wanted, dict) and isinstance(live, dict):
        for key in sorted({*wanted, *live}):
            step = f"[{key}]" if "." in key else f".{key}"
            yield from _differences(path + step, wanted.get(key), live.get(key))
    elif isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        for index, pair in enumerate(zip(wanted, live, strict=True)):
            yield from _differences(f"{path}[{index}]", *pair)
    elif not (isinstance(wanted, str) and isinstance(live, str) and _same_quantity(path, wanted, live)):
        yield path


def _same_quantity(path: str, wanted: str, live: str) -> bool:
    try:
        if _RESOURCE.search(path):
            # The server rounds requests and limits up to a thousandth.
            return math.ceil(parse_quantity(wanted) * 1000) == math.ceil(parse_quantity(live) * 1000)
        return path.endswith(".emptyDir.sizeLimit") and parse_quantity(wanted) == parse_quantity(live)
    except ValueError:
        return False


# What the API server adds to, or drops from, our specs. Only these values are forgiven. An empty value is
# not, as a rule: in a NetworkPolicy, `namespaceSelector: {}` opens a port to every namespace.
_CONTAINER = "template.spec.containers[]"

# A path below `spec`, and the value that means the same as leaving it out.
_DEFAULTS: dict[str, object] = {
    "revisionHistoryLimit": 10,
    "progressDeadlineSeconds": 600,
    "ordinals": {},
    "ordinals.start": 0,
    "updateStrategy.rollingUpdate.maxUnavailable": 1,
    "volumeClaimTemplates[].apiVersion": "v1",
    "volumeClaimTemplates[].kind": "PersistentVolumeClaim",
    "volumeClaimTemplates[].spec.volumeMode": "Filesystem",
    "volumeClaimTemplates[].status": {},
    "volumeClaimTemplates[].status.phase": "Pending",
    "template.spec.restartPolicy": "Always",
    "template.spec.dnsPolicy": "ClusterFirst",
    "template.spec.schedulerName": "default-scheduler",
    f"{_CONTAINER}.terminationMessagePath": "/dev/termination-log",
    f"{_CONTAINER}.terminationMessagePolicy": "File",
    f"{_CONTAINER}.ports[].protocol": "TCP",
    f"{_CONTAINER}.env[].value": "",
    f"{_CONTAINER}.env[].valueFrom.fieldRef.apiVersion": "v1",
    f"{_CONTAINER}.readinessProbe.httpGet.scheme": "HTTP",
    "ports[].protocol": "TCP",
    "ipFamilyPolicy": "SingleStack",
    "internalTrafficPolicy": "Cluster",
    "sessionAffinity": "None",
}

# The server chooses these, or copies them from another field (`serviceAccountName`).
_ASSIGNED = ("clusterIPs", "ipFamilies", "template.spec.serviceAccount")


def without_server_defaults(value: Any, path: str = "") -> Any:
    """A copy of a workload's or a Service's spec with only what someone chose."""
    if isinstance(value, list | tuple):
        return [without_server_defaults(item, f"{path}[]") for item in value]
    if not isinstance(value, Mapping):
        return value
    chosen = {}
    for key, child in value.items():
        child_path = f"{path}.{key}" if path else key
        stripped = without_server_defaults(child, child_path)
        if not _is_implied(child_path, stripped):
            chosen[key] = stripped
    return chosen


def _is_implied(path: str, value: object) -> bool:
    if path == "clusterIP":
        return value != "None"  # An address is allocated; being headless is a choice.
    return value is None or path in _ASSIGNED or value == _DEFAULTS.get(path)
