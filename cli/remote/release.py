"""Which Pods `cluster:`, `cluster:NAMESPACE` or `cluster:NAMESPACE/NAME` means."""

import re
from pathlib import Path

from fleetlog.eventlog.capture.api import Api
from fleetlog.eventlog.capture.releases import SELECTOR, Replica, replicas_in
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.sources import CLUSTER_PREFIX
from fleetlog.reconciler.rules.settings import Settings

_FORM = re.compile(rf"{CLUSTER_PREFIX}(?:([a-z0-9][a-z0-9-]{{0,62}})(?:/([a-z0-9][a-z0-9.-]{{0,252}}))?)?")
_QUOTED_LENGTH = 64


def parse_release(file: str) -> tuple[str, str]:
    """A namespace, and the name of a release or of one of its Pods. Either may be empty."""
    if Path(file).is_file():
        raise FleetlogError(
            f"{file} is a file here, and also means the history in a cluster.",
            f"For the file, write ./{file}. For the cluster, run this in another folder.",
        )
    if (found := _FORM.fullmatch(file)) is None:
        raise FleetlogError(
            f"{file[:_QUOTED_LENGTH]!r} names no release.",
            "Write cluster:, cluster:NAMESPACE or cluster:NAMESPACE/NAME. --context chooses the cluster.",
        )
    return found[1] or "", found[2] or ""


def find_release(api: Api, namespace: str, name: str, own_namespace: str) -> list[Replica]:
    found = replicas_in(api, namespace)
    if found is None and namespace:
        raise FleetlogError(f"You may not list Pods in namespace {namespace}.", ask_for_role(namespace))
    if found is None:
        found = _in_likely_namespaces(api, sorted({own_namespace, Settings().operator_namespace}))
    chosen = [it for it in found if name in ("", it.release)] or [it for it in found if name == it.pod]
    if len(_releases(chosen)) > 1:
        raise FleetlogError(
            "There are several releases of fleetlog, each with a history of its own.",
            f"Give one as FILE, or after -f: {', '.join(_releases(chosen))}",
        )
    if found and not chosen:
        raise FleetlogError(
            f"Namespace {namespace} has no release of fleetlog, or Pod of one, called {name}.",
            f"Choose from: {', '.join(_releases(found))}",
        )
    if not chosen:
        scope = f"namespace {namespace}" if namespace else "this cluster"
        raise FleetlogError(
            f"No release of fleetlog has a Pod in {scope}, and a cluster does not keep its past by itself.",
            f"Look with `kubectl get pods -A -l {SELECTOR}`. To keep history from now on, install the chart "
            "(mode=recorder only reads), or run `fleetlog record FILE`.",
        )
    return chosen


def ask_for_role(namespace: str) -> str:
    return f"""Ask for this role, or for a file from `fleetlog export`:
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{name: fleetlog-history, namespace: {namespace}}}
rules:
- {{apiGroups: [""], resources: [pods], verbs: [list]}}
- {{apiGroups: [""], resources: [pods/exec], verbs: [get, create]}}
# Then: kubectl -n {namespace} create rolebinding fleetlog-history --role=fleetlog-history --user=YOU"""


def _in_likely_namespaces(api: Api, namespaces: list[str]) -> list[Replica]:
    if found := [replica for namespace in namespaces for replica in replicas_in(api, namespace) or ()]:
        return found
    raise FleetlogError(
        f"You may not list Pods in all namespaces, and can see no release in {' or '.join(namespaces)}.",
        "Name its namespace: give cluster:NAMESPACE as FILE, or after -f.",
    )


def _releases(replicas: list[Replica]) -> list[str]:
    return sorted({f"{CLUSTER_PREFIX}{it.namespace}/{it.release}" for it in replicas})
