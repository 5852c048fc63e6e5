"""Every reason and message that a fleet reports. A watch sees the brief ones that polling would miss."""

from itertools import groupby
from pathlib import Path

from tests.lab.lab import Lab
from tests.lab.process import Process

READY = '.status.conditions[?(@.type=="Ready")]'
LINE = f'{{{READY}.reason}} {{{READY}.message}}{{"\\n"}}'


class Statuses:
    def __init__(self, lab: Lab, output: Path) -> None:
        command = lab.kubectl_command("get", "celldfleets", "--watch", f"--output=jsonpath={LINE}")
        self._watch = Process(command, output)

    def close(self) -> None:
        self._watch.kill()

    def all(self) -> list[tuple[str, str]]:
        """(reason, message) pairs in order, without consecutive repeats."""
        *whole_lines, _ = self._watch.output.read_text().split("\n")
        rows = (line.partition(" ") for line in whole_lines)
        return [pair for pair, _ in groupby((reason, message) for reason, _, message in rows if message)]

    def messages(self, reason: str) -> list[str]:
        return [message for found, message in self.all() if found == reason]

    def last_reason(self) -> str | None:
        return next((reason for reason, _ in reversed(self.all())), None)
