"""Fleets, good and bad, that both `parse_spec` and the real API server are asked about."""

import yaml

from fleetlog.reconciler.subjects.celld.render.validation import (
    RESERVED_ANNOTATIONS,
    RESERVED_VARIABLE_PREFIXES,
    RESERVED_VARIABLES,
    parse_routing,
    parse_spec,
)
from tests.sim.store import merged
from tests.support.paths import ROOT

EXAMPLES = ROOT / "docs" / "examples"
EXAMPLE_NAMES = ["persistent", "persistent-with-capacity", "bucket", "bucket-ordered", "extras"]
BUCKET = {"profile": "Bucket", "storage": {"storageClassName": None}}


def manifest(example="persistent", change=None):
    """An example fleet, with a merge patch applied to its spec."""
    return merged(yaml.safe_load((EXAMPLES / f"{example}.yaml").read_text()), {"spec": change or {}})


def spec_of(example="persistent", change=None):
    fleet = manifest(example, change)
    if "routing" in fleet["spec"]:
        parse_routing(fleet["spec"]["routing"])
    return parse_spec(fleet["metadata"]["name"], fleet["spec"])


def bucket_with(**storage):
    return BUCKET | {"storage": {"storageClassName": None, **storage}}


def variable(name="CELLD_A", **source):
    return {"env": [{"name": name, **source}]}


# Every optional field, with quantities that the API server will spell differently.
TUNED = {
    "execution": {
        "cpuRequest": "0.0005",
        "cpuLimit": "1000m",
        "memoryRequest": "500000Ki",
        "memoryLimit": "1.5Gi",
        "maxResidentCells": 64,
        "idleEvictSeconds": 90,
    },
    "lifecycle": {"shutdownSeconds": 25, "terminationGraceSeconds": 30},
    "env": [
        {"name": "CELLD_EMPTY", "value": ""},
        {"name": "CELLD_TOKEN", "secretKeyRef": {"name": "tokens", "key": "a.key"}},
    ],
    "podAnnotations": {"example.com/team": "cells", "empty": ""},
    "maintenance": {"restartToken": "again", "paused": False, "allowCoordinatedDowntime": True},
}

TELEMETRY = {"collectorURL": "http://192.0.2.1:4318", "egress": {"cidr": "192.0.2.1/32"}}
KAFKA = {"brokers": ["kafka:9092"], "egress": {"cidr": "10.0.0.0/16"}}
SOURCE = {"namespace": "edge", "podLabels": {"app": "proxy"}}
ROUTING = {"hostnames": ["a.example.com"], "source": SOURCE, "ingress": {"className": "web"}}
PREVIEWS = {
    "runtimeImage": f"ghcr.io/ewhauser/celld@sha256:{'a' * 64}",
    "serviceAccountName": "previews",
    "storage": {"bucket": "example-previews", "region": "us-west-2"},
    "zone": "us-west-2a",
    "routing": {
        "baseDomain": "example.com",
        "scheme": "https",
        "source": SOURCE,
        "gateway": {"name": "edge"},
    },
}
PARENT = {"name": "parent", "uid": "uid-0"}
CHILD_STORAGE = {
    "prefix": "p-1",
    "previewFleetRef": PARENT,
    "endpoint": {
        "url": "http://store:9000",
        "credentialsSecretName": "keys",
        "egress": {"podLabels": {"app": "s3"}},
    },
}
SEED = {
    "executor": "copier",
    "sourceFleet": {"namespace": "fleets", "name": "source", "uid": "uid-1"},
    "target": {
        "previewName": "one",
        "previewUID": "1",
        "fleetName": "p-1",
        "previewFleetRef": PARENT,
        "storageURL": "s3://example-ledger-cells/p-1",
    },
    "selection": {"source": "main", "objects": [{"class": "Room", "id": "a"}], "alarms": "Clear"},
    "deadline": "2026-01-02T00:00:00Z",
}


def telemetry(**change):
    return {"telemetry": merged(TELEMETRY, change)}


def kafka(**change):
    return {"export": {"sink": "Kafka", "kafka": merged(KAFKA, change)}}


def routing(**change):
    return {"routing": merged(ROUTING, change)}


