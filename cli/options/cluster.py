"""kubectl's options for choosing a cluster, for every command that reaches one."""

import re
import shlex
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click

from fleetlog.cli.options.durations import duration_at_least
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.errors import FleetlogError

if TYPE_CHECKING:
    from fleetlog.eventlog.capture.client import Client

Command = TypeVar("Command", bound=Callable[..., None])

# The first words of a command that reaches a cluster. The verbs are listed, because "kubectl output" is none.
_COMMAND = re.compile(
    r"\bkubectl(?= (?:-n|annotate|apply|auth|create|delete|describe|edit|exec|get|label|logs|patch|rollout"
    r"|scale|taint|top|uncordon|version)\b)"
    r"|\bfleetlog (?:why|status|check|heal|record|disks(?: restore| release)?|\w+(?= cluster:))\b"
)


def cluster_options(command: Callable[..., None], as_flag: str = "--as") -> Callable[..., None]:
    """Passes them on as one argument, `cluster`."""

    @click.option(
        "--kubeconfig",
        metavar="FILE",
        help="The kubeconfig. By default KUBECONFIG, then ~/.kube/config, then the Pod's service account.",
    )
    @click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")
    @click.option("--cluster", metavar="NAME", help="The kubeconfig's cluster, in place of the context's.")
    @click.option("--user", metavar="NAME", help="The kubeconfig's user, in place of the context's.")
    @click.option(as_flag, "as_user", metavar="USER", help="The user to impersonate.")
    @click.option(
        "--as-group", "as_groups", metavar="GROUP", multiple=True, help=f"With {as_flag}. Repeatable."
    )
    @click.option("--as-uid", metavar="UID", help=f"With {as_flag}.")
    @click.option(
        "--request-timeout",
        "timeout_seconds",
        metavar="DURATION",
        type=_timeout_seconds,
        help="Give up on a request after this long, such as 5s. Watches are not cut.",
    )
    @wraps(command)
    def gathered(**given: Any) -> None:
        choice = ClusterChoice(**{field: given.pop(field) for field in ClusterChoice.__struct_fields__})
        try:
            command(cluster=choice, **given)
        except FleetlogError as error:
            error.next_step = with_cluster_flags(error.next_step, choice)
            raise

    return gathered


def _timeout_seconds(text: str) -> float:
    """As for kubectl, a bare number is seconds."""
    return duration_at_least("0")(f"{text}s" if text.isdecimal() else text).total_seconds()


def kubectl_flags(choice: ClusterChoice, as_flag: str = "as") -> list[str]:
    """The flags that take another command to the same cluster, as the same user."""
    given = [
        ("kubeconfig", choice.kubeconfig),
        ("context", choice.context),
        ("cluster", choice.cluster),
        ("user", choice.user),
        (as_flag, choice.as_user),
        *(("as-group", group) for group in choice.as_groups),
        ("as-uid", choice.as_uid),
    ]
    return [f"--{flag}={value}" for flag, value in given if value]


def with_cluster_flags(text: str, choice: ClusterChoice) -> str:
    """The text, with each command that it quotes made to reach the same cluster."""

    def flagged(found: re.Match[str]) -> str:
        flags = shlex.join(kubectl_flags(choice, "as-user" if found[0].endswith("restore") else "as"))
        rest_of_line = text[found.end() :].partition("\n")[0]
        return found[0] if flags in rest_of_line else f"{found[0]} {flags}"

    return _COMMAND.sub(flagged, text)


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


def connect(choice: ClusterChoice) -> "Client":
    # Imported here because `kubernetes` is slow to load, and breaks the frozen clock of a replay.
    from fleetlog.eventlog.capture.client import Client

    return Client(choice)
