"""Label selectors and node selectors: what they match, and how they read."""

import re
from collections.abc import Mapping

from fleetlog.eventlog.objects import Node
from fleetlog.eventlog.objects.selectors import LabelSelector, NodeSelector, Requirement

HOSTNAME = "kubernetes.io/hostname"
NODE_NAME = "metadata.name"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

Requirements = tuple[Requirement, ...]
"""All must hold."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def holds(requirement: Requirement, labels: Mapping[str, str]) -> bool:
    value, values = labels.get(requirement.key), requirement.values
    match requirement.operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value and len(values) == 1 and all(map(_INTEGER.fullmatch, (value, *values))):
            difference = int(value) - int(values[0])
            return difference > 0 if requirement.operator == "Gt" else difference < 0
    return False


def all_hold(requirements: Requirements, labels: Mapping[str, str]) -> bool:
    return all(holds(requirement, labels) for requirement in requirements)


def equalities(labels: Mapping[str, str]) -> Requirements:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def requirements_of(selector: LabelSelector | None) -> Requirements | None:
    """An absent selector matches nothing, and gives None. An empty one matches everything."""
    return None if selector is None else equalities(selector.match_labels) + selector.match_expressions


def terms_of(selector: NodeSelector) -> list[Requirements]:
    """The alternatives, with fields and labels together. An empty term matches no node."""
    terms = (term.match_expressions + term.match_fields for term in selector.node_selector_terms)
    return [term for term in terms if term]


def unmet(requirements: Requirements, node: Node) -> Requirements:
    name, labels = node.metadata.name, node.metadata.labels
    return tuple(r for r in requirements if not holds(r, {NODE_NAME: name} if r.key == NODE_NAME else labels))


def labels_to_meet(requirements: Requirements) -> dict[str, str | None]:
    """Labels to set, or with None to remove, so that requirements that do not hold would."""
    return {r.key: _value_to_meet(r) for r in requirements}


def _value_to_meet(requirement: Requirement) -> str | None:
    first = next(iter(requirement.values), "")
    if requirement.operator in ("Gt", "Lt") and _INTEGER.fullmatch(first):
        return str(int(first) + (1 if requirement.operator == "Gt" else -1))
    return first if requirement.operator in ("In", "Exists") else None


def spelled(requirements: Requirements) -> str:
    """As `kubectl -l` takes it."""
    return ",".join(map(_spelled, requirements)) or "any labels"


def _spelled(requirement: Requirement) -> str:
    key, values = requirement.key, ",".join(requirement.values)
    single = len(requirement.values) == 1
    forms = {
        "In": f"{key}={values}" if single else f"{key} in ({values})",
        "NotIn": f"{key}!={values}" if single else f"{key} notin ({values})",
        "Exists": key,
        "DoesNotExist": f"!{key}",
        "Gt": f"{key}>{values}",
        "Lt": f"{key}<{values}",
    }
    return forms.get(requirement.operator, f"{key} {requirement.operator} ({values})")
