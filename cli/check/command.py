"""`fleetlog check`"""

import io
import sys
from collections.abc import Iterator
from typing import cast

import click
from msgspec.structs import asdict, replace

from fleetlog.cli.check.text import print_forecast
from fleetlog.cli.check.view import blind_spots, forecaster_of, owner_kinds, to_widen
from fleetlog.cli.moment import Moment, Where, load_moment, where_options
from fleetlog.cli.output import output_option, print_json, print_line
from fleetlog.cli.progress import progress, reading
from fleetlog.cli.text import tell
from fleetlog.cli.why.fixes import advice_for
from fleetlog.cli.why.target import parse_selector
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.manifests import read_manifest
from fleetlog.eventlog.objects import Node, Pod
from fleetlog.eventlog.objects.decode import collector_paused
from fleetlog.eventlog.objects.names import ZONE_LABEL
from fleetlog.projections.diagnosis.words import listed
from fleetlog.projections.forecast.forecaster import FORECAST_KINDS
from fleetlog.projections.forecast.result import Forecast
from fleetlog.projections.lookup import unknown_name
from fleetlog.projections.scheduling.selectors import all_hold
from fleetlog.projections.times import rfc3339

_NODES_HELP = "NODE is a name, or a label selector such as pool=blue. Repeat it for several."
_OLD_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"


@click.command()
@click.option("--drain", multiple=True, metavar="NODE", help=f"If this node were drained. {_NODES_HELP}")
@click.option("--lose-node", multiple=True, metavar="NODE", help=f"If this node were gone. {_NODES_HELP}")
@click.option("--lose-zone", multiple=True, metavar="ZONE", help="If every node of this zone were gone.")
@click.option(
    "--manifest",
    "manifests",
    multiple=True,
    metavar="FILE",
    help="If this YAML were applied, as from `helm template`; - is standard input.",
)
@where_options
@output_option
def check(
    drain: tuple[str, ...],
    lose_node: tuple[str, ...],
    lose_zone: tuple[str, ...],
    manifests: tuple[str, ...],
    where: Where,
    output: str,
) -> None:
    """Say which Pods would be stuck after a change, before it is made. It only reads.

    With no option: which running Pods could not come back, if each alone were restarted now.
    It exits 1 if any Pod would be stuck or blocked, and 2 if too little is in view to tell.
    """
    of_nodes = bool(drain or lose_node or lose_zone)
    if manifests and of_nodes:
        raise click.UsageError("--manifest cannot be combined with a drain or a loss. Check each in turn.")
    if (*manifests, *where.files).count("-") > 1:
        raise click.UsageError("Only one file can be standard input. Save the other to a file.")
    with collector_paused(), progress(reading(where.files)) as shown:
        moment = load_moment(where, FORECAST_KINDS)
        needed = ["Node"] if manifests else ["Node", "Pod"]  # A manifest can be stuck on nodes alone.
        if lacking := [kind for kind in needed if kind in moment.missing]:
            raise FleetlogError(f"No {listed(lacking)} objects are in view.", to_widen(lacking, moment))
        forecaster, bearing = forecaster_of(moment), owner_kinds(moment)
        shown.doing = "" if "-" in manifests else "Placing Pods"
        if manifests:
            forecast = forecaster.manifest(read_manifest(_opened(manifests), moment.namespace or "default"))
            occasion, bearing = "If the manifest is applied", ["ResourceQuota", "LimitRange"]
        elif of_nodes:
            drained, lost = _nodes(drain, moment), _nodes(lose_node, moment)
            forecast = forecaster.disruption(drained, lost, _in_zones(lose_zone, moment))
            forecast = (
                _within(where.namespace, forecast)
                if where.namespace and not where.all_namespaces
                else forecast
            )
            occasion = _occasion(drained, lost, lose_zone)
            bearing += ["PodDisruptionBudget"] if drain else []
        else:
            pods = [
                it
                for it in moment.state.cluster.all(Pod)
                if moment.namespace in (None, it.metadata.namespace)
            ]
            forecast = forecaster.restarts(shown.counting("Checking Pod", pods))
            occasion = f"If each Pod {moment.scope} is restarted alone"
    forecast = replace(forecast, pods=[advice_for(it, where) for it in forecast.pods])
    warnings = list(blind_spots(forecast, moment, [*bearing, "CSINode"]))
    if output == "json":
        print_json({"at": moment.now, **asdict(forecast), "warnings": warnings})
    else:
        if moment.origin == "log":
            print_line(f"As of {rfc3339(moment.now)}")
        print_forecast(forecast, occasion, with_moves=of_nodes or bool(manifests))
    for warning in warnings:
        tell(f"Warning: {warning}")
    if any(pod.outcome != "moves" for pod in forecast.pods):
        sys.exit(1)
    if forecast.hidden:
        raise FleetlogError(
            "Too little is in view to call this safe.", to_widen(list(forecast.hidden), moment)
        )


