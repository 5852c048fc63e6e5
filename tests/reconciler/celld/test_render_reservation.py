import hashlib

import pytest

from fleetlog.eventlog.objects.names import RESERVED_TUNING
from fleetlog.reconciler.subjects.celld.render.reservation import (
    render_reservation,
    reservation_conflict,
    tuning_to_record,
)
from fleetlog.reconciler.subjects.celld.render.spec_hash import accepted_hashes, tuning_of
from tests.sim.store import merged
from tests.support import render_cases as cases
from tests.support.render_cases import TUNED, spec_of

FLEET = ("fleets", "ledger", "uid-1")
# The persistent example as Go encodes it, less the closing brace.
LEDGER = (
    '{"profile":"PersistentFleet","replicas":3,"serviceAccountName":"ledger-celld",'
    '"storage":{"bucket":"example-ledger-cells","region":"eu-west-1","storageClassName":"gp3-zonal",'
    '"sizeGiB":50},"placement":{"zones":["eu-west-1a","eu-west-1b","eu-west-1c"],"azCount":3,"mode":"Strict"}'
)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def reserve(change=None, example="persistent"):
    """The spec and the recorded tuning of a new reservation."""
    reservation = render_reservation(*FLEET, spec_of(example, change))
    return reservation["spec"], reservation["metadata"].get("annotations", {}).get(RESERVED_TUNING)


def test_name_and_hash_are_the_go_operators():
    assert render_reservation(*FLEET, spec_of()) == {
        "apiVersion": "celld.eric.dev/v1alpha1",
        "kind": "CelldStorageReservation",
        "metadata": {
            "name": "s3-2f89fea220a1fbc97013c8464bcfb2bc46ed82c15af941e402a23a93",
            "annotations": {RESERVED_TUNING: "{}"},
        },
        "spec": {
            "bucket": "example-ledger-cells",
            "fleetNamespace": "fleets",
            "fleetName": "ledger",
            "fleetUID": "uid-1",
            "specHash": "e913e11da526285a4eae91a9378aef556c6f453f80b76dda16744fbedf09e9fc",
            "initialReplicas": 3,
        },
    }


@pytest.mark.parametrize(
    ("change", "encoded"),
    [
        ({"execution": {}, "env": []}, '"execution":{}'),
        (
            {"telemetry": {"collectorURL": "http://c", "egress": {"namespace": "", "podLabels": {"a": "b"}}}},
            '"telemetry":{"collectorURL":"http://c","egress":{"podLabels":{"a":"b"}}}',
        ),
        (
            {
                "lifecycle": {"shutdownSeconds": 20},
                "execution": {"idleEvictSeconds": 1, "cpuRequest": "250m"},
            },
            '"execution":{"cpuRequest":"250m","idleEvictSeconds":1},"lifecycle":{"shutdownSeconds":20}',
        ),
        (
            {"env": TUNED["env"]},
            '"env":[{"name":"CELLD_EMPTY","value":""},'
            '{"name":"CELLD_TOKEN","secretKeyRef":{"name":"tokens","key":"a.key"}}]',
        ),
        (
            {"env": [{"value": '<é>&\u2028\u2029"\n\x1f', "name": "CELLD_A"}]},
            r'"env":[{"name":"CELLD_A","value":"\u003cé\u003e\u0026\u2028\u2029\"\n\u001f"}]',
        ),
    ],
)
def test_tuning_is_encoded_as_go_does(change, encoded):
    reserved, tuning = reserve(change)
    assert reserved["specHash"] == sha256(f"{LEDGER},{encoded}}}")
    assert tuning == f"{{{encoded}}}"


def test_an_ordered_fleet_hashes_its_layout_scratch_and_defaults():
    change = {"storage": {"scratch": {"limit": "2Gi", "request": "1Gi"}}, "lifecycle": None}
    assert reserve(change, "bucket-ordered")[0]["specHash"] == sha256(
        '{"bucketWorkload":"Ordered","profile":"Bucket","replicas":4,"serviceAccountName":"lobby-celld",'
        '"storage":{"scratch":{"request":"1Gi","limit":"2Gi"},"bucket":"example-lobby-cells",'
        '"region":"us-west-2","sizeGiB":10},'
        '"placement":{"zones":["us-west-2a","us-west-2b"],"azCount":2,"mode":"Strict"}}'
    )


@pytest.mark.parametrize("change", [{}, {"replicas": 9, "runtimeImage": None, "capacity": {}}, TUNED])
def test_a_fleet_keeps_its_reservation_through_every_allowed_change(change):
    assert reservation_conflict(*FLEET, spec_of(change=change), *reserve()) is None
    assert reservation_conflict(*FLEET, spec_of(change=change), *reserve(TUNED)) is None


