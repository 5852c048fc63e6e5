"""The CRDs, as the real API server enforces them."""

import pytest

from fleetlog.reconciler.subjects.celld.render.crds import crds_yaml
from fleetlog.reconciler.subjects.celld.render.reservation import render_reservation, reservation_conflict
from fleetlog.reconciler.subjects.celld.render.validation import parse_spec
from tests.lab.api import MERGE, ApiError, path
from tests.sim.store import merged
from tests.support import render_cases as cases
from tests.support.render_cases import manifest, spec_of

MISNAMED = {"name": "main", "fleetRef": {"namespace": "fleets", "name": "Main", "uid": "1"}}


@pytest.fixture(scope="module")
def cluster(request):
    """The lab with our CRDs. Not reset for each test: most are dry runs."""
    lab = request.getfixturevalue("lab")
    lab.reset()
    applied = lab.kubectl("apply", "-f", "-", stdin=crds_yaml())
    assert applied.returncode == 0, applied.stderr
    lab.wait_for(lambda: lab.kubectl("get", "cf,celldstoragereservations").returncode == 0, "the CRDs")
    return lab


@pytest.fixture
def existing(cluster):
    cluster.api.apply(named("existing", manifest()))


def named(name, fleet):
    return merged(fleet, {"metadata": {"name": name}})


def try_create(cluster, fleet):
    return cluster.api.request("POST", path("CelldFleet") + "?dryRun=All&fieldValidation=Strict", fleet)


def try_change(cluster, change, name="existing"):
    return cluster.api.request("PATCH", path("CelldFleet", name) + "?dryRun=All", {"spec": change}, MERGE)


def refusal(attempt, *arguments):
    with pytest.raises(ApiError) as refused:
        attempt(*arguments)
    assert refused.value.status == 422
    return str(refused.value)


@pytest.mark.parametrize(
    ("example", "change"),
    [(example, {}) for example in cases.EXAMPLE_NAMES] + [("persistent", edge) for edge in cases.ACCEPTED],
)
def test_a_valid_fleet_is_admitted_with_the_defaults_that_we_assume(cluster, example, change):
    stored = try_create(cluster, manifest(example, change))["spec"]
    assert {"bucketWorkload", "replicas"} <= stored.keys()
    assert parse_spec("stored", stored) == spec_of(example, change)


@pytest.mark.parametrize(("change", "field"), cases.REFUSED)
def test_a_bad_fleet_is_refused_by_field(cluster, change, field):
    assert f'"field":"spec.{field}' in refusal(try_create, cluster, manifest(change=change))


@pytest.mark.parametrize(("change", "field"), cases.REFUSED_LATER)
def test_some_faults_are_left_for_the_controller_to_report(cluster, change, field):
    assert try_create(cluster, manifest(change=change))["spec"].items() >= change.items()


def test_a_name_is_a_short_dns_label(cluster):
    assert try_create(cluster, named("a" * 40, manifest()))["metadata"]["name"] == "a" * 40
    for name in cases.BAD_NAMES:
        assert "must be a DNS label" in refusal(try_create, cluster, named(name, manifest()))


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (cases.BUCKET, "profile"),
        ({"bucketWorkload": "Ordered"}, "bucketWorkload"),
        ({"serviceAccountName": "other"}, "serviceAccountName"),
        ({"storage": {"bucket": "other"}}, "storage"),
        ({"storage": {"sizeGiB": None}}, "storage"),
        ({"placement": {"mode": "Relaxed"}}, "placement"),
    ],
)
def test_a_fixed_field_cannot_change(cluster, existing, change, field):
    assert f'is fixed once the fleet is created","field":"spec.{field}"' in refusal(
        try_change, cluster, change
    )


def test_zones_cannot_be_reordered(cluster, existing):
    # A set compares equal in any order, but the reservation's hash and the zone gate depend on it.
    change = {"placement": {"zones": ["eu-west-1c", "eu-west-1b", "eu-west-1a"]}}
    assert "the order is fixed" in refusal(try_change, cluster, change)


def test_the_other_fields_can_change(cluster, existing):
    change = cases.TUNED | {"replicas": 7, "runtimeImage": None, "capacity": {"mode": "Automatic"}}
    assert parse_spec("existing", try_change(cluster, change)["spec"]) == spec_of(change=change)