# A change to the persistent example, and the field that both validators must name.
REFUSED = [
    ({"profile": None}, "profile"),
    ({"profile": "Disk"}, "profile"),
    ({"bucketWorkload": "Ordered"}, "bucketWorkload"),
    ({"bucketWorkload": "DaemonSet"}, "bucketWorkload"),
    ({"replicas": 2}, "replicas"),
    ({"replicas": "3"}, "replicas"),
    ({"replicas": True}, "replicas"),
    ({"runtimeImage": "ghcr.io/ewhauser/celld:latest"}, "runtimeImage"),
    ({"runtimeImage": f"ghcr.io/ewhauser/celld@sha256:{'a' * 64}\n"}, "runtimeImage"),
    ({"serviceAccountName": None}, "serviceAccountName"),
    ({"serviceAccountName": "a..b"}, "serviceAccountName"),
    ({"serviceAccountName": "a" * 254}, "serviceAccountName"),
    ({"storage": None}, "storage"),
    ({"storage": {"bucket": "ab"}}, "storage.bucket"),
    ({"storage": {"bucket": "a.b.c"}}, "storage.bucket"),
    ({"storage": {"bucket": "a" * 64}}, "storage.bucket"),
    ({"storage": {"region": "europe"}}, "storage.region"),
    ({"storage": {"storageClassName": None}}, "storage.storageClassName"),
    ({"storage": {"storageClassName": ""}}, "storage.storageClassName"),
    ({"profile": "Bucket"}, "storage.storageClassName"),
    ({"storage": {"scratch": {"request": "1Gi", "limit": "2Gi"}}}, "storage.scratch"),
    (bucket_with(scratch={"request": "1Gi"}), "storage.scratch.limit"),
    (bucket_with(scratch={"request": "0.0Gi", "limit": "1Gi"}), "storage.scratch.request"),
    (bucket_with(scratch={"request": "1Mi", "limit": "1M"}), "storage.scratch.limit"),
    ({"placement": {"zones": []}}, "placement.zones"),
    ({"placement": {"zones": ["eu-west-1a", "eu-west-1b", "eu-west-1a"]}}, "placement.zones"),
    ({"placement": {"zones": ["eu-west-1a", "eu-west-1b", "eu-west-2c"]}}, "placement.zones"),
    ({"placement": {"zones": ["eu-west-1a", "eu-west-1b", "eu-west-11"]}}, "placement.zones"),
    ({"placement": {"zones": ["eu-west-1a", "eu-west-1b", "eu-west-1cc"]}}, "placement.zones"),
    ({"placement": {"azCount": 2}}, "placement.azCount"),
    ({"placement": {"mode": "Loose"}}, "placement.mode"),
    ({"execution": {"cpuRequest": 1}}, "execution.cpuRequest"),
    ({"execution": {"cpuRequest": "1Gi"}}, "execution.cpuRequest"),
    ({"execution": {"cpuRequest": "2", "cpuLimit": "1999m"}}, "execution.cpuLimit"),
    ({"execution": {"memoryRequest": "1GB"}}, "execution.memoryRequest"),
    ({"execution": {"memoryRequest": "1Gi", "memoryLimit": "1G"}}, "execution.memoryLimit"),
    ({"lifecycle": {"shutdownSeconds": 26}}, "lifecycle.terminationGraceSeconds"),
    ({"lifecycle": {"terminationGraceSeconds": 24}}, "lifecycle.terminationGraceSeconds"),
    (variable("PATH", value=""), "env[0].name"),
    (variable(), "env[0]"),
    (variable(value="", secretKeyRef={"name": "a", "key": "b"}), "env[0]"),
    (variable(value="x" * 4097), "env[0].value"),
    (variable(secretKeyRef={"name": "a"}), "env[0].secretKeyRef.key"),
    (variable(secretKeyRef={"name": "a", "key": "b/c"}), "env[0].secretKeyRef.key"),
    *((variable(name, value=""), "env[0].name") for name in RESERVED_VARIABLES),
    *((variable(f"{prefix}X", value=""), "env[0].name") for prefix in RESERVED_VARIABLE_PREFIXES),
    ({"env": [{"name": "CELLD_A", "value": ""}] * 2}, "env[1]"),
    ({"env": [{"name": f"CELLD_A{n}", "value": ""} for n in range(33)]}, "env"),
    ({"podAnnotations": {"not a key": ""}}, "podAnnotations"),
    ({"podAnnotations": {"a": 1}}, "podAnnotations"),
    ({"podAnnotations": {"a": "x" * 4097}}, "podAnnotations"),
    ({"podAnnotations": {f"a{n}": "" for n in range(33)}}, "podAnnotations"),
    ({"podAnnotations": {"celld.eric.dev/restart-token": "x"}}, "podAnnotations"),
    *(({"podAnnotations": {key: "x"}}, "podAnnotations") for key in RESERVED_ANNOTATIONS),
    ({"maintenance": {"paused": "yes"}}, "maintenance.paused"),
    ({"maintenance": {"restartToken": "x" * 129}}, "maintenance.restartToken"),
    ({"capacity": {"mode": "Auto"}}, "capacity.mode"),
    ({"capacity": {"minReplicas": 2}}, "capacity.minReplicas"),
    ({"capacity": {"minReplicas": 11}}, "capacity.maxReplicas"),
    ({"capacity": {"cpuLowMillicores": 200}}, "capacity.cpuHighMillicores"),
    ({"capacity": {"memoryLowMiB": 768}}, "capacity.memoryHighMiB"),
    ({"capacity": {"minWindowSeconds": 31, "maxWindowSeconds": 30}}, "capacity.maxWindowSeconds"),
    ({"capacity": {"sampleIntervalSeconds": 46}}, "capacity.maxAgeSeconds"),
    (bucket_with(scratch={"request": "1", "limit": "1" * 33}), "storage.scratch.limit"),
    (telemetry(flushBytes="lots"), "telemetry.flushBytes"),
    (telemetry(flushMilliseconds=0), "telemetry.flushMilliseconds"),
    (telemetry(collectorURL="http://user:word@collector"), "telemetry.collectorURL"),
    (telemetry(egress=None), "telemetry.egress"),
    (telemetry(egress={"podLabels": {"a": "b"}}), "telemetry.egress"),
    (telemetry(sampler="traceidratio"), "telemetry.samplerArg"),
    (telemetry(samplerArg="0.5"), "telemetry.samplerArg"),
    (telemetry(sampler="traceidratio", samplerArg="1.5"), "telemetry.samplerArg"),
    ({"export": {"sink": "Kafka"}}, "export.kafka"),
    ({"export": {"kafka": KAFKA}}, "export.kafka"),
    ({"export": {"sink": "Kafka", "kafka": KAFKA, "bucket": {}}}, "export.bucket"),
    ({"export": {"classes": ["A,B"]}}, "export.classes[0]"),
    ({"export": {"classes": ["A", "A"]}}, "export.classes[1]"),
    ({"export": {"excludeTables": ["table"]}}, "export.excludeTables[0]"),
    ({"export": {"maxRecordBytes": 2, "queueBytes": 1}}, "export.maxRecordBytes"),
    ({"export": {"bucket": {"retentionDays": 36501}}}, "export.bucket.retentionDays"),
    (kafka(brokers=["kafka"]), "export.kafka.brokers[0]"),
    (kafka(auth="Plain"), "export.kafka.auth"),
    ({"mesh": {}}, "mesh.istio"),
    ({"mesh": {"istio": {"applicationAccess": "All"}}}, "mesh.istio.applicationAccess"),
    (routing(hostnames=[]), "routing.hostnames"),
    (routing(hostnames=["a.*.com"]), "routing.hostnames[0]"),
    (routing(gateway={"name": "edge"}), "routing"),
    (routing(ingress=None), "routing"),
    (routing(source={"podLabels": None}), "routing.source.podLabels"),
    (routing(ingress={"annotations": {"kubernetes.io/ingress.class": "a"}}), "routing.ingress.annotations"),
    (routing(ingress={"annotations": {"a": "é" * 2049}}), "routing.ingress.annotations"),
    (
        {"previews": merged(PREVIEWS, {"storage": {"bucket": "example-ledger-cells"}})},
        "previews.storage.bucket",
    ),
    ({"previews": PREVIEWS, "export": {"bucket": {"name": "example-previews"}}}, "previews.storage.bucket"),
    (bucket_with(prefix="p-1"), "storage.prefix"),
    (bucket_with(endpoint=CHILD_STORAGE["endpoint"]), "storage.endpoint"),
    ({"storage": CHILD_STORAGE}, "storage.prefix"),
]

