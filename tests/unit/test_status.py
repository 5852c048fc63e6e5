"""`fleetlog status` on recorded incidents, its TIME, and its manual."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fleetlog.cli.options.times import parse_time
from fleetlog.cli.status.reasons import CAPACITY_STEPS, FLEET_STEPS, OWN_STEPS
from fleetlog.eventlog.errors import FleetlogError
from tests.unit.test_cli import fleetlog

ROOT = Path(__file__).parents[2]
STEPS = FLEET_STEPS | CAPACITY_STEPS | OWN_STEPS
FIRST, LAST = datetime(2026, 3, 1, 22, tzinfo=UTC), datetime(2026, 3, 2, 23, tzinfo=UTC)


def status(recording, *arguments):
    return fleetlog("status", "-f", ROOT / f"recordings/{recording}.jsonl.gz", *arguments)


def test_an_announcement_comes_first_and_fits_80_columns():
    text = status("stranded-disk", "--at=-5m", "--context=my prod").stdout
    assert text.index("Replacement announced: ledger-2") < text.index("Reason:")
    assert "kubectl '--context=my prod' -n fleets delete pvc/data-ledger-2" in text
    assert max(map(len, text.splitlines())) <= 80


def test_the_rule_that_spares_a_member_is_named():
    [fleet] = json.loads(status("two-down", "fleets/ledger", "-ojson").stdout)["workloads"]
    assert (fleet["reason"], fleet["replacement"]) == ("MemberUnschedulable", None)
    assert [ruling["rule"] for ruling in fleet["rules"]] == ["H3"]


def test_a_wrong_name_gets_a_suggestion():
    result = status("two-down", "leger")
    assert (result.exit_code, "choose from: ledger" in result.stderr) == (2, True)


def test_the_lease_needs_a_namespace():
    result = status("two-down", "--operator-namespace=")
    assert (result.exit_code, "is no namespace" in result.stderr) == (2, True)


def test_a_plain_statefulset_with_no_uids():
    owner = {"kind": "StatefulSet", "name": "db", "controller": True}
    up = {"conditions": [{"type": "Ready", "status": "True"}]}
    items = [
        {"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {"replicas": 2}},
        {"kind": "Pod", "metadata": {"name": "db-0", "ownerReferences": [owner]}, "status": up},
    ]
    [found] = json.loads(fleetlog("status", "-f-", "-ojson", input=json.dumps(items)).stdout)["workloads"]
    assert found["reason"] == "MembersDown"
    assert [member["health"] for member in found["members"]] == ["ready", "missing"]


@pytest.mark.parametrize("text", ["3:00", "04:00+01:00", "-20h", "+5h", "2026-03-02T03:00:00Z"])
def test_each_spelling_of_a_time(text):
    assert parse_time(text, FIRST, LAST) == datetime(2026, 3, 2, 3, tzinfo=UTC)


@pytest.mark.parametrize("text", ["22:30", "-26h", "25:00", "noon", "2026-03-02T03:00:00"])
def test_a_bad_time_names_the_range(text):
    with pytest.raises(FleetlogError, match="covers 2026-03-01T22:00:00Z to 2026-03-02T23:00:00Z"):
        parse_time(text, FIRST, LAST)


def test_every_reason_has_an_entry_and_a_next_step():
    manual = (ROOT / "docs/troubleshooting.md").read_text()
    assert dict(re.findall(r"### (\w+)\n\n.+\n\nNext step: (.+)", manual)) == STEPS
    rules = "".join(path.read_text() for path in (ROOT / "reconciler/rules").rglob("*.py"))
    given = set(re.findall(r'(?:blocked\(\s*|reason=)"(\w+)"', rules))
    assert "MemberUnschedulable" in given
    assert given <= set(STEPS)