def _opened(paths: tuple[str, ...]) -> Iterator[tuple[str, io.BufferedReader]]:
    for path in paths:
        try:
            with click.open_file(path, "rb") as file:
                yield "standard input" if path == "-" else path, io.BufferedReader(cast(io.RawIOBase, file))
        except OSError as error:
            advice = "Name a file, or pipe `helm template` or `kustomize build` to --manifest -."
            raise FleetlogError(f"Cannot read {path}: {error.strerror}.", advice) from error


def _nodes(choices: tuple[str, ...], moment: Moment) -> list[Node]:
    nodes = {node.metadata.name: node for node in moment.state.cluster.all(Node)}
    chosen: set[str] = set()
    for choice in choices:
        name = choice.removeprefix("node/").removeprefix("nodes/")
        if name in nodes:
            chosen.add(name)
        elif set(choice).isdisjoint("=!(<>"):
            raise unknown_name(f"No node is called {name}.", name, sorted(nodes), "See: kubectl get nodes")
        else:
            wanted = parse_selector(choice)
            if not (matching := [it for it, node in nodes.items() if all_hold(wanted, node.metadata.labels)]):
                labels = sorted(
                    {f"{k}={v}" for node in nodes.values() for k, v in node.metadata.labels.items()}
                )
                advice = "See: kubectl get nodes --show-labels"
                raise unknown_name(f"No node matches {choice}.", choice, labels, advice)
            chosen.update(matching)
    return [nodes[name] for name in sorted(chosen)]


def _in_zones(zones: tuple[str, ...], moment: Moment) -> list[Node]:
    by_zone: dict[str, list[Node]] = {}
    for node in moment.state.cluster.all(Node):
        if zone := node.metadata.labels.get(ZONE_LABEL) or node.metadata.labels.get(_OLD_ZONE_LABEL):
            by_zone.setdefault(zone, []).append(node)
    for zone in zones:
        if zone not in by_zone:
            advice = f"A node's zone is its label {ZONE_LABEL}."
            raise unknown_name(f"No node is in zone {zone}.", zone, sorted(by_zone), advice)
    return [node for zone in dict.fromkeys(zones) for node in by_zone[zone]]


def _occasion(drained: list[Node], lost: list[Node], zones: tuple[str, ...]) -> str:
    events = {
        "drained": [node.metadata.name for node in drained],
        "lost": [*(node.metadata.name for node in lost), *(f"zone {zone}" for zone in zones)],
    }
    told = (
        f"{listed(names, 3)} {'are' if names[1:] else 'is'} {it}" for it, names in events.items() if names
    )
    return f"If {' and '.join(told)}"


def _within(namespace: str, forecast: Forecast) -> Forecast:
    """The others' Pods have moved too, and are only not reported."""
    pods = [it for it in forecast.pods if it.pod.startswith(f"{namespace}/")]
    workloads = [it for it in forecast.workloads if it.workload.startswith(f"{namespace}/")]
    troubled = sum(it.outcome != "moves" for it in forecast.pods) - sum(it.outcome != "moves" for it in pods)
    notes = [f"Only namespace {namespace} is shown. Stuck or blocked in others: {troubled:,}."]
    return replace(forecast, pods=pods, workloads=workloads, notes=forecast.notes + notes)