def test_previews_and_a_previews_storage_are_fixed_and_the_other_extras_are_not(cluster):
    extras = cases.routing() | {"previews": cases.PREVIEWS, "storage": cases.CHILD_STORAGE}
    stored = cluster.api.create(named("extras", manifest("bucket", extras)))["spec"]
    assert merged(stored, extras) == stored
    assert "routing" not in try_change(cluster, {"routing": None}, "extras")["spec"]
    moved = {"storage": {"endpoint": {"url": "http://other"}}}
    for change in ({"previews": None}, {"previews": {"zone": "us-west-2b"}}, moved):
        assert "is fixed once" in refusal(try_change, cluster, change, "extras")


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"zone": "eu-west-1a"}, "zone"),
        ({"runtimeImage": "celld:latest"}, "runtimeImage"),
        ({"routing": {"gateway": None, "ingress": {"className": "web"}}}, "routing.ingress.tlsSecretName"),
        ({"seeding": {"executor": "copier", "sources": []}}, "seeding.sources"),
        ({"seeding": {"executor": "copier", "sources": [MISNAMED]}}, "seeding.sources[0].fleetRef.name"),
    ],
)
def test_a_bad_template_for_previews_is_refused(cluster, change, field):
    fleet = manifest(change={"previews": merged(cases.PREVIEWS, change)})
    assert f'"field":"spec.previews.{field}' in refusal(try_create, cluster, fleet)


def test_a_seed_only_goes_forward(cluster):
    seeded = (
        "fleets",
        "p-1",
        "uid-9",
        spec_of(change=cases.bucket_with(**cases.CHILD_STORAGE, initialization=cases.SEED)),
    )
    stored = cluster.api.create(render_reservation(*seeded))
    assert reservation_conflict(*seeded, stored["spec"], None) is None

    def report(status):
        url = path("CelldStorageReservation", stored["metadata"]["name"])
        return cluster.api.request("PATCH", f"{url}/status", {"status": status}, MERGE)

    running = {"phase": "Running", "executorID": "one", "targetFleetUID": "uid-9"}
    copied = {"class": "Room", "id": "a", "snapshotID": "s", "sourceVersion": "1", "digest": "0" * 64}
    done = {"phase": "Succeeded", "manifest": {"objects": [copied]}}
    assert "only from Running" in refusal(report, running | done)
    assert "must be spec.fleetUID" in refusal(report, running | {"targetFleetUID": "other"})
    assert "once the seed is canceled" in refusal(report, running | {"canceled": True})
    assert "status.executorID" in refusal(report, running | {"executorID": ""})
    report(running)
    assert "cannot go back" in refusal(report, {"phase": "Pending"})
    assert "only with a manifest" in refusal(report, {"phase": "Succeeded"})
    report(done)
    assert "is fixed once the phase is final" in refusal(report, {"message": "more"})


def test_status_scale_and_columns(cluster):
    cluster.api.create(named("shown", manifest()))
    ready = {"type": "Ready", "status": "False", "reason": "Provisioning", "message": ""}
    status = {
        "replicas": 3,
        "readyReplicas": 2,
        "desiredReplicas": 3,
        "labelSelector": "a=b",
        "conditions": [ready | {"lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1}],
        "replacement": {"member": "m", "claim": "c", "dueAt": "2026-01-01T00:10:00Z", "heldBy": "B9"},
        "capacity": {"mode": "Shadow", "reason": "WithinThresholds", "desiredReplicas": 3},
        "application": {"observedNodes": 3},
    }
    url = path("CelldFleet", "shown")
    assert cluster.api.request("PATCH", f"{url}/status", {"status": status}, MERGE)["status"] == status

    header, row = cluster.kubectl("get", "cf", "shown").stdout.splitlines()
    assert header.split() == ["NAME", "READY", "DESIRED", "REASON", "AGE"]
    assert row.split()[:4] == ["shown", "2", "3", "Provisioning"]

    assert cluster.api.request("GET", f"{url}/scale")["status"] == {"replicas": 3, "selector": "a=b"}
    assert cluster.kubectl("scale", "cf/shown", "--replicas=5").returncode == 0
    assert cluster.api.get("CelldFleet", "shown")["spec"]["replicas"] == 5
    assert "at least placement.azCount" in cluster.kubectl("scale", "cf/shown", "--replicas=2").stderr


def test_kubectl_explains_a_field(cluster):
    cluster.wait_for(
        lambda: "pinned by digest" in cluster.kubectl("explain", "cf.spec.runtimeImage").stdout,
        "the schema to be published",
    )


def test_a_reservation_is_stored_whole_and_cannot_change(cluster):
    fleet = ("fleets", "ledger", "uid-1", spec_of())
    stored = cluster.api.create(render_reservation(*fleet))
    assert reservation_conflict(*fleet, stored["spec"], None) is None
    handover = ("CelldStorageReservation", stored["metadata"]["name"], {"spec": {"fleetUID": "uid-2"}})
    assert "cannot be changed" in refusal(cluster.api.patch, *handover)
