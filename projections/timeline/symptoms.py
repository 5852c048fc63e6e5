"""What a Pod that is not Ready says of itself. It is small, as one is kept for each such span."""

from msgspec import Struct

from fleetlog.eventlog.objects import Pod, StatefulSet
from fleetlog.eventlog.objects.meta import condition
from fleetlog.eventlog.objects.pod import ContainerStatus
from fleetlog.projections.diagnosis.owners import revision_of
from fleetlog.projections.feeds import Freshness
from fleetlog.projections.members.image_reasons import IMAGE_REASONS

_CANNOT_START = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_SHELL_CANNOT_RUN = (126, 127)


class Symptom(Struct, frozen=True, gc=False):
    disruption: str = ""  # The reason of its DisruptionTarget condition.
    kind: str = ""  # With `words`, how its containers fail. Empty if they do not say.
    words: str = ""  # They follow the member's name.
    outdated: bool = False  # A rollout was due to replace it, or it cannot be told.
    listed: bool = False  # A list showed it, and what led up to it went unseen.
    rewound: bool = False  # It is older than what the log had already seen, as after a stale list.
    version: int = 0  # Of its record.
    delayed: bool = False  # It was logged later than it happened.


def symptom_of(pod: Pod, *, listed: bool) -> Symptom:
    status = pod.status
    target = condition(status.conditions, "DisruptionTarget")
    disruption = target.reason if target and target.true else ""
    if status.reason == "Evicted":
        return Symptom("TerminationByKubelet")
    if pod.metadata.deleting:
        return Symptom(disruption)
    containers = (*status.init_container_statuses, *status.container_statuses)
    if failure := next(filter(None, map(_failure, containers)), None):
        return Symptom(disruption, *failure)
    ready = condition(status.conditions, "Ready")
    if ready and ready.reason == "ReadinessGatesNotReady":
        return Symptom(disruption, "readiness", "began to fail a readiness gate")
    running = status.container_statuses and all(it.state.running for it in status.container_statuses)
    # After a gap, a container that runs may be just starting again from an end that went unseen.
    restarting = listed and any(it.last_state.terminated for it in containers)
    if ready and ready.reason == "ContainersNotReady" and running and not restarting:
        return Symptom(disruption, "readiness", "began to fail its readiness probe")
    return Symptom(disruption)


def may_be_outdated(pod: Pod, workload: StatefulSet, feed: Freshness) -> bool:
    status = workload.status
    if workload.spec.update_strategy.type != "RollingUpdate":
        return False
    if feed.broken_by or not status.update_revision:
        return True
    # A fleet's Pods may be logged without their revisions.
    return (revision_of(pod) or status.current_revision) not in ("", status.update_revision)


def _failure(container: ContainerStatus) -> tuple[str, str] | None:
    waiting = container.state.waiting.reason if container.state.waiting else ""
    if waiting in IMAGE_REASONS:
        return "image", f"could not get its image ({waiting})"
    if waiting in _CANNOT_START:
        return "configuration", f"could not start its container ({waiting})"
    ended = container.last_state.terminated if waiting == "CrashLoopBackOff" else container.state.terminated
    if ended and ended.reason == "OOMKilled":
        return "out-of-memory", "was killed for running out of memory"
    if ended and (ended.reason == "StartError" or ended.exit_code in _SHELL_CANNOT_RUN):
        return "configuration", f"could not run its command (exit code {ended.exit_code})"
    if ended and ended.exit_code:
        return "crash", f"exited with code {ended.exit_code}"
    return None
