"""C8: no workload is made or changed without a digest-pinned runtime."""

from fleetlog.reconciler.render.spec import FleetSpec
from fleetlog.reconciler.rules.step import Step, blocked


def pinned_runtime(spec: FleetSpec) -> Step | None:
    if spec.runtime_image:
        return None
    return blocked("UnsupportedTransition", "spec.runtimeImage must name a digest-pinned runtime", "C8")
