"""`python -m tests.sim.triggers`: the share of outages whose trigger is the injected fault."""

import sys
from collections import Counter

import click

from tests.sim.triggers.trial import MODES, trial
from tests.sim.triggers.verdicts import RESULTS, score


@click.command()
@click.option("--seeds", default=500, show_default=True, help="How many seeds to run, in each mode.")
@click.option("--first", default=0, show_default=True, help="The first of them.")
@click.option("--unknown", is_flag=True, help="List the outages whose trigger is unknown or falls short too.")
def main(seeds, first, unknown):
    failed = False
    for mode in MODES:
        verdicts = []
        for seed in range(first, first + seeds):
            for verdict in trial(mode, seed):
                verdicts.append(verdict)
                if verdict.result == "wrong" or (unknown and verdict.result != "right"):
                    click.echo(f"{mode} seed {seed}, {verdict.result}: {verdict.told}"[:200])
        counts = score(verdicts)
        shares = (f"{it} {counts[it]:,} ({counts[it] / len(verdicts):.1%})" for it in RESULTS)
        click.echo(f"{mode}: {len(verdicts):,} outages; {', '.join(shares)}")
        kinds = Counter(verdict.kind for verdict in verdicts if verdict.result == "right")
        click.echo(f"  right by kind: {', '.join(f'{kind} {count}' for kind, count in kinds.most_common())}")
        failed |= counts["right"] < 0.95 * len(verdicts) or counts["wrong"] > 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
