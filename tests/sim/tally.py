"""What a worker process is given to do. Only a forked one could find this in `__main__`."""

import time
from collections import Counter

from tests.sim.generate import plan_for
from tests.sim.simulation import run


def tally(seed):
    """The seed, the promise that it broke if any, and its counts."""
    began = time.process_time()
    result = run(plan_for(seed))
    totals = Counter(result.reached, seeds=1, simulated=result.seconds, cpu=time.process_time() - began)
    return seed, result.violation and result.violation.promise, totals
