"""H9: one Warning Event for each disk that is replaced and each Pod that is force-deleted."""

from fleetlog.eventlog.actions import Announce
from fleetlog.eventlog.objects import Pod
from fleetlog.reconciler.rules import writes
from fleetlog.reconciler.rules.healing.marks import Cause, Doomed
from fleetlog.reconciler.rules.healing.scope import Scope


def disk_replaced(scope: Scope, doomed: Doomed, cause: Cause) -> Announce:
    reason = "MemberDiskLost" if cause.rule == "H4" else "MemberReplaced"
    return writes.announce(scope.owner, reason, f"{cause.message} (old {cause.volume})", doomed.claim_uid)


def force_deleted(scope: Scope, pod: Pod, message: str) -> Announce:
    return writes.announce(scope.owner, "MemberForceDeleted", message, once_per=pod.metadata.uid)
