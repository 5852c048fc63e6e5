"""The `fleetlog` command: finds the subcommand, and turns every expected failure into words and a status."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from fleetlog.cli.text import tell
from fleetlog.eventlog.errors import FleetlogError

# Each is the click command NAME in cli/NAME.py or cli/NAME/command.py. The summaries are here so that
# --help imports none of them.
COMMANDS = {
    "run": "Run the controller.",
    "crds": "Print the CRDs, for `kubectl apply -f -`.",
    "status": "Show a fleet's or StatefulSet's members, reason and next step.",
    "why": "Say why a Pod is not running, and what would fix it.",
    "check": "Say which Pods would be stuck after a restart, a drain or a loss.",
    "explain": "Read a pasted scheduler message, with no cluster.",
    "heal": "Give a stranded member a fresh disk, and keep the old one.",
    "disks": "List kept disks, go back to one, or let one go.",
    "replay": "Recompute every decision and compare it with the recorded one.",
    "timeline": "Show each member's health, schedule and disk over time.",
    "show": "Show one record; for a decision, its evidence too.",
    "report": "Write a self-contained incident page, or Markdown.",
    "record": "Record any cluster, read-only.",
    "import": "Turn kubectl JSON or YAML into a log.",
    "export": "Copy a log, or a part of it, to a recording that stands alone.",
}

_FAILED = 2
_USE_LESS_MEMORY = (
    "Give it more memory, or less to read: one namespace with -n, a dump of fewer kinds, or a part of a log "
    "from `fleetlog export --since`."
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name
        module = import_module(f"fleetlog.cli.{name}")
        if hasattr(module, "__path__"):
            module = import_module(f"{module.__name__}.command")
        command: click.Command = getattr(module, name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failures_explained():  # --help and --version print from here.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failures_explained():
            return super().invoke(ctx)


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        if sys.stdout is None:
            raise FleetlogError("Standard output is closed.", "To discard it, send it to /dev/null.")
        try:
            yield
        finally:
            sys.stdout.flush()
    except FleetlogError as error:
        tell(f"Error: {error.cause}\n{error.next_step}")
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)  # They hold what was read, and printing needs room too.
        tell(f"Error: Ran out of memory.\n{_USE_LESS_MEMORY}")
    except RecursionError:  # A decoder accepts deeper values than our own code can walk.
        tell("Error: A value in the input nests too deeply.\nIf it was not edited, report this as a bug.")
    except KeyboardInterrupt:
        tell("Interrupted before the command finished.\nRun it again for a complete result.")
    except BrokenPipeError:  # The reader has what it wanted, as with `| head`.
        _drop_output()
    except OSError as error:
        _drop_output()
        subject = f"Cannot use {error.filename}" if error.filename else "Cannot write the output"
        tell(f"Error: {subject}: {error.strerror or error}.\nCheck its permissions and that there is room.")
    else:
        return
    sys.exit(_FAILED)


def _drop_output() -> None:
    """Python flushes standard output again as it exits, and would report the same failure its own way."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group("fleetlog", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fleetlog", message="fleetlog %(version)s")
def main() -> None:
    """Says why a stateful Pod is stuck, and cures it in a way that you can undo."""


def plugin() -> None:
    """`kubectl-fleetlog`, which kubectl runs for `kubectl fleetlog`."""
    main(prog_name="kubectl fleetlog")