# As the Go operator's CRD does, ours admits these; the controller then reports them.
REFUSED_LATER = [
    ({"execution": {"memoryRequest": "2Gi"}}, "execution.memoryLimit"),
    ({"execution": {"cpuLimit": "100m"}}, "execution.cpuLimit"),
    ({"execution": {"cpuRequest": "0"}}, "execution.cpuRequest"),
    ({"execution": {"memoryLimit": "9" * 30}}, "execution.memoryLimit"),
    ({"podAnnotations": {"a": "é" * 2049}}, "podAnnotations[a]"),
    (variable(secretKeyRef={"name": "a", "key": ".."}), "env[0].secretKeyRef.key"),
    ({"execution": {"memoryRequest": "500K"}}, "execution.memoryRequest"),
    (telemetry(collectorURL="http://192.0.2.1:65536"), "telemetry.collectorURL"),
    (telemetry(collectorURL="http://:4318"), "telemetry.collectorURL"),
    (telemetry(egress={"cidr": "192.0.2.0/24"}), "telemetry.egress.cidr"),
    (telemetry(egress={"cidr": "192.0.2.2/32"}), "telemetry.egress.cidr"),
    (telemetry(egress={"cidr": "192.0.2.1"}), "telemetry.egress.cidr"),
    (
        telemetry(egress={"cidr": None, "podLabels": {"a": "b"}, "namespace": "A"}),
        "telemetry.egress.namespace",
    ),
    (telemetry(egress={"namespace": "otel"}), "telemetry.egress.namespace"),
    (telemetry(egress={"cidr": None, "podLabels": {"a": "b c"}}), "telemetry.egress.podLabels[a]"),
    ({"export": {"sink": "Bucket", "classes": ["Jobs.cron"]}}, "export.classes[0]"),
    (kafka(brokers=["::1:9092"]), "export.kafka.brokers[0]"),
    (kafka(brokers=["kafka:0"]), "export.kafka.brokers[0]"),
    (kafka(egress={"cidr": "10.0.0.1/16"}), "export.kafka.egress.cidr"),
    (routing(hostnames=["192.0.2.1"]), "routing.hostnames[0]"),
    (routing(ingress={"annotations": {"not a key": ""}}), "routing.ingress.annotations"),
]

