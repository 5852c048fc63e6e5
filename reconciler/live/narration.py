"""The running controller's lines for people. The log has the whole story, at the positions named here."""

import logging

from fleetlog.eventlog import actions
from fleetlog.eventlog.capture.sightings import Sighting
from fleetlog.eventlog.records import Acted, Alive, ClockStepped, Decided, Interrupted, Leadership, Listed

logger = logging.getLogger(__name__)


class Narrator:
    def __init__(self) -> None:
        self._interrupted: set[str] = set()

    def decided(self, position: int, decided: Decided) -> None:
        parts = [f"#{position} {decided.fleet} {decided.intent}"]
        if decided.rule:
            parts.append(f"({decided.rule})")
        if decided.actions:
            parts.append(f"[{', '.join(map(_name, decided.actions))}]")
        for step in decided.withheld:
            parts.append(f"[would {step.intent}: {', '.join(map(_name, step.actions))}]")
        if decided.reason:
            parts.append(f"{decided.reason}: {decided.message}")
        logger.info("%s", " ".join(parts))

    def acted(self, decided: Decided, acted: Acted) -> None:
        if acted.outcome == "done":
            return
        # A conflict is routine: the object changed, and the fleet is decided again.
        level = logging.INFO if acted.outcome == "conflict" else logging.WARNING
        outcome = f"{acted.outcome} ({acted.code})" if acted.code else acted.outcome
        action = _name(decided.actions[acted.action])
        logger.log(level, "#%d %s %s: %s: %s", acted.decision, acted.fleet, action, outcome, acted.detail)

    def saw(self, sighting: Sighting) -> None:
        match sighting:
            case Leadership(held=held):
                logger.info("Leading: this process holds the Lease." if held else "No longer leading.")
            case ClockStepped(seconds=seconds):
                logger.warning("The clock jumped by %+.0f s.", seconds)
            case Interrupted(kind=kind, cause=cause, detail=detail) if cause != "expired":
                self._interrupted.add(kind)
                logger.warning("The %s feed is interrupted (%s): %s", kind, cause, detail)
            case Alive(kind=kind) | Listed(kind=kind) if kind in self._interrupted:
                self._interrupted.remove(kind)
                logger.info("The %s feed is current again.", kind)


def _name(action: actions.Action) -> str:
    subject = action.reason if isinstance(action, actions.Announce) else action.target
    return f"{actions.type_of(action)} {subject}"
