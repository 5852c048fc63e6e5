"""A stand-in for Istio's injector: a Pod that asks for it gets the proxy as a native sidecar."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.lab import webhook
from tests.lab.api import Object, path
from tests.lab.lab import Lab

TOKEN = "a-value-of-the-proxy"
_ASKS = {"sidecar.istio.io/inject": "true"}
_IMAGE = "example.com/proxyv2:1"
_ADDED = [
    {"name": "istio-init", "image": _IMAGE},
    {
        "name": "istio-proxy",
        "image": _IMAGE,
        "restartPolicy": "Always",
        "env": [{"name": "A", "value": TOKEN}],
    },
]
_SETTINGS = {
    "name": "injector.lab.example.com",
    "objectSelector": {"matchLabels": _ASKS},
    "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
}


def has_proxy(pod: Object) -> bool:
    return "initContainers" in pod["spec"]


@contextmanager
def injected(lab: Lab) -> Iterator[None]:
    patch = [{"op": "add", "path": "/spec/initContainers", "value": _ADDED}]
    probe = {
        "metadata": {"name": "probe", "labels": _ASKS},
        "spec": {"containers": [{"name": "main", "image": _IMAGE}]},
    }
    with webhook.registered(lab, "MutatingWebhookConfiguration", _SETTINGS, lambda _: patch):
        lab.wait_for(
            lambda: has_proxy(lab.api.request("POST", f"{path('Pod')}?dryRun=All", probe)),
            "the API server to call the injector",
        )
        yield
