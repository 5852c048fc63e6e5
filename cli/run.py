"""`fleetlog run`: the controller."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import click
from msgspec.structs import replace

from fleetlog.cli.options.cluster import Command, cluster_options, connect, namespace_name
from fleetlog.cli.options.durations import duration_at_least
from fleetlog.cli.options.service import endpoint_options, endpoints, on_first_signal, retention_options
from fleetlog.cli.output import print_line, print_section
from fleetlog.cli.text import one_line
from fleetlog.cli.wording.decisions import count_subjects, of_step, rolls_pods
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.capture.sightings import Sighting
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.retention import Retention
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.records import Decided
from fleetlog.reconciler.engine.controller import Controller
from fleetlog.reconciler.engine.subjects import required_kinds, watched_kinds
from fleetlog.reconciler.engine.tick import Engine
from fleetlog.reconciler.live.clock import SYSTEM_CLOCK
from fleetlog.reconciler.live.election import join_election, lease_names
from fleetlog.reconciler.live.feeds import serves_fleets
from fleetlog.reconciler.live.lookout import Check, Lookout
from fleetlog.reconciler.live.loop import Loop
from fleetlog.reconciler.live.member_checks import DownCheck, RiskCheck
from fleetlog.reconciler.live.monitor import Address, Monitor
from fleetlog.reconciler.live.narration import Narrator
from fleetlog.reconciler.replay.incidents import Incidents
from fleetlog.reconciler.replay.shadow import read_by_rules
from fleetlog.reconciler.rules.settings import Settings
from fleetlog.reconciler.subjects.celld.load.probes import HttpProbes
from fleetlog.reconciler.subjects.celld.reasons import standing

logger = logging.getLogger(__name__)

_DEFAULTS = Settings()
_MAX_TIME_SCALE = 1000
_SECTIONS = ("Refused fleets", "Pod rolls", "Held templates", "Repairs", "Other actions", "Under way")


class _Text(logging.Formatter):
    """Messages quote the cluster, which must be able neither to forge a line nor to drive the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC)
        return f"{at:%Y-%m-%dT%H:%M:%SZ} {record.levelname:<7} {one_line(record.getMessage())}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": at.replace("+00:00", "Z"), "level": record.levelname, "msg": record.getMessage()}
        return json.dumps(line | getattr(record, "fields", {}))


FORMATS = {"text": _Text, "json": _Json}


