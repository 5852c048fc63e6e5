"""kubectl's options for choosing a cluster, for every command that reaches one."""

from collections.abc import Callable
from typing import TypeVar

import click

from fleetlog.eventlog.capture.api import Api

Command = TypeVar("Command", bound=Callable[..., None])


def cluster_options(command: Command) -> Command:
    kubeconfig = click.option(
        "--kubeconfig",
        metavar="FILE",
        help="The kubeconfig. By default KUBECONFIG, then ~/.kube/config, then the Pod's service account.",
    )
    context = click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")
    return kubeconfig(context(command))


def connect(kubeconfig: str | None, context: str | None) -> Api:
    # Imported here because `kubernetes` is slow to load, and breaks the frozen clock of a replay.
    from fleetlog.eventlog.capture.client import Client

    return Client(kubeconfig, context)
