"""`--help` and `explain` in a new process, beside importing click."""

from tests.bench.commands import FLEETLOG, in_turns, python
from tests.bench.figures import ratio

_MESSAGE = "0/5 nodes are available: 2 Insufficient cpu, 3 node(s) had volume node affinity conflict."


def measure(effort):
    commands = {
        "import click": python("import click"),
        "--help": [FLEETLOG, "--help"],
        "explain": [FLEETLOG, "explain", _MESSAGE],
    }
    (peer, *ours), _ = in_turns(commands, 3 * effort.repeats)
    return [peer, *ours, *(ratio(figure, peer, 3) for figure in ours)]
