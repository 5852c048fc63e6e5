"""H2: H1 spares a member whose trouble cannot be an old disk."""

from fleetlog.eventlog.objects import Pod
from fleetlog.reconciler.rules.healing.scope import Patient
from fleetlog.reconciler.settings import Settings

NO_BOUND_CLAIM = "it has no bound claim of ours"


def disk_not_at_fault(patient: Patient, pod: Pod, settings: Settings) -> str | None:
    if patient.disk.state != "bound":
        return NO_BOUND_CLAIM
    if waiting := patient.member.health.image_or_config_wait:
        return f"it waits on its image or configuration ({waiting})"
    if _disk_made_for(pod, patient, settings):
        return "its disk was made for its current Pod"
    return None


def _disk_made_for(pod: Pod, patient: Patient, settings: Settings) -> bool:
    claim_made, pod_made = patient.claim.metadata.creation_timestamp, pod.metadata.creation_timestamp
    return claim_made is None or pod_made is None or claim_made >= pod_made - settings.new_disk_age
