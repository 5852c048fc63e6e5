"""`python -m tests.sim`: run many seeds on all cores, or tell the story of one."""

import os
import sys
from collections import Counter
from multiprocessing import Pool
from pathlib import Path

import click
import msgspec

from tests.sim import coverage
from tests.sim.failures import explain
from tests.sim.generate import plan_for
from tests.sim.plan import Plan
from tests.sim.simulation import run
from tests.sim.tally import tally
from tests.support.collector import collect_seldom

_PROGRESS_EVERY = 100
_MOST_EXPLAINED = 5
_DAY_SECONDS = 86400


@click.command()
@click.option("--seeds", default=10_000, show_default=True, help="How many seeds to run.")
@click.option("--first", default=0, show_default=True, help="The first of them.")
@click.option("--jobs", default=os.cpu_count(), type=click.IntRange(1), help="Processes; one for each core.")
@click.option("--seed", type=int, help="Run only this seed, and print what happens.")
@click.option(
    "--plan", "plan_file", type=click.Path(exists=True, path_type=Path), help="Likewise, a saved plan."
)
def main(seeds, first, jobs, seed, plan_file):
    if plan_file:
        sys.exit(_tell(msgspec.json.decode(plan_file.read_bytes(), type=Plan), f"{plan_file.stem}-again"))
    sys.exit(_sweep(range(first, first + seeds), jobs) if seed is None else _tell(plan_for(seed)))


def _tell(plan, name=None):
    result = run(plan)
    click.echo(result)
    click.echo(explain(plan, name=name) if result.violation else "Every oracle is satisfied.")
    return bool(result.violation)


def _sweep(seeds, jobs):
    totals, failures = Counter(), {}
    with Pool(jobs, collect_seldom) as pool:
        try:
            for seed, broken, counts in pool.imap(tally, seeds, chunksize=10):
                totals.update(counts)
                if broken:
                    failures.setdefault(broken, []).append(seed)
                    click.echo(f"Seed {seed} fails: {broken}", err=True)
                if totals["seeds"] % _PROGRESS_EVERY == 0:
                    click.echo(f"{_figures(totals)}; {len(seeds) - totals['seeds']:,} to go", err=True)
        except KeyboardInterrupt:
            click.echo("Interrupted. This is what ran:", err=True)
    for first, *_ in list(failures.values())[:_MOST_EXPLAINED]:
        click.echo(explain(plan_for(first)))
    for name in coverage.everything():
        click.echo(f"{name:28}{totals[name]:>10,}")
    unreached = [name for name in coverage.everything() if not totals[name]]
    click.echo(f"{_figures(totals)}; {sum(map(len, failures.values()))} failed")
    if unreached:
        click.echo(f"Never reached: {', '.join(unreached)}. Run more seeds, or aim generate.py at them.")
    return bool(failures or unreached or totals["seeds"] < len(seeds))


def _figures(totals):
    return (
        f"{totals['seeds']:,} seeds, {totals['simulated'] / _DAY_SECONDS:,.1f} simulated days, "
        f"{totals['decisions']:,} decisions, {totals['cpu']:,.0f} CPU s, "
        f"{totals['simulated'] / (totals['cpu'] or 1):,.0f} times real time per core"
    )


if __name__ == "__main__":
    main()
