"""The optional kinds that a fleet's extras need, and what docs/examples/extras.yaml must give.

The expected objects are written out independently of our renderer.
"""

from contextlib import contextmanager

import yaml

from tests.lab.api import KINDS
from tests.lab.audit import Right
from tests.lab.objects import condition, name, uid

_OF_OTHERS = ("HTTPRoute", "AuthorizationPolicy", "PeerAuthentication")
# What only a fleet with extras uses of the chart's rights.
RIGHTS = {
    Right(KINDS[kind][0].partition("/")[0], KINDS[kind][1], verb)
    for kind in ("Ingress", *_OF_OTHERS)
    for verb in ("create", "patch", "delete", "watch")
} - {Right("networking.k8s.io", "ingresses", "watch")}

TUNING = (
    '"telemetry":{"collectorURL":"http://collector.otel.svc:4318/otlp-of-arena",'
    '"egress":{"podLabels":{"app":"collector"},"namespace":"otel"},"sampler":"traceidratio",'
    '"samplerArg":"0.1","headersSecretKeyRef":{"name":"otel","key":"headers"}}'
)

_EXPECTED = """
env:
  - {name: CELLD_OTEL, value: "http://collector.otel.svc:4318/otlp-of-arena"}
  - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
  - name: OTEL_RESOURCE_ATTRIBUTES
    value: k8s.namespace.name=fleets,k8s.pod.name=$(POD_NAME),celld.fleet.name=arena
  - {name: OTEL_TRACES_SAMPLER, value: traceidratio}
  - {name: OTEL_TRACES_SAMPLER_ARG, value: "0.1"}
  - {name: OTEL_EXPORTER_OTLP_HEADERS, valueFrom: {secretKeyRef: {name: otel, key: headers}}}
  - {name: CELLD_EXPORT, value: "1"}
  - {name: CELLD_EXPORT_CLASSES, value: "Room,Player"}
  - {name: CELLD_EXPORT_SINK, value: kafka}
  - name: CELLD_EXPORT_KAFKA_BROKERS
    value: kafka-1.example.com:9094,kafka-2.example.com:9092,kafka-3.example.com:9094
  - {name: CELLD_EXPORT_TOPIC, value: arena.changes}
  - {name: CELLD_EXPORT_KAFKA_PROPERTIES, value: /etc/celld/export/client.properties}
volume: {name: export-kafka, secret: {secretName: kafka, defaultMode: 288}}
mount: {name: export-kafka, mountPath: /etc/celld/export, readOnly: true}
template:
  labels: {celld.eric.dev/fleet-uid: $UID, sidecar.istio.io/inject: "true", celld.eric.dev/fleet: arena}
  annotations:
    sidecar.istio.io/nativeSidecar: "true"
    traffic.sidecar.istio.io/excludeOutboundIPRanges: 169.254.170.23/32
egress:
  - ports: [{protocol: TCP, port: 4318}]
    to:
      - podSelector: {matchLabels: {app: collector}}
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: otel}}
  - ports: [{protocol: TCP, port: 9094}, {protocol: TCP, port: 9092}]
    to: [{ipBlock: {cidr: 10.20.0.0/16}}]
  - ports: [{protocol: TCP, port: 15012}]
    to:
      - podSelector: {matchLabels: {app: istiod}}
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}
NetworkPolicy:
  metadata: &owned
    name: arena-routing
    labels: &label {celld.eric.dev/fleet-uid: $UID}
    annotations: {celld.eric.dev/routing-annotation-keys: "null"}
    ownerReferences:
      - apiVersion: celld.eric.dev/v1alpha1
        kind: CelldFleet
        name: arena
        uid: $UID
        controller: true
        blockOwnerDeletion: false
  spec:
    podSelector: {matchLabels: *label}
    policyTypes: [Ingress]
    ingress:
      - ports: [{protocol: TCP, port: 8080}]
        from:
          - podSelector: {matchLabels: {app: proxy}}
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: edge}}
Ingress:
  metadata:
    <<: *owned
    annotations:
      cert-manager.io/cluster-issuer: public-issuer
      celld.eric.dev/routing-annotation-keys: '["cert-manager.io/cluster-issuer"]'
  spec:
    ingressClassName: public
    tls: [{hosts: [arena.example.com], secretName: arena-tls}]
    rules:
      - host: arena.example.com
        http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: arena, port: {number: 8080}}}}]}
HTTPRoute:
  metadata: *owned
  spec:
    parentRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: public, namespace: fleets}]
    hostnames: [arena.example.com]
    rules:
      - matches: [{path: {type: PathPrefix, value: /}}]
        backendRefs: [{group: "", kind: Service, name: arena, port: 8080, weight: 1}]
AuthorizationPolicy:
  metadata: {<<: *owned, name: arena-mesh}
  spec:
    selector: {matchLabels: *label}
    action: ALLOW
    rules:
      - to: [{operation: {ports: ["8081"]}}]
        from: [{source: {principals: ["*/ns/fleets/sa/arena-celld", "*/ns/celld-system/sa/celld-operator"]}}]
      - to: [{operation: {ports: ["8080"]}}]
PeerAuthentication:
  metadata: {<<: *owned, name: arena-mesh}
  spec: {selector: {matchLabels: *label}, portLevelMtls: {"8081": {mode: PERMISSIVE}}}
"""


def expected(fleet, *, mixed=True):
    """Without `sidecars.injected`, a fleet in the mesh is mixed for as long as it has a Pod."""
    found = yaml.safe_load(_EXPECTED.replace("$UID", uid(fleet)))
    if mixed:
        del found["AuthorizationPolicy"]["spec"]["rules"][0]["from"]
    return found


@contextmanager
def served(lab, kinds=_OF_OTHERS):
    """CRDs that keep whatever they are given. They are removed again, as other tests expect none."""
    crds = [name(lab.api.apply(_crd(kind))) for kind in kinds]

    def established(crd):
        return condition(lab.api.get("CustomResourceDefinition", crd), "Established").get("status") == "True"

    try:
        lab.wait_for(lambda: all(map(established, crds)), "the optional CRDs to be established")
        yield
    finally:
        for crd in crds:
            lab.api.delete("CustomResourceDefinition", crd)


def _crd(kind):
    api_version, plural = KINDS[kind]
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": schema,
        "subresources": {"status": {}},
    }
    # A group under k8s.io needs this annotation.
    annotations = {"api-approved.kubernetes.io": "unapproved, for tests"}
    return {
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": annotations},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }
