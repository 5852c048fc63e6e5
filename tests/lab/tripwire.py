"""Catch the controller in the middle of a write, so that a crash lands on an exact step.

An admission webhook sees the write before the controller can hear its outcome.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tests.lab import webhook
from tests.lab.api import Object
from tests.lab.credentials import CONTROLLER
from tests.lab.scene import Scene

_RULE = {
    "apiGroups": [""],
    "apiVersions": ["v1"],
    "operations": ["UPDATE", "DELETE"],
    "resources": ["pods", "persistentvolumeclaims"],
}
_SENDER = f"request.userInfo.username == '{CONTROLLER}' || request.dryRun"
_SETTINGS = {
    "name": "tripwire.lab.example.com",
    "matchConditions": [{"name": "controller-or-probe", "expression": _SENDER}],
    "rules": [_RULE],
}


@contextmanager
def freeze_at(scene: Scene, matches: Callable[[Object], bool]) -> Iterator[threading.Event]:
    """Freeze the controller at its first Pod or claim write that `matches`. The write goes through."""
    armed, tripped = threading.Event(), threading.Event()

    def review(request: Object) -> None:
        if request["dryRun"]:
            armed.set()
        elif not tripped.is_set() and matches(request):
            old = request["oldObject"]["metadata"]
            if request["operation"] == "UPDATE" and old.get("deletionGracePeriodSeconds"):
                # The kubelet could still overtake this write. Do so for it, and catch the retry.
                scene.api.delete("Pod", old["name"], gracePeriodSeconds=0)
            else:
                scene.controller.freeze()
                tripped.set()

    def probe() -> bool:
        pod = scene.api.items("Pod")[0]
        scene.api.delete("Pod", pod["metadata"]["name"], dryRun=["All"])
        return armed.is_set()

    with webhook.registered(scene.lab, "ValidatingWebhookConfiguration", _SETTINGS, review):
        scene.wait_for(probe, "the API server to call the webhook")
        yield tripped
