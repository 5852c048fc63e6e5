"""The API server's own account of what ServiceAccounts asked of it."""

import json
from pathlib import Path
from typing import NamedTuple

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class Right(NamedTuple):
    group: str
    resource: str
    verb: str


def apiserver_flags(directory: Path) -> list[str]:
    (directory / "audit.json").write_text(json.dumps(POLICY))
    return [f"--audit-policy-file={directory}/audit.json", f"--audit-log-path={directory}/audit.log"]


class Audit:
    """The requests from now on."""

    def __init__(self, directory: Path) -> None:
        self._log = directory / "audit.log"
        self._start = self._log.stat().st_size

    def allowed(self) -> set[Right]:
        return self._rights("allow")

    def forbidden(self) -> set[Right]:
        return self._rights("forbid")

    def _rights(self, decision: str) -> set[Right]:
        *whole_lines, _ = self._log.read_bytes()[self._start :].split(b"\n")
        return {
            _right(event)
            for event in map(json.loads, whole_lines)
            if event.get("annotations", {}).get("authorization.k8s.io/decision") == decision
            and "objectRef" in event
        }


def _right(event: dict) -> Right:
    target = event["objectRef"]
    resource = "/".join(filter(None, [target["resource"], target.get("subresource")]))
    return Right(target.get("apiGroup", ""), resource, event["verb"])
