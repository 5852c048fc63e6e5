"""The arguments that the offline commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from fleetlog.cli.text import tell
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.log_reader import is_database
from fleetlog.eventlog.files.sources import (
    CLUSTER_PREFIX,
    SAMPLE_PREFIX,
    Source,
    names_a_cluster,
    open_source,
)
from fleetlog.reconciler.subjects.celld.masking.older_runs import mask_older_runs

# Whether it can be read is for `open_source` to say, with a next step.
_FILE = click.Path(readable=False, allow_dash=True)
_FILE_ENDINGS = (".db", ".gz", ".json", ".jsonl", ".yaml", ".yml", ".tar", ".tgz", ".bz2", ".xz", ".zip")

files_option = click.option(
    "-f",
    "--file",
    "files",
    type=_FILE,
    multiple=True,
    metavar="FILE",
    help="Read a log, a recording, kubectl JSON or YAML or a support bundle instead of the cluster. Repeat "
    "it for several dumps; - is standard input, sample:NAME is a shipped recording, and "
    "cluster:[NAMESPACE[/RELEASE]] is the history that the chart keeps.",
)


class FileCommand(click.Command):
    """A command whose first argument is FILE, which may also be given as `-f FILE`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.epilog = (
            "FILE is a log, a recording, kubectl JSON or YAML or a support bundle; - is standard input, "
            "and sample:NAME is a shipped recording."
        )
        if any(param.name == "context" for param in self.params):
            self.epilog += " cluster:[NAMESPACE[/RELEASE]] is the history that the chart keeps."
        self.params[:0] = [
            click.Argument(["file"], type=_FILE),
            click.Option(
                ["-f", "--file", "flag"], type=_FILE, expose_value=False, help="FILE, as an option."
            ),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given, _, _ = self.make_parser(ctx).parse_args(list(args))
        if isinstance(file := given.get("flag"), str):
            args = [f"./{file}" if file.startswith("-") and file != "-" else file, *args]  # Not an option.
        return super().parse_args(ctx, args)


def refuse_file_as_name(name: str) -> None:
    """For a command that takes its FILE only as an option, and would otherwise ask the cluster."""
    is_file = name.endswith(_FILE_ENDINGS) and Path(name).is_file()
    if is_file or name.startswith((SAMPLE_PREFIX, CLUSTER_PREFIX)):
        raise FleetlogError(f"{name} is a file, where the name of an object belongs.", f"Write -f {name}.")


def protect_from_writing(name: str, file: str) -> None:
    """Not even --force replaces the input, or a log."""
    if names_a_cluster(name):
        raise FleetlogError(
            f"{name} means the history in a cluster, which cannot be written.",
            f"The order of the arguments is FILE, then OUT. For a file of that name, write ./{name}.",
        )
    out = Path(name)
    if out.is_file() and ((Path(file).exists() and out.samefile(file)) or is_database(out)):
        raise FleetlogError(
            f"{out} is the input or a SQLite database, which is never replaced.",
            "Choose another name. The order of the arguments is FILE, then OUT.",
        )


def can_be_read_again(file: str) -> bool:
    return file != "-" and not Path(file).is_fifo()


@contextmanager
def reading(*files: str, to_share: bool = False) -> Iterator[Source]:
    """Open FILE, and pass on its warnings once it has been read. A dump is masked only to be shared."""
    with open_source(*files) as source:
        if to_share or source.dump is None:
            mask_older_runs(source)
        try:
            yield source
        finally:
            for warning in source.warnings:
                tell(f"Warning: {warning}")
