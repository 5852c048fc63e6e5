"""Cuts a message where it begins to quote a container's command, environment or output.

The allowlist keeps those fields out, but kubelets and controllers copy them into messages. Only the
wordings below are known: what a webhook or another operator chooses to quote is kept.
"""

import re

from msgspec.structs import replace

from fleetlog.eventlog.objects import Event, Object, Pod
from fleetlog.eventlog.objects.pod import ContainerStatus

WITHHELD = " [withheld]"

# All that a network probe says. An exec probe's output can begin the same way, and a URL can hold a token.
_NETWORK_FAILURE = (
    r" (?:HTTP probe failed with statuscode: \d+|(?:dial tcp |Get \"https?://)[^\n?@]{1,300})\Z"
)

_LEAD_IN = re.compile(
    # An exec probe's command and output, or the body of an HTTP probe's reply. "error" is OpenShift's.
    rf"probe (?:failed|warning|error|errored[a-zA-Z ]{{0,40}}):(?!{_NETWORK_FAILURE})"
    r"|lifecycle hook"
    r"|PostStartHookError:"  # Older kubelets put the hook's command and output in the reason.
    r"|OCI runtime \w+ failed"
    r"|exec:(?= \\*\")"  # runc, perhaps quoted again by its caller.
    r"|executable file(?= `)"  # crun.
    r"|invalid environment variable(?! names)"
    r"|&Container(?=\{)"
    # The API server's refusal of a Pod, in its StatefulSet's Event.
    r"|Invalid value:"
    r"|pod updates may not change fields"
)


def without_quotations(found: Object) -> Object:
    if isinstance(found, Event):
        return replace(found, message=_cut(found.message))
    if isinstance(found, Pod) and _is_waiting(found):
        status = replace(
            found.status,
            container_statuses=tuple(map(_cut_status, found.status.container_statuses)),
            init_container_statuses=tuple(map(_cut_status, found.status.init_container_statuses)),
        )
        return replace(found, status=status)
    return found


def _is_waiting(pod: Pod) -> bool:
    statuses = pod.status.container_statuses + pod.status.init_container_statuses
    return any(status.state.waiting for status in statuses)


def _cut_status(status: ContainerStatus) -> ContainerStatus:
    if (waiting := status.state.waiting) is None:
        return status
    cut = replace(waiting, reason=_cut(waiting.reason), message=_cut(waiting.message))
    return replace(status, state=replace(status.state, waiting=cut))


def _cut(message: str) -> str:
    lead_in = _LEAD_IN.search(message)
    return message[: lead_in.end()] + WITHHELD if lead_in else message