# On the edge of a rule, and valid.
ACCEPTED = [
    TUNED,
    BUCKET,
    {"runtimeImage": None},
    {"runtimeImage": f"localhost:5000/a__b/c--d@sha256:{'0' * 64}"},
    {"replicas": 100},
    {"execution": {}, "lifecycle": {}, "env": [], "podAnnotations": {}, "maintenance": {}, "capacity": {}},
    {"execution": {"memoryRequest": "1024Mi", "memoryLimit": "1Gi", "cpuRequest": "1", "cpuLimit": "1000m"}},
    {"lifecycle": {"terminationGraceSeconds": 25}},
    {"capacity": {"maxReplicas": 3, "minWindowSeconds": 60, "sampleIntervalSeconds": 45}},
    bucket_with(scratch={"request": "1Ki", "limit": "1024"}),
    variable("CELLD_TESTING", value="x" * 4096),
    telemetry(collectorURL="https://[2001:db8::1]/v1", egress={"cidr": "2001:db8::1/128"}),
    telemetry(egress={"cidr": None, "podLabels": {"app": "collector"}, "namespace": ""}),
    telemetry(sampler="parentbased_traceidratio", samplerArg="1.00"),
    kafka(brokers=["[2001:db8::1]:9092"], auth="None"),
    routing(hostnames=["*.example.com"]),
    {"mesh": {"istio": {}}, "previews": PREVIEWS},
    bucket_with(**CHILD_STORAGE, initialization=SEED),
]

BAD_NAMES = ["a" * 41, "with.dot"]
