"""The kubelet's work on Pods: report them started, and confirm that they stopped."""

from tests.lab.api import STRATEGIC, Api, Object, path
from tests.lab.objects import annotation, is_deleting, name, uid
from tests.lab.standins.conditions import changed_conditions, now
from tests.lab.standins.nodes import live_nodes

STATE = "lab/state"
SLOW_STOP = "lab/slow-stop"


def sync(api: Api) -> None:
    live = {name(node) for node in live_nodes(api)}
    for pod in api.items("Pod", namespace=None):
        if pod["spec"].get("nodeName") not in live:
            continue
        if is_deleting(pod):
            _stop(api, pod)
        else:
            _report(api, pod)


def _stop(api: Api, pod: Object) -> None:
    metadata = pod["metadata"]
    confirmed = metadata.get("deletionGracePeriodSeconds") == 0  # Only a finalizer keeps it now.
    if not confirmed and not annotation(pod, SLOW_STOP):
        api.delete(
            "Pod", name(pod), metadata["namespace"], gracePeriodSeconds=0, preconditions={"uid": uid(pod)}
        )


def _report(api: Api, pod: Object) -> None:
    state = annotation(pod, STATE) or "Ready"
    started = pod["status"].get("startTime") or now()
    if state in ("Ready", "Unready"):
        phase, detail = "Running", {"running": {"startedAt": started}}
    else:
        phase, detail = "Pending", {"waiting": {"reason": state}}
    ready = state == "Ready"
    conditions = changed_conditions(pod, {"Initialized": True, "ContainersReady": ready, "Ready": ready})
    if not conditions and pod["status"].get("containerStatuses", [{}])[0].get("state") == detail:
        return
    report = {"imageID": "", "ready": ready, "restartCount": 0, "state": detail}
    report["containerID"] = f"lab://{uid(pod)}"
    containers = [
        {"name": found["name"], "image": found["image"]} | report for found in pod["spec"]["containers"]
    ]
    patch = {
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": {
            "phase": phase,
            "startTime": started,
            "conditions": conditions,
            "containerStatuses": containers,
        },
    }
    api.request("PATCH", f"{path('Pod', name(pod), pod['metadata']['namespace'])}/status", patch, STRATEGIC)
