"""H7: a claim that is being deleted cannot go while a Pod holds it, so the Pod is deleted too."""

from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.healing.scope import Patient, Scope
from fleetlog.reconciler.rules.healing.wait_for_scheduler import fresh_disk_wait
from fleetlog.reconciler.rules.step import Step


def release_claim(scope: Scope, patient: Patient) -> Step | None:
    member = patient.member
    pod = scope.live_pod(member)
    if patient.disk.state != "deleting":
        return None
    facts = {"member": member.name, "claim": f"{patient.disk.name} is being deleted"}
    if pod is None:
        return Step("wait", "H7", facts=facts | {"waiting for": "the claim to go"})
    if not pod.spec.node_name:  # It does not hold its claim.
        return None
    if waiting_for := fresh_disk_wait(scope, member):
        message = f"claim {patient.disk.name} is being deleted, and its Pod is kept while {waiting_for}"
        return Step("wait", "H5", message=message, facts=facts | {"waiting for": waiting_for})
    return Step(
        "release-claim",
        "H7",
        "LifecycleProgress",
        f"Replacing member {member.name}: deleting its Pod so its old disk can be released",
        actions=(writes.delete(pod),),
        facts=facts | {"other members": "all decided by the scheduler"},
        evidence=scope.full_evidence,
    )
