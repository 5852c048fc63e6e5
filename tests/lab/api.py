"""A small admin client over plain dicts. It shares no code with the product that it checks."""

import json
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3

from tests.lab.errors import LabError

Object = dict[str, Any]

NAMESPACE = "fleets"
NAMESPACED = {
    "CelldFleet": ("celld.eric.dev/v1alpha1", "celldfleets"),
    "StatefulSet": ("apps/v1", "statefulsets"),
    "Deployment": ("apps/v1", "deployments"),
    "ReplicaSet": ("apps/v1", "replicasets"),
    "ControllerRevision": ("apps/v1", "controllerrevisions"),
    "Pod": ("v1", "pods"),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims"),
    "Service": ("v1", "services"),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets"),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
    "Ingress": ("networking.k8s.io/v1", "ingresses"),
    "HTTPRoute": ("gateway.networking.k8s.io/v1", "httproutes"),
    "AuthorizationPolicy": ("security.istio.io/v1", "authorizationpolicies"),
    "PeerAuthentication": ("security.istio.io/v1", "peerauthentications"),
    "CelldPreview": ("celld.eric.dev/v1alpha1", "celldpreviews"),
    "ConfigMap": ("v1", "configmaps"),
    "Secret": ("v1", "secrets"),
    "ServiceAccount": ("v1", "serviceaccounts"),
    "Role": ("rbac.authorization.k8s.io/v1", "roles"),
    "RoleBinding": ("rbac.authorization.k8s.io/v1", "rolebindings"),
    "Lease": ("coordination.k8s.io/v1", "leases"),
    "Event": ("v1", "events"),
}
CLUSTER_SCOPED = {
    "CelldStorageReservation": ("celld.eric.dev/v1alpha1", "celldstoragereservations"),
    "ClusterRole": ("rbac.authorization.k8s.io/v1", "clusterroles"),
    "ClusterRoleBinding": ("rbac.authorization.k8s.io/v1", "clusterrolebindings"),
    "CustomResourceDefinition": ("apiextensions.k8s.io/v1", "customresourcedefinitions"),
    "MutatingWebhookConfiguration": ("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations"),
    "Namespace": ("v1", "namespaces"),
    "Node": ("v1", "nodes"),
    "PersistentVolume": ("v1", "persistentvolumes"),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses"),
    "ValidatingAdmissionPolicy": ("admissionregistration.k8s.io/v1", "validatingadmissionpolicies"),
    "ValidatingAdmissionPolicyBinding": (
        "admissionregistration.k8s.io/v1",
        "validatingadmissionpolicybindings",
    ),
    "ValidatingWebhookConfiguration": ("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"),
    "VolumeAttachment": ("storage.k8s.io/v1", "volumeattachments"),
}
KINDS = NAMESPACED | CLUSTER_SCOPED

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"


# A kind whose CRD has just changed can answer 503, "apiserver is shutting down". kubectl tries again too.
_AGAIN_ON_503 = urllib3.Retry(
    5,
    connect=False,
    read=False,
    redirect=False,
    other=0,
    allowed_methods=None,
    status_forcelist=[503],
    backoff_factor=0.1,
    raise_on_status=False,
    respect_retry_after_header=False,
)


class ApiError(LabError):
    """The API server refused a request."""

    def __init__(self, request: str, status: int, body: str) -> None:
        super().__init__(f"{request}: {status} {body}")
        self.status = status


def path(kind: str, name: str = "", namespace: str | None = NAMESPACE) -> str:
    """The URL path of an object or, without a name, of its collection."""
    version, plural = KINDS[kind]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{namespace}" if namespace and kind in NAMESPACED else ""
    return f"{root}{scope}/{plural}/{name}".rstrip("/")


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        config = json.loads(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        tls.verify_flags |= ssl.VERIFY_X509_STRICT  # Python 3.13's default, on every version.
        self._headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}
        self._pool = urllib3.connection_from_url(
            cluster["server"], ssl_context=tls, maxsize=8, timeout=60, retries=False
        )

    def close(self) -> None:
        self._pool.close()

    def request(
        self, method: str, url: str, body: object = None, content_type: str = "application/json"
    ) -> Object:
        headers = self._headers | {"Content-Type": content_type}
        encoded = None if body is None else json.dumps(body)
        response = self._pool.request(method, url, body=encoded, headers=headers, retries=_AGAIN_ON_503)
        if response.status >= 400:
            raise ApiError(f"{method} {url}", response.status, response.data.decode())
        return response.json() if "json" in response.headers.get("Content-Type", "") else {}

    def get(self, kind: str, name: str, namespace: str | None = NAMESPACE) -> Object | None:
        return self._unless_missing("GET", path(kind, name, namespace))

    def items(self, kind: str, namespace: str | None = NAMESPACE) -> list[Object]:
        """List a kind; `namespace=None` spans them all. A kind without its CRD has no items."""
        listed = self._unless_missing("GET", path(kind, namespace=namespace))
        return listed["items"] if listed else []

    def create(self, manifest: Object) -> Object:
        namespace = manifest["metadata"].get("namespace", NAMESPACE)
        return self.request("POST", path(manifest["kind"], namespace=namespace), manifest)

    def apply(self, manifest: Object) -> Object:
        """Create or update by server-side apply. `apiVersion` may be left out."""
        kind, metadata = manifest["kind"], manifest["metadata"]
        url = path(kind, metadata["name"], metadata.get("namespace", NAMESPACE))
        body = {"apiVersion": KINDS[kind][0]} | manifest
        return self.request(
            "PATCH", f"{url}?fieldManager=lab&force=true", body, "application/apply-patch+yaml"
        )

    def patch(self, kind: str, name: str, patch: Object, namespace: str | None = NAMESPACE) -> Object:
        return self.request("PATCH", path(kind, name, namespace), patch, MERGE)

    def annotate(self, kind: str, name: str, annotations: dict[str, str | None]) -> Object:
        return self.patch(kind, name, {"metadata": {"annotations": annotations}})

    def delete(self, kind: str, name: str, namespace: str | None = NAMESPACE, **options: object) -> None:
        """Ask for a deletion, with DeleteOptions such as `gracePeriodSeconds=0`. Does not wait."""
        self._unless_missing("DELETE", path(kind, name, namespace), options)

    def watch(self, kind: str, after: str = "") -> Iterator[Object]:
        """Yield events of all namespaces, from what exists or `after` a version, for a few minutes."""
        url = f"{path(kind, namespace=None)}?watch=true&timeoutSeconds=300&resourceVersion={after}"
        with self._pool.request(
            "GET", url, headers=self._headers, preload_content=False, timeout=330
        ) as lines:
            yield from map(json.loads, lines)

    def _unless_missing(self, method: str, url: str, body: object = None) -> Object | None:
        try:
            return self.request(method, url, body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
