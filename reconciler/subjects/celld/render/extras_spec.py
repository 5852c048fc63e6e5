"""The optional parts of a fleet's spec: telemetry, export, routing, the mesh and a preview's storage."""

from typing import Annotated, Literal

from msgspec import Meta, field

from fleetlog.reconciler.subjects.celld.render.fields import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    BucketName,
    Field,
    Label,
    ObjectName,
    Positive,
    SecretKeyRef,
    text,
)

ORIGIN = r"https?://[^/?#@]+"

CollectorUrl = Annotated[str, text(rf"{ORIGIN}(/[^?#]*)?", "an http or https URL with no user or query")]
StoreUrl = Annotated[str, text(rf"{ORIGIN}/?", "an http or https URL with no user or path", 512)]
Ratio = Annotated[str, text(r"0(\.[0-9]+)?|1(\.0+)?", 'text for a number from 0 to 1, such as "0.1"')]
ClassName = Annotated[str, text(r"[^,\s]+", "1 to 128 characters, with no comma or space", 128)]
TableName = Annotated[str, text(r"[^,.\s]+\.[^,\s]+", "CLASS.TABLE, of at most 256 characters", 256)]
Broker = Annotated[str, text(r"[^,\s]+:[0-9]{1,5}", "HOST:PORT, of at most 261 characters", 261)]
Topic = Annotated[str, text(r"[a-zA-Z0-9._-]+", "at most 249 letters, digits and ._-", 249)]
Hostname = Annotated[str, text(rf"(\*\.)?{DNS_SUBDOMAIN}", "a DNS name, which may start with *.", 253)]
Sampler = Literal[
    "always_on",
    "always_off",
    "parentbased_always_on",
    "parentbased_always_off",
    "traceidratio",
    "parentbased_traceidratio",
]


class Egress(Field, frozen=True):
    """Where the NetworkPolicy lets members reach a service."""

    cidr: str | None = None
    pod_labels: dict[str, str] | None = None
    # The CRD admits an empty one, which the Go operator takes for none.
    namespace: Annotated[str, text(f"({DNS_LABEL})?", "a DNS label of at most 63 characters", 63)] = ""


class Telemetry(Field, frozen=True, kw_only=True):
    collector_url: CollectorUrl = field(name="collectorURL")
    egress: Egress
    sampler: Sampler | None = None
    sampler_arg: Ratio | None = None
    flush_milliseconds: Positive | None = None
    flush_bytes: Positive | None = None
    headers_secret_key_ref: SecretKeyRef | None = None


class BucketSink(Field, frozen=True):
    name: BucketName | None = None
    flush_milliseconds: Positive | None = None
    flush_bytes: Positive | None = None
    retention_days: Annotated[int, Meta(ge=1, le=36_500)] | None = None


class KafkaSink(Field, frozen=True, kw_only=True):
    brokers: Annotated[tuple[Broker, ...], Meta(min_length=1, max_length=16)]
    topic: Topic | None = None
    retry_milliseconds: Positive | None = None
    properties_secret_key_ref: SecretKeyRef | None = None
    auth: Literal["None", "AwsMskIam"] | None = None
    egress: Egress


class Export(Field, frozen=True):
    sink: Literal["Bucket", "Kafka"] | None = None
    classes: Annotated[tuple[ClassName, ...], Meta(max_length=64)] = ()
    exclude_tables: Annotated[tuple[TableName, ...], Meta(max_length=128)] = ()
    max_transaction_bytes: Positive | None = None
    max_record_bytes: Positive | None = None
    queue_bytes: Positive | None = None
    bucket: BucketSink | None = None
    kafka: KafkaSink | None = None


class RouteSource(Field, frozen=True):
    namespace: Label
    pod_labels: Annotated[dict[str, str], Meta(min_length=1, max_length=16)]


class GatewayRoute(Field, frozen=True):
    name: ObjectName
    namespace: Label | None = None
    section_name: ObjectName | None = None


class IngressRoute(Field, frozen=True):
    class_name: ObjectName
    tls_secret_name: ObjectName | None = None
    annotations: Annotated[dict[str, str], Meta(max_length=16)] = {}


class Routing(Field, frozen=True):
    hostnames: Annotated[tuple[Hostname, ...], Meta(min_length=1, max_length=16)]
    source: RouteSource
    gateway: GatewayRoute | None = None
    ingress: IngressRoute | None = None


class Istio(Field, frozen=True):
    control_plane_namespace: Label = "istio-system"
    application_access: Literal["AllowAll", "Policies"] = "AllowAll"


class Mesh(Field, frozen=True):
    istio: Istio


class ParentRef(Field, frozen=True):
    name: str
    uid: str


class StoreEndpoint(Field, frozen=True):
    url: StoreUrl
    credentials_secret_name: ObjectName
    egress: Egress


class SeedSource(Field, frozen=True):
    namespace: str
    name: str
    uid: str


class SeedTarget(Field, frozen=True):
    preview_name: str
    preview_uid: str = field(name="previewUID")
    fleet_name: str
    preview_fleet_ref: ParentRef
    storage_url: str = field(name="storageURL")


class SeedObject(Field, frozen=True):
    class_name: str = field(name="class")
    id: str


class SeedSelection(Field, frozen=True):
    source: str
    objects: tuple[SeedObject, ...]
    alarms: Literal["Clear", "Preserve"] | None = None


class Initialization(Field, frozen=True):
    """A preview's seed. It is only hashed."""

    executor: str
    source_fleet: SeedSource
    target: SeedTarget
    selection: SeedSelection
    deadline: str
