"""kubectl commands that can be pasted, and that reach the cluster which `status` was asked about."""

import shlex

from fleetlog.cli.moment import Where

_WIDTH = 74  # With its indent and its backslash, a line fits in 80 columns.


class Kubectl:
    def __init__(self, where: Where) -> None:
        given = {"kubeconfig": where.kubeconfig, "context": where.context}
        self._flags = [f"--{flag}={value}" for flag, value in given.items() if value]

    def __call__(self, namespace: str, *words: str) -> str:
        return shlex.join(["kubectl", *self._flags, "-n", namespace, *words])


def continued(command: str) -> list[str]:
    """The command on lines that the shell joins again."""
    first, *words = map(shlex.quote, shlex.split(command))
    lines = [first]
    for word in words:
        if len(lines[-1]) + len(word) < _WIDTH:
            lines[-1] += f" {word}"
        else:
            lines[-1] += " \\"
            lines.append(f"  {word}")
    return lines
