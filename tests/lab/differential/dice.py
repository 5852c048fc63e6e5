"""One seeded source of chance, and the small vocabulary that makes random objects meet each other."""

from collections.abc import Sequence
from random import Random

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
GPU = "example.com/gpu"

ZONES = ["a", "b", "c"]
NODE_LABELS = {ZONE: ZONES, "rack": ["r1", "r2"], "disk": ["ssd", "hdd"], "generation": ["1", "2", "10"]}
POD_LABELS = {"app": ["web", "db", "cache"], "revision": ["v1", "v2"], "tier": ["front", "back"]}
NAMESPACES = {"shop": {"team": "red"}, "bank": {"team": "blue"}, "misc": {}}
TAINTS = {"dedicated": ["batch", "gpu"], "spot": ["", "true"]}
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]


class Dice(Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def some(self, options: Sequence, most: int = 2) -> list:
        """At least one, and none twice."""
        return self.sample(options, self.randint(1, min(most, len(options))))

    def several(self, make, most: int = 2) -> list:
        """Mostly one."""
        return [make() for _ in range(1 if self.chance(0.6) else self.randint(1, most))]

    def maybe(self, probability: float, **fields: object) -> dict:
        """Each field on its own has this chance of being there."""
        return {key: value for key, value in fields.items() if self.chance(probability)}

    def labels(self, vocabulary: dict[str, list[str]], probability: float) -> dict[str, str]:
        return self.maybe(probability, **{key: self.choice(values) for key, values in vocabulary.items()})

    def requirement(self, vocabulary: dict[str, list[str]]) -> dict:
        key = self.choice(list(vocabulary))
        operator = self.choice(["In", "In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = {"values": self.some(vocabulary[key])} if operator in ("In", "NotIn") else {}
        return {"key": key, "operator": operator, **values}

    def selector(self, vocabulary: dict[str, list[str]]) -> dict:
        if self.chance(0.08):
            return {}
        if self.chance(0.6):
            key = self.choice(list(vocabulary))
            return {"matchLabels": {key: self.choice(vocabulary[key])}}
        return {"matchExpressions": self.several(lambda: self.requirement(vocabulary))}
