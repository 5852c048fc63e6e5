"""A forecast in words: the count, each trouble with its cause and fix, and where the rest would go."""

import re
from collections import Counter

from fleetlog.cli.output import print_line, print_section, print_wrapped
from fleetlog.cli.why.text import print_step
from fleetlog.projections.counts import counted
from fleetlog.projections.diagnosis.words import listed, sentence
from fleetlog.projections.forecast.result import Forecast, PodForecast

_VOLUME_NAME = re.compile(r"\bpvc?-[0-9a-f-]{8,36}")
_MOST_ROWS = 200
_NEW_NODE = {
    True: "One more node like the present ones would take it, if an autoscaler adds one.",
    False: "Would not help: no new node like the present ones takes it.",
}


def print_forecast(forecast: Forecast, occasion: str, *, with_moves: bool) -> None:
    """`occasion` begins the first sentence, as in `After a restart`."""
    print_wrapped(f"{occasion}, {_tally(forecast)}.", bold=True)
    for group in _grouped([pod for pod in forecast.pods if pod.outcome != "moves"]):
        _print_trouble(group)
    moves = [pod for pod in forecast.pods if pod.outcome == "moves" and (with_moves or pod.notes)]
    if moves:
        rows = [(pod.pod, pod.node or "-", pod.to, " ".join(pod.notes)) for pod in moves[:_MOST_ROWS]]
        print_section(
            "Would be placed, though the scheduler may choose other nodes", [("POD", "FROM", "TO", ""), *rows]
        )
    if moves[_MOST_ROWS:]:
        print_line(f"  and {len(moves) - _MOST_ROWS:,} more, which -o json lists")
    if counts := [(it.workload, it.now, it.left, it.recovered) for it in forecast.workloads]:
        print_section("Ready Pods", [("WORKLOAD", "NOW", "LEFT", "AFTER MOVING"), *counts])
    for note in forecast.notes:
        print_line()
        print_wrapped(note)


def _tally(forecast: Forecast) -> str:
    outcomes, pods = Counter(pod.outcome for pod in forecast.pods), counted(len(forecast.pods), "Pod")
    stuck, blocked = outcomes["stuck"], outcomes["blocked"]
    if stuck:
        return f"{stuck:,} of {pods} would be stuck" + (f", and {blocked:,} blocked" if blocked else "")
    if blocked:
        return f"{blocked:,} of {pods} would be blocked"
    if forecast.hidden:
        return "it cannot be told whether a Pod would be stuck"
    return (
        f"no Pod would be stuck, of {len(forecast.pods):,} in view"
        if forecast.pods
        else "no Pod needs a node"
    )


def _grouped(pods: list[PodForecast]) -> list[list[PodForecast]]:
    """Pods whose causes differ only in their own names and their volumes'. The certain ones are first."""
    groups: dict[object, list[PodForecast]] = {}
    for pod in pods:
        namespace, _, name = pod.pod.partition("/")
        told = tuple(_VOLUME_NAME.sub("", cause.summary.replace(name, "")) for cause in pod.causes)
        groups.setdefault((namespace, pod.outcome, pod.certain, told, pod.notes), []).append(pod)
    return sorted(groups.values(), key=lambda group: (group[0].outcome != "stuck", not group[0].certain))


def _print_trouble(group: list[PodForecast]) -> None:
    first = group[0]
    print_line()
    title = f"{'Certainly' if first.certain else 'Likely'} {first.outcome}: {listed(it.pod for it in group)}"
    print_wrapped(title, bold=True)
    for cause in first.causes:
        _field("Cause", f"{cause.summary} [{cause.code}]")
        if cause.fix and (first.fix is None or cause.code == "rollout"):
            print_step("Next", cause.fix)
    for index, fix in enumerate(filter(None, (first.fix, *first.alternatives))):
        when = "Once it is stuck: " if fix.heals else ""
        _field("Or" if index else "Fix", when + sentence(fix.summary))
    if first.new_node_helps is not None:
        _field("Autoscaler", _NEW_NODE[first.new_node_helps])
    for note in first.notes:
        _field("Note", note)


def _field(label: str, text: str) -> None:
    print_wrapped(text, f"  {label + ':':12}")
