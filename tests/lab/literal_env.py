"""A fleet with literal values in its `env` is created, changed, refused, drifted and healed."""

import gzip
import json

from tests.lab import incidents
from tests.lab.api import NAMESPACE
from tests.lab.changes import wait_for_reason
from tests.lab.fleet import FLEET, MANIFEST, MEMBERS
from tests.lab.objects import is_deleting, is_ready

MARKER = "MARKER"
FIRST, SECOND, REFUSED, STRAY = (f'{MARKER}-{word} <é>&"' for word in ("first", "second", "refused", "stray"))
LOOKALIKE = "[withheld 1.1]"
SIGNED_PULL = (
    f'Failed to pull image "i": Get "https://bucket.example/blob?X-Amz-Signature={MARKER}": i/o timeout'
)

_VARIABLES = "object.spec.template.spec.containers[0].env"
_KEY = f"{_VARIABLES}.filter(v, v.name == 'CELLD_KEY')[0]"
_POLICY = {
    "apiVersion": "admissionregistration.k8s.io/v1",
    "kind": "ValidatingAdmissionPolicy",
    "metadata": {"name": "quoting"},
    "spec": {
        "matchConstraints": {
            "resourceRules": [
                {
                    "apiGroups": ["apps"],
                    "apiVersions": ["v1"],
                    "operations": ["UPDATE"],
                    "resources": ["statefulsets"],
                }
            ]
        },
        "validations": [
            {
                "expression": f"!{_VARIABLES}.exists(v, has(v.value) && v.value.contains('refused'))",
                "messageExpression": f"{_KEY}.value + ' is too weak'",
            }
        ],
    },
}
_BINDING = _POLICY | {
    "kind": "ValidatingAdmissionPolicyBinding",
    "spec": {"policyName": "quoting", "validationActions": ["Deny"]},
}


def env(value):
    values = {"CELLD_KEY": value, "CELLD_LOOKALIKE": LOOKALIKE, "CELLD_EMPTY": ""}
    return [{"name": name, "value": value} for name, value in values.items()]


def values_in(pod_spec):
    return {variable["name"]: variable.get("value", "") for variable in pod_spec["containers"][0]["env"]}


def create(scene):
    for manifest in (_POLICY, _BINDING):
        assert scene.lab.kubectl("apply", "-f-", stdin=json.dumps(manifest)).returncode == 0
    scene.api.create({"kind": "ServiceAccount", "metadata": {"name": MANIFEST["spec"]["serviceAccountName"]}})
    scene.api.create(MANIFEST | {"spec": MANIFEST["spec"] | {"env": env(FIRST)}})
    wait_until_running(scene, FIRST)


def remove_policy(lab):
    lab.kubectl("delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", "quoting")


def wait_until_running(scene, value):
    def runs(pod):
        return is_ready(pod) and not is_deleting(pod) and values_in(pod["spec"])["CELLD_KEY"] == value

    scene.wait_for(lambda: all(runs(scene.fleet.pod(member)) for member in MEMBERS), "the value to roll out")
    wait_for_reason(scene, "Provisioned")


def change_drift_and_heal(scene):
    api = scene.api
    api.patch("CelldFleet", FLEET, {"spec": {"env": env(REFUSED)}})
    assert "is too weak" in wait_for_reason(scene, "InfrastructureBlocked")["message"]
    api.patch("CelldFleet", FLEET, {"spec": {"env": env(SECOND)}})
    wait_until_running(scene, SECOND)

    def template():
        return api.get("StatefulSet", FLEET)["spec"]["template"]["spec"]

    wanted = values_in(template())
    edit = ("set", "env", f"-n{NAMESPACE}", f"statefulset/{FLEET}", f"CELLD_KEY={STRAY}")
    assert scene.lab.kubectl(*edit).returncode == 0
    scene.wait_for(lambda: values_in(template()) == wanted, "the drift to be repaired")
    generation = api.get("StatefulSet", FLEET)["metadata"]["generation"]
    scene.wait_for(
        lambda: api.get("StatefulSet", FLEET)["status"]["observedGeneration"] >= generation,
        "Kubernetes to stop rolling the drift out",
    )
    wait_until_running(scene, SECOND)

    # No container runs here, so a kubelet's Event is posted for it.
    about = {"kind": "Pod", "namespace": NAMESPACE, "name": incidents.VICTIM}
    event = {"involvedObject": about, "type": "Warning", "reason": "Failed", "message": SIGNED_PULL}
    api.create({"kind": "Event", "metadata": {"name": "pull"}} | event)
    incidents.lost_volume(scene)


def contents(directory):
    """Of every file below it, unpacked."""
    files = (file for file in directory.rglob("*") if file.is_file())
    return {
        file: gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for file in files
    }
