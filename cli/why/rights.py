"""How to widen a view that lacks some kinds (D14)."""

from collections.abc import Collection

from fleetlog.eventlog.objects.kinds import KINDS

_ROLE = "fleetlog-why"


def cluster_role(kinds: Collection[str]) -> str:
    """YAML for the right to list these kinds everywhere."""
    by_group: dict[str, list[str]] = {}
    for kind in (KINDS[name] for name in kinds):
        by_group.setdefault(kind.api_version.rpartition("/")[0], []).append(kind.plural)
    lines = [
        "apiVersion: rbac.authorization.k8s.io/v1",
        "kind: ClusterRole",
        "metadata:",
        f"  name: {_ROLE}",
        "rules:",
    ]
    for group, plurals in sorted(by_group.items()):
        lines += [
            f'- apiGroups: ["{group}"]',
            f"  resources: [{', '.join(sorted(plurals))}]",
            "  verbs: [list]",
        ]
    lines.append(f"# Then: kubectl create clusterrolebinding {_ROLE} --clusterrole={_ROLE} --user=YOU")
    return "\n".join(lines)


def dump_command(kinds: Collection[str]) -> str:
    return f"kubectl get {','.join(KINDS[kind].plural for kind in kinds)} -A -o json > more.json"
