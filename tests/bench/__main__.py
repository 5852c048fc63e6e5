"""`python -m tests.bench [ROW...]`: measure each row, and say whether it meets its reach."""

import importlib
import os
import pkgutil

import click

from tests.bench import rows
from tests.bench.figures import Effort

ROWS = [module.name for module in pkgutil.iter_modules(rows.__path__)]


@click.command(context_settings={"show_default": True})
@click.argument("names", metavar="[ROW]...", nargs=-1, type=click.Choice(ROWS))
@click.option("--repeats", type=click.IntRange(1), default=3)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies each size.")
def main(names: tuple[str, ...], repeats: int, scale: float) -> None:
    """Measure the named rows, or all. A figure is the median of the repeats, with their range."""
    for name in names or ROWS:
        row = importlib.import_module(f"{rows.__name__}.{name}")
        click.secho(f"{name}: {row.__doc__.splitlines()[0]}", bold=True)
        for figure in row.measure(Effort(repeats, scale)):
            click.echo(f"  {figure}")
        click.echo(f"  load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


main()
