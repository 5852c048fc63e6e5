"""kubectl's options for choosing a cluster, for every command that reaches one."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from fleetlog.eventlog.capture.client import Client

Command = TypeVar("Command", bound=Callable[..., None])


def cluster_options(command: Command) -> Command:
    kubeconfig = click.option(
        "--kubeconfig",
        metavar="FILE",
        help="The kubeconfig. By default KUBECONFIG, then ~/.kube/config, then the Pod's service account.",
    )
    context = click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")
    return kubeconfig(context(command))


def namespace_options(command: Command) -> Command:
    namespace = click.option(
        "-n",
        "--namespace",
        metavar="NAME",
        callback=optional_namespace,
        help="The namespace. By default the context's own, or all of a file's.",
    )
    everywhere = click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace.")
    return namespace(everywhere(command))


def namespace_name(name: str) -> str:
    """It becomes part of a URL."""
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise click.BadParameter(f"{name[:64]!r} is no namespace. Use up to 63 of a-z, 0-9 and inner dashes.")
    return name


def optional_namespace(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    """As for kubectl, an empty name is none."""
    return namespace_name(name) if name else None


def default_namespace(kubeconfig: str | None, context: str | None) -> str:
    from fleetlog.eventlog.capture.kubeconfig import context_namespace  # As in `connect`.

    return context_namespace(kubeconfig, context)


def connect(kubeconfig: str | None, context: str | None) -> "Client":
    # Imported here because `kubernetes` is slow to load, and breaks the frozen clock of a replay.
    from fleetlog.eventlog.capture.client import Client

    return Client(kubeconfig, context)
