"""`fleetlog replay`"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache
from typing import Any

import click

from fleetlog.cli.options.cluster import cluster_options
from fleetlog.cli.options.files import FileCommand, reading
from fleetlog.cli.options.times import TIME_HELP, parse_time
from fleetlog.cli.output import output_option, print_json, print_line
from fleetlog.cli.remote.fetch import Release, Window, window_of
from fleetlog.cli.remote.history import what_is_missing
from fleetlog.cli.replay.text import print_result, warnings
from fleetlog.cli.run import run
from fleetlog.cli.text import tell
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.files.sources import Source, names_a_cluster
from fleetlog.eventlog.records.actions import type_of
from fleetlog.reconciler.replay.driver import ReplayResult
from fleetlog.reconciler.replay.driver import replay as replay_source
from fleetlog.reconciler.replay.intents import writes_in
from fleetlog.reconciler.rules.settings import FIELDS, settings_changes

_DIFFERS = 1
_QUOTED_LENGTH = 64
_RECORDS_PER_UPDATE = 2000


def _parse_changes(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, Any]:
    """The names are `run`'s flags, and its own options check the values."""
    texts: dict[str, list[str]] = {}
    for assignment in given:
        name, equals, text = assignment.removeprefix("--").partition("=")
        if name not in FIELDS:
            raise click.BadParameter(
                f"{name[:_QUOTED_LENGTH]!r} is no setting. Choose from {', '.join(FIELDS)}."
            )
        if not equals:
            raise click.BadParameter(f"{name} has no value. Write {name}=VALUE.")
        texts.setdefault(name, []).append(text)
    return settings_changes({name: _value(ctx, name, values) for name, values in texts.items()})


def _value(ctx: click.Context, name: str, texts: list[str]) -> object:
    option = next(option for option in run.params if f"--{name}" in option.opts)
    try:
        return option.process_value(ctx, texts if option.multiple else texts[-1])
    except click.BadParameter as error:
        raise click.BadParameter(f"{name}: {error.message}") from error


@click.command(cls=FileCommand)
@click.option(
    "--set",
    "changes",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_changes,
    help="What if this flag of `run` had been set so, as in member-replacement-delay=5m? Repeatable.",
)
@click.option("--since", metavar="TIME", help="For cluster:, begin at this time instead of a day ago.")
@click.option("--until", metavar="TIME", help=f"Stop at this time. {TIME_HELP}")
@output_option
@cluster_options
def replay(
    file: str,
    changes: dict[str, Any],
    since: str | None,
    until: str | None,
    output: str,
    cluster: ClusterChoice,
) -> None:
    """Recompute every decision, with no cluster, and compare it with the recorded one.

    For a file without decisions, print what the controller would have done. With --set, report the first
    intent that differs for each fleet, StatefulSet or kept disk. Exits 1 if anything differs.
    Of cluster:, each replica's log is replayed by itself.
    """
    if names_a_cluster(file):
        window = window_of(since, until)
        with ExitStack() as stack:
            identical = _replay_replicas(Release(file, cluster, stack), window, changes, output)
    elif since is not None:
        raise click.UsageError(
            "--since is for cluster:. For a part of a file, use `fleetlog export --since`."
        )
    else:
        with reading(file) as source:
            end = None if until is None else parse_time(until, *source.span(), "end")
            result = _replayed(source, changes, end)
            identical = result.identical
            if output == "json":
                print_json(_as_json(source, result))
            else:
                print_result(source, result)
    if not identical:
        sys.exit(_DIFFERS)


def _replayed(source: Source, changes: dict[str, Any], end: datetime | None) -> ReplayResult:
    with progress(source, end) as reached:
        result = replay_source(source, changes, end, reached)
    for warning in warnings(source, result, set(changes)):
        tell(f"Warning: {warning}")
    return result


def _replay_replicas(release: Release, window: Window, changes: dict[str, Any], output: str) -> bool:
    """Each one's own log, with its own positions."""
    logs = list(release.logs(window))
    missing = what_is_missing(release, logs, window)
    for warning in missing:
        tell(f"Warning: {warning}")
    contending = {replica.pod for replica in release.replicas if replica.leads}
    standby = [it.name for it in logs if it.name in contending and not any(s.leading for s in it.spells)]
    identical, replicas = True, {}
    for index, log in enumerate(logs):
        if output != "json":
            if index:
                print_line()
            print_line(log.name, bold=True)
        if log.name in standby:  # A shadow of it would only repeat what the leader did.
            if output != "json":
                print_line("It did not lead in this time, so it has no decisions to verify.")
            continue
        result = _replayed(log.source, changes, min(window.end, log.spells[-1].end))
        identical &= result.identical
        replicas[log.name] = _as_json(log.source, result)
        if output != "json":
            print_result(log.source, result)
    if output == "json":
        print_json({"identical": identical, "replicas": replicas, "standby": standby, "warnings": missing})
    return identical


def _as_json(source: Source, result: ReplayResult) -> dict[str, object]:
    return {
        "mode": result.mode,
        "records": result.records,
        "decisions": result.decisions,
        "identical": result.identical,
        "cut_short": source.torn,
        "digest": result.digest,
        "other_rules_versions": sorted(result.other_rules),
        "actions": [
            {"at": it.at, "fleet": it.fleet, "type": type_of(it.action), "target": str(it.action.target)}
            for it in result.actions
        ],
        "intents": [
            {
                "at": it.at,
                "fleet": it.fleet,
                "intent": it.step.intent,
                "rule": it.step.rule,
                "targets": sorted({str(action.target) for action in writes_in(it.step.actions)}),
                "facts": it.step.facts,
                "evidence": it.evidence,
            }
            for it in result.intents
        ],
        "divergences": result.divergences,
    }


@contextmanager
def progress(source: Source, until: datetime | None) -> Iterator[Callable[[datetime], None]]:
    """Gives what to call with each record's time. A short replay, or one in a pipe, shows nothing."""
    count = 0

    @cache
    def bar() -> Callable[[datetime], None]:
        first, last = source.span()  # For a recording, this costs a pass over the file.
        seconds = int(((until or last) - first).total_seconds())
        shown = click.progressbar(length=seconds, label="Replaying", show_eta=False, file=sys.stderr)
        stack.enter_context(shown)
        return lambda at: shown.update(int((at - first).total_seconds()) - shown.pos)

    def reached(at: datetime) -> None:
        nonlocal count
        count += 1
        if count % _RECORDS_PER_UPDATE == 0 and sys.stderr.isatty():
            bar()(at)

    with ExitStack() as stack:
        yield reached