def _log_to_stderr(format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(FORMATS[format]())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("fleetlog").setLevel(logging.INFO)


def _go_flag(name: str, help: str, default: bool = False) -> Callable[[Command], Command]:
    """A switch that also takes Go's spelling, `--flag=false`."""
    return click.option(
        name, type=bool, is_flag=False, flag_value=True, default=default, metavar="[=BOOL]", help=help
    )


def _namespaces(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return sorted(set(map(namespace_name, values)))


def _time_scale(ctx: click.Context, param: click.Parameter, value: float) -> float:
    if not 1 <= value <= _MAX_TIME_SCALE:  # Unlike click's FloatRange, this refuses NaN.
        raise click.BadParameter(f"{value:g} is out of range. Use 1 to {_MAX_TIME_SCALE}.")
    return value


@click.command(context_settings={"show_default": True})
@click.option("--log", metavar="FILE", default="fleetlog.db", help="The log, created or continued.")
@retention_options
@cluster_options
@click.option(
    "--operator-namespace",
    metavar="NAME",
    default=_DEFAULTS.operator_namespace,
    type=namespace_name,
    help="Holds the Lease. Fleets admit traffic from the controller's Pods there.",
)
@click.option(
    "--watch-namespace",
    "namespaces",
    metavar="NAME",
    multiple=True,
    callback=_namespaces,
    help="Read and manage only this namespace, as one shard. Repeat it for several.",
)
@_go_flag(
    "--network-policy-enforced", "Declare that the cluster enforces NetworkPolicy. Needed to provision."
)
@click.option(
    "--member-replacement-delay",
    metavar="DURATION",
    default="10m",
    type=duration_at_least("1m"),
    help="How long one member is down before its disk is replaced. At least 1m.",
)
@click.option(
    "--csi-driver",
    "csi_drivers",
    metavar="NAME",
    multiple=True,
    default=_DEFAULTS.csi_drivers,
    help="A driver that may provision members' disks. Repeat it for several; they replace the default.",
)
@_go_flag(
    "--hold-futile-replacements",
    "Keep a down member's disk unless a fresh one is known to give it a node.",
    default=_DEFAULTS.hold_futile_replacements,
)
@click.option(
    "--keep-replaced-disks",
    metavar="DURATION",
    default="7d",
    type=duration_at_least("0"),
    help="How long a replaced disk is kept, so that you can go back to it. 0 keeps none.",
)
@_go_flag("--heal-statefulsets", "Also heal StatefulSets that have the annotation fleetlog/heal=auto.")
@_go_flag("--local-test", "Allow the hostpath driver, and point members at a test object store.")
@_go_flag("--local-rwop", "With --local-test, keep ReadWriteOncePod claims.")
@click.option(
    "--unsafe-time-scale",
    metavar="N",
    default=1.0,
    callback=_time_scale,
    help="Divide the safety timers by N. For demos and tests only.",
)
@_go_flag("--dry-run", "Log decisions, but write nothing to the cluster and take no Lease.")
@click.option("--once", is_flag=True, help="With --dry-run, list what a takeover would change, and exit.")
@endpoint_options(default_health=":8082")
@click.option("--log-format", type=click.Choice(FORMATS), default="text", help="Of standard error.")
@click.option(
    "--operator-service-account",
    metavar="NAME",
    default=_DEFAULTS.operator_service_account,
    help="The controller's own. A fleet in a mesh admits it to the peer port.",
)
@click.option("--launcher-image", metavar="IMAGE", expose_value=False, help="Accepted and ignored.")
@click.version_option(package_name="fleetlog", message="fleetlog %(version)s")
def run(
    log: str,
    retention_size: int,
    retention_age: timedelta,
    cluster: ClusterChoice,
    namespaces: list[str],
    member_replacement_delay: timedelta,
    keep_replaced_disks: timedelta,
    once: bool,
    health: Address | None,
    metrics: Address | None,
    log_format: str,
    **flags: Any,  # Each is named after its field of Settings.
) -> None:
    """Run the controller: log what the cluster does, and create, heal and delete its fleets.

    SIGTERM or Ctrl-C finishes the decisions that are under way, releases the Lease and exits 0.
    """
    settings = Settings(
        member_replacement_delay_seconds=member_replacement_delay.total_seconds(),
        keep_replaced_disks_seconds=keep_replaced_disks.total_seconds(),
        **flags,
    )
    if once and not settings.dry_run:
        raise click.UsageError("--once only lists what would change. Add --dry-run.")
    _log_to_stderr(log_format)
    _warn_about(settings)

    api = connect(cluster)
    if not serves_fleets(api, namespaces[0] if namespaces else "", optional=settings.heal_statefulsets):
        logger.info("CelldFleets cannot be read, so only StatefulSets are healed until the next start.")
        settings = replace(settings, fleets=False)
    election = None
    if not settings.dry_run:
        election = join_election(
            api, settings.operator_namespace, namespaces, SYSTEM_CLOCK, lease_names(settings)
        )

    monitor = Monitor(SYSTEM_CLOCK, required_kinds(settings))
    retention = Retention(retention_size, retention_age)
    with (
        endpoints(monitor, health, metrics),
        LogWriter(log, retention) as writer,
        Incidents(writer.path, retention.incident_bytes, settings).saving(),
    ):
        controller = Controller(writer, settings, SYSTEM_CLOCK.now())
        monitor.attach(controller, writer.size_bytes)
        loop = Loop(
            controller,
            api,
            HttpProbes(api),
            election,
            SYSTEM_CLOCK,
            monitor,
            namespaces,
            watched_kinds(settings),
        )
        narrator = Narrator(controller.engine.state)

        def watch(sightings: Sequence[Sighting], decisions: Sequence[tuple[int, Decided]]) -> None:
            narrator.watch(sightings, decisions)
            if once and _has_seen_all(controller):
                loop.stop()

        on_first_signal(loop.stop)
        logger.info("Started as %s, logging to %s.", election.identity if election else "a dry run", log)
        checks: list[Check] = [RiskCheck(), DownCheck()] if metrics else [RiskCheck(only_healed=True)]
        lookout = Lookout(checks, controller.engine.state, monitor, SYSTEM_CLOCK, elected=True)
        with lookout.running(settings.unsafe_time_scale):
            loop.run(watch)
    logger.info("Stopped.")
    if once:
        _print_takeover(controller.engine)


def _warn_about(settings: Settings) -> None:
    if settings.unsafe_time_scale != 1:
        logger.warning(
            "UNSAFE: --unsafe-time-scale %g. A member that is down for %g s LOSES ITS DISK. "
            "Never use this where data matters.",
            settings.unsafe_time_scale,
            settings.replacement_delay.total_seconds(),
        )
    if settings.local_rwop and not settings.local_test:
        logger.warning("--local-rwop has no effect without --local-test.")


def _has_seen_all(controller: Controller) -> bool:
    """Whether every feed has been listed or has failed, and so every fleet has been decided."""
    if controller.unwritable:
        raise FleetlogError(controller.unwritable, "Make room, or choose another --log.")
    feeds = controller.engine.state.feeds
    watched = (feeds[kind.name] for kind in watched_kinds(controller.engine.settings))
    return all(feed.listed or feed.broken_by for feed in watched)


def _print_takeover(engine: Engine) -> None:
    feeds = engine.state.feeds
    if unseen := [kind for kind in read_by_rules(engine.settings) if not feeds[kind].listed]:
        causes = ", ".join(f"{kind} ({feeds[kind].broken_by or 'stopped first'})" for kind in unseen)
        raise FleetlogError(
            f"Cannot say what a takeover would change without a list of {causes}.",
            "Run it again, with the right to list and watch these kinds in all namespaces.",
        )
    decisions = [account.decided for _, account in sorted(engine.state.ledger.accounts.items())]
    found = [
        (decided.subject.lstrip("/"), *row) for decided in decisions if decided for row in findings(decided)
    ]
    previews = engine.state.cluster.refs("CelldPreview")
    affected = {fleet for fleet, section, *_ in found if section not in ("Under way", "Held templates")}
    verdict = f"change or refuse {len(affected)}" if affected else "change nothing"
    print_line(f"Of {count_subjects(engine.state.ledger.accounts)}, a takeover would {verdict}.", bold=True)
    for title in _SECTIONS:
        print_section(title, [(fleet, *row) for fleet, section, *row in found if section == title])
    print_section("Previews, which would not expire", [(f"{it.namespace}/{it.name}",) for it in previews])
    if feeds["CelldPreview"].broken_by not in ("", "not-served"):
        logger.warning("CelldPreviews cannot be listed, so look for them yourself. They would not expire.")


def findings(decided: Decided) -> Iterator[tuple[str, str, str]]:
    for step in decided.withheld:
        repair = "Repairs" if step.intent in ("repair", "create") else "Other actions"
        yield "Pod rolls" if rolls_pods(step) else repair, step.intent, of_step(step)
    if held := decided.facts.get("template held"):
        yield "Held templates", "differs in", held
    if decided.intent == "fail":
        yield "Refused fleets", "Error", decided.facts["error"]
    elif not standing(decided.reason).objects_match:
        yield "Refused fleets", decided.reason, decided.message
    elif standing(decided.reason).blocked or (decided.intent == "wait" and decided.message):
        yield "Under way", decided.reason or decided.intent, decided.message
