"""The one table of rules. A verdict stores a rule's name and a decision its ID, so neither may change."""

from enum import StrEnum
from typing import Self


class Rule(StrEnum):
    id: str  # For JSON and the manual's reference. Of the rules that share one, the first speaks for it.
    words: str  # What people see.
    says: str
    next_step: str  # For the person on call.

    def __new__(cls, name: str, id: str, words: str, says: str = "", next_step: str = "") -> Self:
        rule = str.__new__(cls, name)
        rule._value_, rule.id, rule.words, rule.says, rule.next_step = name, id, words, says, next_step
        return rule

    # Healing
    DOWN = (
        "down",
        "H1",
        "one member is down",
        "The only member that is down gets a fresh disk after the delay, once all others have been ready "
        "for the survivor window.",
    )
    JUST_DOWN = "just-down", "H1", "a member has just gone down"
    NO_POD = "no-pod", "H1", "a member has no Pod"
    SURVIVOR_WINDOW = (
        "survivor-window",
        "H1",
        "the others have not been Ready for long",
        "",
        "Wait until then.",
    )
    NOT_THE_DISK = (
        "not-the-disk",
        "H2",
        "the disk is not at fault",
        "A member keeps its disk if its image, command, memory limit or configuration is at fault, if it "
        "has no bound claim, or if its disk was made for its current Pod.",
    )
    CONFIGURATION = (
        "configuration",
        "H2",
        "its configuration is at fault",
        "",
        "Fix the member's image, command, memory limit or configuration.",
    )
    NO_OLD_DISK = (
        "no-old-disk",
        "H2",
        "it has no old disk",
        "",
        "Wait if it is starting. If not, look at its Pod and its claim.",
    )
    SEVERAL_DOWN = (
        "several-down",
        "H3",
        "several members are down",
        "Nobody is replaced for being down while two or more members are.",
        "Wait if they are starting. If not, bring the members back: only the last one down is replaced.",
    )
    VOLUME_LOST = (
        "volume-lost",
        "H4",
        "a volume is lost",
        "A member that is not ready, and whose volume no longer exists, is replaced at once.",
        "Expect the member to get a fresh disk when it is not Ready. If it still runs, save what you need.",
    )
    MISBOUND = (
        "misbound",
        "H4",
        "its claim is misbound",
        "",
        "Bind the volume to its claim again, as the message says.",
    )
    SCHEDULER_FIRST = (
        "scheduler-first",
        "H5",
        "the scheduler goes first",
        "A fresh disk waits until the scheduler has decided every other member.",
    )
    POD_DOES_NOT_STOP = (
        "pod-does-not-stop",
        "H6",
        "a Pod does not stop",
        "A Pod that is well past the end of its grace period is force-deleted, and keeps its disk.",
    )
    CLAIM_DELETED = (
        "claim-deleted",
        "H7",
        "a claim was deleted",
        "A Pod that holds a claim which is being deleted is deleted too.",
    )
    SEVERAL_CLAIMS_DELETED = (
        "several-claims-deleted",
        "H7",
        "several claims were deleted",
        "",
        "Delete one Pod at a time, and let each member recover before the next. `fleetlog disks` lists the "
        "volumes that are kept, and can put a member back on one.",
    )
    LONG_UNSCHEDULABLE = (
        "long-unschedulable",
        "H8",
        "a member stays unschedulable",
        "A member that has been unschedulable for the delay blocks the fleet.",
    )

    # Safeguards
    ONLY_DISK = (
        "only-disk",
        "B1",
        "it is the only disk",
        "The disk of an only member is never taken for being down.",
        "Wait if it is starting. If not, bring the member back: the only disk is never replaced.",
    )
    FUTILE = (
        "futile",
        "B2",
        "a fresh disk must help",
        "A disk is kept unless a fresh one is known to give its member a node.",
        "Give the member a node that it fits on. A fresh disk would not help.",
    )
    NOT_KNOWN_TO_HELP = (
        "not-known-to-help",
        "B2",
        "a fresh disk is not known to help",
        "",
        "Supply what the message says is lacking, or find out yourself whether a fresh disk would help.",
    )
    NOT_YET_SCHEDULED = (
        "not-yet-scheduled",
        "B2",
        "the scheduler has yet to look",
        "",
        "Wait. If this lasts, check that the scheduler runs.",
    )
    LASTING_DRIFT = (
        "lasting-drift",
        "B4",
        "drift stays",
        "Drift that cannot be repaired is named in the status.",
    )
    SERVICES_LAST = (
        "services-last",
        "B6",
        "Services go last",
        "A fleet's Services, budget and NetworkPolicy are deleted after its disks.",
    )
    UNSEEDED = (
        "unseeded",
        "B8",
        "a preview's seed is unfinished",
        "A preview's fleet is neither rendered nor deleted while its seed is unfinished.",
    )
    HOLD = "hold", "B9", "a claim is on hold", "A hold on a claim puts its replacement off."
    NEW_DELAY = (
        "new-delay",
        "B10",
        "the delay began again",
        "When whatever excused an outage ends, the member gets one whole delay from then.",
    )
    STILL_JUSTIFIED = (
        "still-justified",
        "B12",
        "a re-read must agree",
        "A claim is deleted only if a fresh re-read still justifies it.",
    )
    CRD_DELETED = (
        "crd-deleted",
        "B13",
        "the CRD is being deleted",
        "While the CelldFleet CRD is being deleted, no workload or disk is.",
    )
    STILL_ATTACHED = (
        "still-attached",
        "B14",
        "a volume is still attached",
        "A member keeps its disk while that is on its way from another node.",
        "Wait. If the other node is shut down for good, taint it node.kubernetes.io/out-of-service.",
    )
    NO_REAL_SURVIVOR = (
        "no-real-survivor",
        "B15",
        "another member is not really Ready",
        "Another member counts as Ready only if its node is up and its own volume is not lost.",
        "Follow the message, so that the other member is whole again.",
    )
    LEAVING = (
        "leaving",
        "B16",
        "a member is leaving",
        "A down member that scale-in is about to remove is removed at the deadline, and keeps its claim.",
    )
    NO_SURPRISE = (
        "no-surprise",
        "B17",
        "a replacement is announced first",
        "A disk that may be sound goes only after its replacement has stood announced, in a current view.",
    )
    ORPHANED = (
        "orphaned",
        "B18",
        "the fleet was orphaned",
        "A fleet that was seen deleted with --cascade=orphan keeps its workload and disks.",
    )
    DELETION_MISSED = (
        "deletion-missed",
        "B19",
        "the fleet may have been orphaned",
        "A fleet whose deletion was not watched may have been orphaned, so its volumes are kept.",
    )

    # Kept disks, and StatefulSets that are not a fleet's
    KEPT = (
        "kept",
        "K1",
        "the old disk is kept",
        "A replaced volume is kept, and is released after its time once its member is Ready or gone.",
    )
    CANNOT_BE_KEPT = (
        "cannot-be-kept",
        "K2",
        "the old disk cannot be kept",
        "A disk is not replaced unless its volume can be kept.",
        "Grant the right that the message names, or pass --keep-replaced-disks=0 to do without.",
    )
    RESTORE = (
        "restore",
        "K3",
        "a member goes back to its old disk",
        "A member goes back only to volumes that its claims would take, and on which its Pod would fit.",
        "To reach the data without going back, offer the volume under another name with --as.",
    )
    MIXED_DISKS = (
        "mixed-disks",
        "K3",
        "only some of its old volumes were kept",
        "",
        "If the program can start on volumes of different ages, --force waives the gates. To reach the data "
        "without going back, offer the volume under another name with --as.",
    )
    STRANDED = (
        "stranded",
        "S1",
        "a member is stranded",
        "A StatefulSet's member gets a fresh disk only if its own keeps it from every node, or has gone.",
    )
    NOT_STRANDED = (
        "not-stranded",
        "S1",
        "it is not stranded",
        "",
        "Look at its Pod: a fresh disk is not the cure.",
    )
    PASSING = (
        "passing",
        "S2",
        "the cause may pass",
        "A StatefulSet is healed only if no node may use the disk, or the spread forbids its zone.",
        "Wait for the node, or run fleetlog heal if it will not come back.",
    )
    MANY_STRANDED = (
        "many-stranded",
        "S3",
        "many StatefulSets are stranded",
        "No StatefulSet is healed while members of three or more became stranded within the last delay.",
        "Look for what they have in common, such as a zone that has lost its nodes.",
    )
    ONE_AT_A_TIME = "one-at-a-time", "S4", "one handoff at a time", "StatefulSets are healed one at a time."
    ASKED_FOR = (
        "asked-for",
        "S5",
        "someone asked for it",
        "A person may have a member healed at once. --force waives the gates, but never the cause.",
    )
    IN_ORDER = (
        "in-order",
        "S6",
        "an earlier member is down",
        "Under OrderedReady, a Pod is not made again while a member before it is down.",
        "Bring the earlier member back first.",
    )

    # Changes to a fleet
    ROLLING_UPDATE = (
        "rolling-update",
        "C1",
        "the template changed",
        "A changed template is written to the workload, whose rolling update replaces the Pods.",
    )
    TEMPLATE_HELD = (
        "template-held",
        "C11",
        "a takeover rolls nothing",
        "A Pod template that another controller left is kept until the fleet's spec is edited.",
    )
    EXTRAS = (
        "extras",
        "C12",
        "routing and the mesh",
        "The objects of a fleet's routing and mesh follow its spec, and go when it no longer needs them.",
    )
    SHRINK_BY_ONE = (
        "shrink-by-one",
        "C2",
        "one member leaves at a time",
        "Scale-in removes one member at a time, each after the previous change has rolled out.",
    )
    OLD_CLAIMS_FIRST = (
        "old-claims-first",
        "C3",
        "old claims are used first",
        "A removed member's claim is kept, and growth uses such claims first.",
    )
    DELETE_IN_ORDER = (
        "delete-in-order",
        "C5",
        "a fleet is deleted in order",
        "A fleet's finalizer stays until its workload, and then its claims, have been deleted.",
    )
    NOT_OURS = (
        "not-ours",
        "C6",
        "an object is not ours",
        "An object that is not labelled as this fleet's, or that has an owner, is never changed.",
    )
    STORAGE_CLASS = (
        "storage-class",
        "C7",
        "the StorageClass must suit",
        "The StorageClass must exist, with an allowed driver, Delete and WaitForFirstConsumer.",
    )
    BLOCKED = (
        "blocked",
        "C8",
        "the fleet is blocked",
        "A fleet is blocked while it is paused, has no pinned runtime, or has a zone gate that is stuck.",
    )
    CAPACITY = (
        "capacity",
        "C10",
        "the capacity policy",
        "A capacity policy steps only on complete, fresh samples, and gives way to healing.",
    )


BY_NAME = {rule.value: rule for rule in Rule}
BY_ID = {rule.id: rule for rule in reversed(Rule)}
# What `--force` waives. Each holds unless a verdict names it.
GATES = {
    Rule.ONLY_DISK: "Another member exists",
    Rule.SEVERAL_DOWN: "All other members are Ready",
    Rule.NO_REAL_SURVIVOR: "Their nodes are up, and their volumes exist",
    Rule.SURVIVOR_WINDOW: "They have been Ready for the survivor window",
    Rule.SCHEDULER_FIRST: "The StatefulSet has observed its spec, and the scheduler has seen the others",
    Rule.HOLD: "No claim is on hold",
}
RESTORE_GATES = GATES | {Rule.MIXED_DISKS: "Each of its claims has an old volume to go back to"}
