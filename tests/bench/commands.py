"""The cost of a whole process, from its start to its exit."""

import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

from tests.bench.figures import Figure

FLEETLOG = str(Path(sys.executable).with_name("fleetlog"))

JSON_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
FOLD = """
import sys
from fleetlog.eventlog.files.sources import open_source
from fleetlog.projections.state import State
state = State()
with open_source(sys.argv[1]) as source:
    for entry in source.entries():
        state.apply(entry)
"""

# A child's peak memory starts at its parent's size, so a small process stands in between.
_METER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[3:]).returncode
assert status <= int(sys.argv[2]) and status >= 0, status
used = resource.getrusage(resource.RUSAGE_CHILDREN)
open(sys.argv[1], "w").write(f"{used.ru_utime + used.ru_stime} {used.ru_maxrss / 1024}")
"""


def python(code: str, *arguments: object) -> list[object]:
    return [sys.executable, "-c", code, *arguments]


def in_turns(
    commands: dict[str, list[object]], repeats: int, worst_status: int = 0
) -> tuple[list[Figure], list[Figure]]:
    """Each command's CPU time, and each one's peak memory."""
    rounds = [[_cost(command, worst_status) for command in commands.values()] for _ in range(repeats)]
    costs = dict(zip(commands, zip(*rounds, strict=True), strict=True))
    return (
        [Figure(name, [cpu for cpu, _ in runs], "CPU s") for name, runs in costs.items()],
        [Figure(f"{name}, peak", [peak for _, peak in runs], "MiB") for name, runs in costs.items()],
    )


def _cost(command: list[object], worst_status: int) -> tuple[float, float]:
    with NamedTemporaryFile("r") as result:
        metered = python(_METER, result.name, worst_status, *command)
        subprocess.run(list(map(str, metered)), check=True, stdout=subprocess.DEVNULL)
        cpu, peak = map(float, result.read().split())
    return cpu, peak
