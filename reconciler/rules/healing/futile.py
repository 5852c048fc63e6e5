"""B2: with --hold-futile-replacements, a good disk is kept while a fresh one would fit nowhere either."""

from datetime import datetime

from msgspec.structs import replace

from fleetlog.eventlog.objects import Pod
from fleetlog.eventlog.objects.fleet import Replacement
from fleetlog.reconciler.rules.healing.scope import Patient, Scope
from fleetlog.reconciler.rules.step import Step

HELD_BY = "hold-futile-replacements"
_WORDS = {True: "would fit", False: "would fit on no node", None: "unknown"}


def unless_futile(step: Step, scope: Scope, patient: Patient, pod: Pod, now: datetime) -> Step:
    """H1's announcement or replacement, as the latest verdict leaves it. An unknown verdict never holds."""
    verdict = scope.verdicts.current(patient.claim.metadata.uid, pod.metadata.uid, now)
    held = Replacement(pod.metadata.name, patient.disk.name, held_by=HELD_BY)
    if verdict is None:
        facts = step.facts | {"waiting for": "the first lists that a fresh-disk verdict needs"}
        return Step("wait", "B2", replacement=held, facts=facts) if step.actions else step
    facts = step.facts | {"fresh disk": _WORDS[verdict.reading.fits]}
    if verdict.futile:
        message = "its replacement is held, because it would fit on no node with a fresh disk either"
        facts["waiting for"] = "a node on which a fresh disk would help"
        step = Step("wait", "B2", message=message, replacement=held)
    return replace(step, facts=facts, evidence=(*step.evidence, verdict.position)).waking(verdict.expires)
