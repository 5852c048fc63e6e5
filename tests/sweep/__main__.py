"""`python -m tests.sweep`: every single fault and then the pairs, on all cores."""

import gc
import os
import sys
import time
from collections import Counter
from functools import partial
from multiprocessing import Pool

import click

from tests.sim.failures import explain
from tests.sim.simulation import run
from tests.sweep.blows import EVERY, PAIRED
from tests.sweep.cases import INCIDENTS, singles, with_one_more


@click.command()
@click.argument("incidents", nargs=-1, type=click.Choice(list(INCIDENTS)))
@click.option("--all-pairs", is_flag=True, help="Pair every fault with every other. It takes many hours.")
@click.option("--jobs", default=os.cpu_count(), type=click.IntRange(1), help="Processes; one for each core.")
def main(incidents, all_pairs, jobs):
    """Sweep the named incidents, or all of them."""
    failures = []
    gc.freeze()  # Or each full collection walks every module, in every worker.
    with Pool(jobs) as pool:
        for incident in incidents or INCIDENTS:
            failures += _sweep(f"{incident} singles", pool, _alone, singles(incident, EVERY))
        for incident in incidents or INCIDENTS:
            blows = EVERY if all_pairs else PAIRED[incident]
            failures += _sweep(f"{incident} pairs", pool, partial(_paired, blows), singles(incident, blows))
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


def _alone(case):
    return _run_all([case])


def _paired(blows, first):
    return _run_all(with_one_more(first, blows))


def _run_all(cases):
    began, counts, failed = time.process_time(), Counter(cases=len(cases)), []
    for case in cases:
        outcome = case.play()
        counts["missed"] += outcome.faults_that_struck < len(case.faults)
        if outcome.violation:
            failed.append((case, str(outcome.violation)))
    counts["cpu"] = time.process_time() - began
    return counts, failed


if __name__ == "__main__":
    main()
