"""Finds the Pods of the chart's releases, and where each has its log.

Anyone who may create Pods can copy these marks. So among several releases none is ever chosen by guess, and
what a Pod sends is trusted no more than a file.
"""

import re
from functools import partial
from itertools import pairwise

from msgspec import Struct

from fleetlog.eventlog.capture.api import Api, Refused
from fleetlog.eventlog.capture.reads import list_all
from fleetlog.eventlog.objects.decode import decode
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.eventlog.objects.meta import Metadata, Slim

CONTAINER = "fleetlog"
SELECTOR = "app.kubernetes.io/part-of=fleetlog"
_INSTANCE = "app.kubernetes.io/instance"


class Replica(Struct, frozen=True, order=True):
    namespace: str
    release: str
    pod: str
    log: str  # Its path in the container.
    leads: bool  # Whether it contends for a Lease. A recorder and a dry run do not.
    stopped: str = ""  # Why its container is not running.


class _Container(Slim, frozen=True):
    name: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()


class _Spec(Slim, frozen=True):
    service_account_name: str = ""
    containers: tuple[_Container, ...] = ()


class _State(Slim, frozen=True):
    reason: str = ""


class _ContainerStatus(Slim, frozen=True):
    name: str = ""
    state: dict[str, _State] = {}


class _Status(Slim, frozen=True):
    phase: str = "Pending"
    container_statuses: tuple[_ContainerStatus, ...] = ()


class _Pod(Slim, frozen=True):
    """With the arguments, which the log's own Pod leaves out."""

    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


def replicas_in(api: Api, namespace: str) -> list[Replica] | None:
    """An empty namespace is all of them. None if Pods may not be listed there."""
    read = partial(decode, shape=_Pod, what="a Pod")
    try:
        pods, _ = list_all(api, KINDS["Pod"], namespace, {"labelSelector": SELECTOR}, read)
    except Refused as refusal:
        if refusal.code == 403 and "cannot list" in refusal.message:  # Not a refusal of --as.
            return None
        raise
    return sorted(filter(None, map(_as_replica, pods)))


def _as_replica(pod: _Pod) -> Replica | None:
    """None unless the chart's StatefulSet made it, to run the image's own command."""
    metadata, owner = pod.metadata, pod.metadata.controller
    release = metadata.labels.get(_INSTANCE, "")
    container = next((it for it in pod.spec.containers if it.name == CONTAINER), _Container())
    log = _log_of(container.args)
    if not (
        owner
        and (owner.kind, owner.name, pod.spec.service_account_name) == ("StatefulSet", release, release)
        and re.fullmatch(rf"{re.escape(release)}-\d+", metadata.name)
        and not container.command
        and log.startswith("/")
    ):
        return None
    leads = container.args[0] == "run" and not {"--dry-run", "--dry-run=true"} & {*container.args}
    return Replica(metadata.namespace, release, metadata.name, log, leads, _why_stopped(pod.status))


def _log_of(args: tuple[str, ...]) -> str:
    match args:
        case ("record", log, *_):
            return log
        case ("run", *flags):  # The last one counts, as it does for `run`.
            words = [word for flag in flags for word in flag.split("=", 1)]
            return dict(pairwise(words)).get("--log", "")
    return ""


def _why_stopped(status: _Status) -> str:
    states = next((it.state for it in status.container_statuses if it.name == CONTAINER), {})
    if "running" in states:
        return ""
    return next((state.reason or name for name, state in states.items()), status.phase)
