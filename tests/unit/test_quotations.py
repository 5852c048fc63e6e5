"""What is cut from messages."""

import pytest

from fleetlog.eventlog.objects import Event, Pod
from fleetlog.eventlog.objects.meta import Metadata
from fleetlog.eventlog.objects.pod import ContainerState, ContainerStatus, PodStatus, Waiting
from fleetlog.eventlog.quotations import without_quotations


@pytest.mark.parametrize(
    "message",
    [
        'Liveness probe failed: command "sh -c check SECRET" timed out',
        "Readiness probe errored and resulted in unknown state: rpc error: SECRET",
        'Exec lifecycle hook ([sh -c SECRET]) for Container "main" in Pod "web" failed',
        'Error: failed to create shim task: OCI runtime create failed: exec: "SECRET": no such file',
        "container &Container{Name:main,Args:[SECRET],} start failed",
        'create Pod web-0 in StatefulSet web failed error: env[0]: Invalid value: "SECRET"',
        "Readiness probe error: HTTP probe failed with statuscode: 500\nbody: SECRET\n",
        "Readiness probe warning: Probe terminated redirects, Response body: SECRET",
        'Liveness probe failed: Get "http://10.0.0.7:80/health?token=SECRET": EOF',
        'Liveness probe failed: Get "https://admin:SECRET@db/ping": EOF',
        "Startup probe failed: dial tcp 10.0.0.7:5432: connect: connection refused\nretrying with SECRET",
        r'container create failed: msg="unable to start container process: exec: \"SECRET\": denied"',
        "container create failed: executable file `SECRET` not found in $PATH",
        "Error response from daemon: invalid environment variable: =SECRET",
    ],
)
def test_a_message_is_cut_where_it_quotes_a_container(message):
    waiting = (ContainerStatus(state=ContainerState(Waiting("RunContainerError", message))),)
    status = PodStatus(container_statuses=waiting, init_container_statuses=waiting)
    for found in (Event(Metadata("e"), message=message), Pod(Metadata("p"), status=status)):
        cut = without_quotations(found)
        assert ("SECRET" in repr(cut), message[:8] in repr(cut)) == (False, True)
        assert without_quotations(cut) == cut


def test_a_reason_is_cut_where_it_quotes_a_hook():
    def pod(reason):
        waiting = ContainerStatus(state=ContainerState(Waiting(reason)))
        return Pod(Metadata("p"), status=PodStatus(container_statuses=(waiting,)))

    failed = pod("PostStartHookError: command 'sh -c SECRET' exited with 1: SECRET")
    assert without_quotations(failed) == pod("PostStartHookError: [withheld]")
    assert without_quotations(pod("ImagePullBackOff")) == pod("ImagePullBackOff")


@pytest.mark.parametrize(
    "message",
    [
        "Readiness probe failed: HTTP probe failed with statuscode: 503",
        "Liveness probe failed: dial tcp 10.0.0.7:8080: connect: connection refused",
        'Readiness probe failed: Get "http://10.0.0.7:8080/health": context deadline exceeded',
        "Container web failed liveness probe, will be restarted",
        "Keys [1a] from the EnvFrom configMap shop/web were skipped since they are considered "
        "invalid environment variable names.",
    ],
)
def test_a_message_that_quotes_nothing_is_kept(message):
    event = Event(Metadata("e"), message=message)
    assert without_quotations(event) == event
