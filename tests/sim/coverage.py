"""How often each rule and each fault was reached."""

import re
from collections import Counter
from pathlib import Path

from tests.sim.faults.catalogue import FAULTS

_HEALING_EVENTS = ("MemberReplaced", "MemberDiskLost", "MemberForceDeleted")


def everything():
    table = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")
    rules = re.findall(r"^\| ([HCB]\d+) \|", table, re.MULTILINE)
    return [*(f"rule {rule}" for rule in rules), *(f"fault {name}" for name in FAULTS)]


class Coverage:
    def __init__(self, sim):
        self._sim = sim
        self.counts = Counter()

    def decided(self, decided):
        self.counts["decisions"] += 1
        if decided.rule:
            self.counts[f"rule {decided.rule}"] += 1
