"""`python -m tests.sim.sweep`: every single fault and then the pairs, on all cores."""

import os
import sys
from collections import Counter
from functools import partial
from multiprocessing import Pool

import click

from tests.sim.failures import explain
from tests.sim.simulation import run
from tests.sim.sweep.batches import alone, at_drawn_timings, at_every_timing
from tests.sim.sweep.blows import PAIRED, by_fault, every
from tests.sim.sweep.cases import INCIDENTS, singles, singles_by_step
from tests.support.collector import collect_seldom


@click.command()
@click.argument("incidents", nargs=-1, type=click.Choice(list(INCIDENTS)))
@click.option("--seed", default=0, help="Draws the timing of each pair. Another seed tries other timings.")
@click.option("--every-timing", is_flag=True, help="Draw nothing: play every pair at every timing, for days.")
@click.option("--jobs", default=os.cpu_count(), type=click.IntRange(1), help="Processes; one for each core.")
def main(incidents, seed, every_timing, jobs):
    """Sweep the named incidents, or all of them."""
    failures = []
    with Pool(jobs, collect_seldom) as pool:
        for incident in incidents or INCIDENTS:
            failures += _sweep(f"{incident} singles", pool, alone, singles(incident, every()))
        for incident in incidents or INCIDENTS:
            blows = every() if every_timing else PAIRED[incident]
            title = f"{incident} pairs at every timing"
            failures += _sweep(title, pool, partial(at_every_timing, blows), singles(incident, blows))
        for incident in () if every_timing else incidents or INCIDENTS:
            firsts = singles_by_step(incident, by_fault())
            failures += _sweep(f"{incident} all pairs", pool, partial(at_drawn_timings, seed), firsts)
    broken = {result.violation.promise: case for case in failures if (result := run(case.plan)).violation}
    for number, case in enumerate(broken.values(), 1):
        click.echo(explain(case.plan, name=f"sweep-{number}"))
    sys.exit(bool(failures))


def _sweep(title, pool, work, cases):
    totals, failures = Counter(), []
    with click.progressbar(pool.imap(work, cases), len(cases), title, file=sys.stderr) as batches:
        for counts, failed in batches:
            totals.update(counts)
            for case, failure in failed:
                click.echo(f"{case.name}: {failure}")
                failures.append(case)
    click.echo(
        f"{title}: {totals['cases']:,} cases, {totals['missed']:,} with a fault that found nothing to hit, "
        f"{len(failures)} failed, {totals['cpu']:,.0f} CPU s"
    )
    return failures


if __name__ == "__main__":
    main()
