"""Reasons that lie with the scheduler, not with any node: gates, preemption, no scheduler at all (D11)."""

from datetime import timedelta

from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod
from fleetlog.projections.diagnosis.blind_spots import DEFAULT_SCHEDULER
from fleetlog.projections.diagnosis.checks.check import Finding
from fleetlog.projections.diagnosis.model.world import World
from fleetlog.projections.diagnosis.unscheduled.placement import Placement, Reason, reason
from fleetlog.projections.diagnosis.verdict import Change, Fix
from fleetlog.projections.diagnosis.words import listed, pod_name, spec_owner

# A working scheduler gives its first verdict well within this.
USUAL_WAIT = timedelta(seconds=30)

EASED_BY_PREEMPTION = (
    *("insufficient-resource", "too-many-pods", "host-port", "pod-anti-affinity"),
    *("topology-spread", "volume-limit", "volume-in-use"),
)


def with_prerequisite(pod: Pod, codes: list[str], placement: Placement) -> tuple[Fix, ...]:
    """The placement's fixes, led by whatever it takes for the scheduler to try the Pod at all."""
    fixes = placement.advice.fixes
    if "preemption-pending" in codes:
        return fixes[:1] if placement.waiting_suffices else ()
    if "scheduling-gate" in codes:
        gates = listed(gate.name for gate in pod.spec.scheduling_gates)
        text = f"Remove the gate {gates}, if its controller will not"
        change = Change("patch", pod.ref, {"spec": {"schedulingGates": None}})
    elif "no-scheduler" in codes and pod.spec.scheduler_name != DEFAULT_SCHEDULER:
        text = f"Start scheduler {pod.spec.scheduler_name}, or remove schedulerName from {spec_owner(pod)}"
        change = Change("recreate", pod.ref, {"spec": {"schedulerName": None}})
    else:
        return fixes
    if placement.fitting:
        return (Fix(f"{text}.", placement.fitting[0], (change,)),)
    return tuple(
        replace(
            fix,
            summary=f"{text}; then {fix.summary[0].lower()}{fix.summary[1:]}",
            changes=(change, *fix.changes),
        )
        for fix in fixes
    )


def gated(pod: Pod) -> Reason:
    gates = tuple(gate.name for gate in pod.spec.scheduling_gates)
    detail = (
        "the controller that set a gate removes it when the Pod may run, so look at that controller first"
    )
    return reason(
        "scheduling-gate", Finding(f"it is held by scheduling gate {listed(gates)}", gates, (detail,))
    )


def preempting(pod: Pod, world: World) -> Reason:
    name = pod.status.nominated_node_name
    leaving = [pod_name(other, pod) for other in victims(pod, world)]
    headline = f"it is preempting Pods on {name}"
    headline += f", and waits for {listed(leaving)} to terminate" if leaving else ", which is kept for it"
    return reason("preemption-pending", Finding(headline, (name, *leaving)), (name,))


def victims(pod: Pod, world: World) -> list[Pod]:
    node = world.nodes.get(pod.status.nominated_node_name)
    there = world.pods_on(node) if node else []
    return [other for other in there if other.metadata.deleting and other.spec.priority < pod.spec.priority]


def unattended(pod: Pod, age: timedelta) -> Reason:
    name = pod.spec.scheduler_name
    if name != DEFAULT_SCHEDULER:
        headline = f"it asks for scheduler {name}, which has not looked at it"
        detail = (
            "the default scheduler ignores such a Pod; check that this one is installed, running and so named"
        )
    elif age < USUAL_WAIT:
        headline = "the scheduler has not looked at it yet"
        detail = "that is normal for a few seconds; if it lasts, check that kube-scheduler is running"
    else:
        headline = "the scheduler has never looked at it, so kube-scheduler seems not to be running"
        detail = "check its Pods, and who holds the Lease kube-scheduler in kube-system"
    return reason("no-scheduler", Finding(headline, (name,), (detail,)))
