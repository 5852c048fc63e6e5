"""A decision as a report explains it: rule, facts, actions, outcomes and evidence."""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from fleetlog.cli import summaries
from fleetlog.cli.decisions import verdict_rows
from fleetlog.cli.lookup import records_at
from fleetlog.eventlog import actions
from fleetlog.eventlog.records import Acted, Decided, Entry
from fleetlog.eventlog.sources import Source

# The page is read without docs/rules.md at hand.
RULES = {
    "H1": "The only member that is down gets a fresh disk after the delay, once the others have been Ready.",
    "H2": "A member keeps its disk while a fresh one could not help, or while its disk is new.",
    "H3": "Nobody is replaced while two or more members are down.",
    "H4": "A member that is not Ready is replaced at once if its volume is gone.",
    "H5": "A fresh disk waits until the scheduler has decided every other member.",
    "H6": "A Pod long past its grace period is force-deleted, and keeps its disk.",
    "H7": "A Pod that holds a claim which is being deleted is deleted too.",
    "H8": "A member that has been unschedulable for the delay blocks the fleet.",
    "C1": "A changed template is written to the workload, which rolls its Pods.",
    "C2": "Scale-in removes one member at a time.",
    "C3": "Growth reattaches kept disks before it adds fresh ones.",
    "C5": "Deleting a fleet deletes its workload, then its claims.",
    "C6": "An object that is not the fleet's own is never adopted or changed.",
    "C7": "The StorageClass must exist, and be of an allowed kind.",
    "C8": "A fleet is blocked while it is paused, has no pinned runtime, or its zone gate cannot open.",
    "C10": "A capacity policy steps only on complete, fresh samples.",
    "B1": "The disk of a one-member fleet is never taken for being down.",
    "B2": "A replacement is put off while the member would fit nowhere even with a fresh disk.",
    "B4": "Drift that is not repaired is named in the status.",
    "B6": "A fleet's Services, budget and NetworkPolicy are deleted after its disks.",
    "B8": "A fleet that uses a feature which is not rendered is left untouched.",
    "B9": "A hold on a claim puts off its replacement.",
    "B10": "When a pause or a hold ends, the member gets one whole delay from then.",
    "B12": "A claim is deleted only if a fresh re-read still justifies it.",
    "B13": "While the CelldFleet CRD is being deleted, no workload or disk is.",
}


class Explanation(Struct, frozen=True):
    position: int
    at: datetime
    decided: Decided
    rule: str
    verdict: list[tuple[str, str]]
    actions: list[tuple[str, str]]  # Each with its outcome.
    evidence: list[tuple[int, datetime | None, str]]


def explanations(source: Source, positions: Collection[int]) -> list[Explanation]:
    if not positions:
        return []
    decisions: list[tuple[Entry, Decided]] = []
    outcomes: dict[tuple[int, int], str] = {}
    for entry in source.entries(after=min(positions) - 1):
        match entry.record:
            case Decided() as decided if entry.position in positions:
                decisions.append((entry, decided))
            case Acted() as acted if acted.decision in positions:
                outcomes[acted.decision, acted.action] = summaries.of_outcome(acted)
    evidence = records_at(source, {position for _, decided in decisions for position in decided.evidence})
    return [
        Explanation(
            entry.position,
            entry.at,
            decided,
            RULES.get(decided.rule, ""),
            [row for row in verdict_rows(decided) if row[0] not in ("Intent", "Rule")],
            [
                (_action(action), outcomes.get((entry.position, index), "no outcome recorded"))
                for index, action in enumerate(decided.actions)
            ],
            [_cite(position, evidence.get(position)) for position in sorted(set(decided.evidence))],
        )
        for entry, decided in decisions
    ]


def _action(action: actions.Action) -> str:
    if isinstance(action, actions.Patch):  # Its body may hold a fleet's literal env values.
        return f"patch {action.target}"
    return summaries.of_action(action)


def _cite(position: int, entry: Entry | None) -> tuple[int, datetime | None, str]:
    if entry is None:
        return position, None, "not in this file"
    return position, entry.at, summaries.of_record(entry.record)