@pytest.mark.parametrize(
    ("difference", "conflict"),
    [
        ({"bucket": "other"}, "it is for bucket other"),
        ({"fleetNamespace": "other"}, "it belongs to fleet other/ledger"),
        ({"fleetName": "other"}, "it belongs to fleet fleets/other"),
        ({"fleetUID": "uid-0"}, "an earlier fleet of this name, with UID uid-0"),
        ({"ownerKind": "FleetPreviews"}, "it sets ownerKind"),
        ({"initialReplicas": None}, "it has no initialReplicas"),
        ({"initialReplicas": 4}, "specHash does not match"),
    ],
)
def test_any_other_reservation_conflicts(difference, conflict):
    reserved, tuning = reserve()
    assert conflict in reservation_conflict(*FLEET, spec_of(), merged(reserved, difference), tuning)


def test_recorded_tuning_cannot_excuse_a_change_of_storage():
    grown = spec_of(change={"storage": {"sizeGiB": 51}})
    assert "specHash does not match" in reservation_conflict(*FLEET, grown, *reserve())


@pytest.mark.parametrize(
    "tuning", [None, "", "[]", "{}{}", '{"storage":{}}', pytest.param("{}" + " " * 65536, id="oversized")]
)
def test_an_unreadable_record_matters_only_once_the_tuning_has_changed(tuning):
    reserved, _ = reserve()
    assert reservation_conflict(*FLEET, spec_of(), reserved, tuning) is None
    assert "restore the execution" in reservation_conflict(*FLEET, spec_of(change=TUNED), reserved, tuning)


def test_the_hash_of_release_0_0_2_is_accepted():
    reserved = reserve()[0] | {"specHash": sha256('{"qualification":"Experimental",' + LEDGER[1:] + "}")}
    assert reservation_conflict(*FLEET, spec_of(), reserved, None) is None
    assert reservation_conflict(*FLEET, spec_of(change=TUNED), reserved, "{}") is None


def test_a_fleet_that_has_dropped_telemetry_keeps_its_reservation():
    telemetry = (
        '"telemetry":{"collectorURL":"http://otel","egress":{"podLabels":{"a":"1","b":"2"}},"flushBytes":5}'
    )
    reserved = reserve()[0] | {"specHash": sha256(f"{LEDGER},{telemetry}}}")}
    unsorted = telemetry.replace('"a":"1","b":"2"', '"b":"2","a":"1"')
    assert reservation_conflict(*FLEET, spec_of(), reserved, f"{{{unsorted}}}") is None


def test_tuning_is_recorded_only_while_it_is_the_original():
    reserved, tuning = reserve(TUNED)
    assert tuning_to_record(spec_of(change=TUNED), reserved, None) == tuning
    assert tuning_to_record(spec_of(change=TUNED), reserved, "garbage") == tuning
    assert tuning_to_record(spec_of(change=TUNED), reserved, tuning) is None
    assert tuning_to_record(spec_of(), reserved, tuning) is None
    assert tuning_to_record(spec_of(), reserved, None) is None


def test_oversized_tuning_is_never_recorded():
    change = {"env": [{"name": f"CELLD_A{n}", "value": "x" * 4096} for n in range(16)]}
    reserved, tuning = reserve(change)
    assert tuning is None
    assert tuning_to_record(spec_of(change=change), reserved, None) is None
    assert reservation_conflict(*FLEET, spec_of(change=change), reserved, None) is None


def test_a_previews_hash_and_the_one_that_covered_export_have_the_go_operators_order():
    export = {"sink": "Kafka", "classes": ["A"], "kafka": cases.KAFKA}
    change = cases.bucket_with(**cases.CHILD_STORAGE, initialization=cases.SEED) | {"export": export}
    spec = spec_of(change=change)
    parent = '"previewFleetRef":{"name":"parent","uid":"uid-0"}'
    hashed = (
        '{"profile":"Bucket","replicas":3,"serviceAccountName":"ledger-celld","storage":{"initialization":'
        '{"executor":"copier","sourceFleet":{"namespace":"fleets","name":"source","uid":"uid-1"},'
        f'"target":{{"previewName":"one","previewUID":"1","fleetName":"p-1",{parent},'
        '"storageURL":"s3://example-ledger-cells/p-1"},"selection":{"source":"main","objects":'
        '[{"class":"Room","id":"a"}],"alarms":"Clear"},"deadline":"2026-01-02T00:00:00Z"},'
        f'"prefix":"p-1",{parent},"endpoint":{{"url":"http://store:9000","credentialsSecretName":"keys",'
        '"egress":{"podLabels":{"app":"s3"}}},"bucket":"example-ledger-cells","region":"eu-west-1",'
        '"sizeGiB":50},"placement":{"zones":["eu-west-1a","eu-west-1b","eu-west-1c"],"azCount":3,'
        '"mode":"Strict"}'
    )
    exported = (
        ',"export":{"sink":"Kafka","classes":["A"],'
        '"kafka":{"brokers":["kafka:9092"],"egress":{"cidr":"10.0.0.0/16"}}}'
    )

    today, _, with_export = accepted_hashes(spec, 3, tuning_of(spec))

    assert today == hashlib.sha256(f"{hashed}}}".encode()).hexdigest()
    assert with_export == hashlib.sha256(f"{hashed}{exported}}}".encode()).hexdigest()
