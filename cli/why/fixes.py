"""A fix as its reader gets it: what it does, what it costs, and the commands to paste."""

import shlex
from typing import TypeVar

from msgspec.structs import replace

from fleetlog.cli.moment import Where
from fleetlog.cli.options.cluster import kubectl_flags
from fleetlog.cli.output import print_line, print_wrapped
from fleetlog.projections.diagnosis.result import Diagnosis, Fix, FixStep
from fleetlog.projections.diagnosis.words import sentence
from fleetlog.projections.forecast.result import PodForecast
from fleetlog.projections.scheduling.what_if import NEW_NODE

Advised = TypeVar("Advised", Diagnosis, PodForecast)

_INDENT = " " * 16


def with_commands(diagnosis: Diagnosis, where: Where) -> Diagnosis:
    """Only the command line knows how the cluster was reached."""

    def in_prose(text: str | None) -> str | None:
        return text and where.in_prose(text)

    diagnosis = advice_for(diagnosis, where)
    commands, waiting = dict(diagnosis.commands), diagnosis.waiting
    if any(fix.heals for fix in _fixes(diagnosis)):
        commands["heal"] = where.heal(*diagnosis.pod.split("/", 1))
    if diagnosis.kept_in_the_way:
        commands["release"] = where.release(diagnosis.kept_in_the_way[0])
    return replace(
        diagnosis,
        next_step=in_prose(diagnosis.next_step),
        rollout=in_prose(diagnosis.rollout),
        waiting=waiting and replace(waiting, reason=where.in_prose(waiting.reason)),
        commands=commands,
    )


def advice_for(found: Advised, where: Where) -> Advised:
    """With each command in its causes and fixes made to reach the same cluster."""
    return replace(
        found,
        causes=tuple(replace(it, fix=it.fix and where.in_prose(it.fix)) for it in found.causes),
        fix=found.fix and _fix_for(found.fix, where),
        alternatives=tuple(_fix_for(it, where) for it in found.alternatives),
    )


def _fix_for(fix: Fix, where: Where) -> Fix:
    def spelled(step: FixStep) -> FixStep:
        match step.words:
            case ("kubectl", *rest):
                return replace(step, command=shlex.join(["kubectl", *kubectl_flags(where.cluster), *rest]))
            case ("fleetlog", *rest):
                flags = kubectl_flags(where.cluster, "as-user" if rest[0] == "disks" else "as")
                return replace(step, command=shlex.join([*step.words, *flags]))
        return replace(step, by_hand=where.in_prose(step.by_hand))

    return replace(fix, summary=where.in_prose(fix.summary), steps=tuple(map(spelled, fix.steps)))


def print_fixes(diagnosis: Diagnosis) -> None:
    for index, fix in enumerate(_fixes(diagnosis)):
        unnamed = diagnosis.nodes and fix.node != NEW_NODE and fix.node not in fix.summary
        placed = [f"The Pod then fits on {fix.node}."] if unnamed else []
        text = " ".join((sentence(fix.summary), *placed, *fix.effects))
        print_wrapped(text, f"  {'Or:' if index else 'Fix:':12}")
        for step in fix.steps:
            if step.command is None:
                if step.by_hand != fix.summary:
                    print_wrapped(step.by_hand, f"{_INDENT}By hand: ")
            elif step.command not in diagnosis.commands.values():  # Those have a line of their own.
                print_line(_INDENT + step.command)  # On one line, to be pasted.


def _fixes(diagnosis: Diagnosis) -> list[Fix]:
    return [diagnosis.fix, *diagnosis.alternatives] if diagnosis.fix else []
