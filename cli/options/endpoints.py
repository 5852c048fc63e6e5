"""The health and metrics flags, which `run` and `record` share."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import click
from click.core import ParameterSource

from fleetlog.cli.options.cluster import Command
from fleetlog.reconciler.live.endpoints import Address, CannotListen, health_routes, metrics_routes, serving
from fleetlog.reconciler.live.monitor import Monitor

logger = logging.getLogger(__name__)

OFF = "0"


def endpoint_options(default_health: str) -> Callable[[Command], Command]:
    def option(flag: str, name: str, default: str, what: str) -> Callable[[Command], Command]:
        help = f"Serve {what} at [HOST]:PORT. 0 is off."
        return click.option(flag, name, metavar="ADDRESS", default=default, callback=_address, help=help)

    health = option("--health-probe-bind-address", "health", default_health, "/healthz and /readyz")
    metrics = option("--metrics-bind-address", "metrics", OFF, "/metrics")
    return lambda command: health(metrics(command))


@contextmanager
def endpoints(monitor: Monitor, health: Address | None, metrics: Address | None) -> Iterator[None]:
    with ExitStack() as servers:
        if metrics:
            shared = health_routes(monitor) if health == metrics else {}
            servers.enter_context(serving(metrics, {**shared, **metrics_routes(monitor)}))
        if health and health != metrics:
            try:
                servers.enter_context(serving(health, health_routes(monitor)))
            except CannotListen as error:
                # Nobody asked for the default, and it must not keep a second process off this machine.
                if click.get_current_context().get_parameter_source("health") != ParameterSource.DEFAULT:
                    raise
                logger.warning("%s Going on without them.", error.cause)
        yield


def _address(ctx: click.Context, param: click.Parameter, value: str) -> Address | None:
    if value in (OFF, ""):
        return None
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([-.A-Za-z0-9]*)):([0-9]{1,5})", value)
    if not found or not 0 < int(found[3]) < 2**16:
        raise click.BadParameter(f"{value!r} is no address. Use :8080, 127.0.0.1:8080, [::1]:8080 or 0.")
    return found[1] or found[2], int(found[3])
