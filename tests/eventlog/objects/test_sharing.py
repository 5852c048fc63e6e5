"""Pods share their equal parts, and stay exactly what they were."""

import msgspec

from fleetlog.eventlog.objects.decode import decode_object, with_shared_parts
from fleetlog.eventlog.objects.kinds import KINDS
from tests.bench import pods


def decoded(number):
    return decode_object(KINDS["Pod"], msgspec.json.encode(pods.pod(number, change=number)))


def test_a_shared_pod_is_read_back_as_it_was_from_fewer_bytes():
    for pod in map(decoded, range(3 * pods.REPLICAS)):
        stored = msgspec.json.encode(with_shared_parts(pod))
        assert msgspec.json.decode(stored, type=type(pod)) == pod
        assert len(stored) < len(msgspec.json.encode(pod))


def test_the_pods_of_one_workload_hold_its_template_once():
    first, second = (with_shared_parts(decoded(number)) for number in (0, 1))
    assert first.spec.containers is second.spec.containers
    assert first.metadata.owner_references is second.metadata.owner_references


def test_a_field_that_has_its_default_is_not_stored():
    stored = msgspec.json.encode(with_shared_parts(decoded(0)))
    assert [word for word in (b"lastState", b"TCP", b"default-scheduler") if word in stored] == []
