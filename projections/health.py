"""Whether a member is up, and since when."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from fleetlog.eventlog.objects import Pod
from fleetlog.projections.clocks import PodClocks

_IMAGE_OR_CONFIG = {
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "CreateContainerConfigError",
}


class Health(Struct, frozen=True):
    state: Literal["ready", "down", "terminating", "missing"]
    since: datetime | None = None  # Of being ready, or of not being.
    waiting: tuple[str, ...] = ()  # The reasons of its waiting containers.
    grace_ends: datetime | None = None

    @property
    def ready(self) -> bool:
        return self.state == "ready"

    @property
    def image_or_config_wait(self) -> str | None:
        return next((reason for reason in self.waiting if reason in _IMAGE_OR_CONFIG), None)


MISSING = Health("missing")


def health_of(pod: Pod, clocks: PodClocks) -> Health:
    containers = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    waiting = tuple(container.state.waiting.reason for container in containers if container.state.waiting)
    deleted = clocks.terminating
    if pod.metadata.deletion_timestamp and deleted.time and deleted.stamp:
        grace = pod.metadata.deletion_timestamp - deleted.stamp
        return Health("terminating", clocks.ready.time, waiting, deleted.time + grace)
    return Health("ready" if clocks.ready.value else "down", clocks.ready.time, waiting)
