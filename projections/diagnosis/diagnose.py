"""The entry point: why one Pod is Pending."""

from collections.abc import Collection
from datetime import datetime

from fleetlog.eventlog.objects import Pod
from fleetlog.projections.cluster import Cluster
from fleetlog.projections.diagnosis.verdict import Diagnosis


class Diagnoser:
    """Diagnoses Pods of one cluster, which must not change meanwhile. Reuse it: it caches."""

    def __init__(self, cluster: Cluster, now: datetime, missing_kinds: Collection[str] = ()) -> None:
        raise NotImplementedError

    def diagnose(self, pod: Pod) -> Diagnosis:
        raise NotImplementedError

    def fresh_disk_fits(self, pod: Pod) -> bool | None:
        """Whether the Pod, made again with new claims, would fit on some node. None when unknown."""
        raise NotImplementedError
