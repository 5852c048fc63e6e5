"""Every shipped recording is a regression test of the rules, and real input for the commands."""

import json
import os
import re
import subprocess
import sys
from itertools import cycle

import pytest

from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.reconciler.api import open_log
from tests.support.cli import as_json, fleetlog
from tests.support.logs import checkpoint
from tests.support.recordings import (
    DELETIONS,
    DIRECTORY,
    STRANDED,
    deletion_of,
    each_recording,
    lines_of,
    write,
)

# Date, time zone and hash seed. The zones are POSIX rules, which need no time zone database.
ELSEWHERE = [("1999-12-31", "UTC0", "0"), ("2031-06-15", "NPT-5:45", "1"), ("2099-01-01", "HST10", "4242")]
REPLAY_ON_A_DATE = """
import sys, freezegun, fleetlog.cli.replay.command, fleetlog.cli.main
with freezegun.freeze_time(sys.argv[1]):
    fleetlog.cli.main.main(["replay", sys.argv[2], "-o", "json"], standalone_mode=False)
assert "kubernetes" not in sys.modules
"""


@pytest.mark.parametrize(("name", "expected"), DELETIONS.items())
def test_each_incident_deletes_what_it_should(name, expected):
    actions = as_json("replay", DIRECTORY / f"{name}.jsonl.gz")["actions"]
    assert [action["target"] for action in actions if action["type"] == "delete"] == expected


@pytest.mark.parametrize(("name", "rule"), [("hold", "B9"), ("image-pull", "H2")])
def test_a_spared_member_is_spared_by_the_rule_that_its_recording_shows(name, rule):
    _, entries = lines_of(DIRECTORY / f"{name}.jsonl.gz")
    assert rule in {entry["record"].get("rule") for entry in entries}


@each_recording
def test_the_library_gives_a_command_that_works(path):
    sample = f"sample:{path.name.partition('.')[0]}"
    [command] = re.findall(rf"^fleetlog (.*{sample}\b.*)$", (DIRECTORY / "README.md").read_text(), re.M)
    assert fleetlog(*command.split()).exit_code == 0
    assert path.stat().st_size < 100_000


@pytest.mark.parametrize(("name", "elsewhere"), list(zip(DELETIONS, cycle(ELSEWHERE))), ids=list(DELETIONS))
def test_replays_identically_on_any_date_in_any_zone_with_any_hash_seed(name, elsewhere):
    path = DIRECTORY / f"{name}.jsonl.gz"
    here = as_json("replay", path)
    _, entries = lines_of(path)
    assert (here["identical"], here["divergences"], here["records"]) == (True, [], len(entries))
    assert here["decisions"] == sum(entry["record"]["type"] == "decided" for entry in entries) > 0
    assert here["other_rules_versions"] == []
    date, zone, seed = elsewhere
    run = subprocess.run(
        [sys.executable, "-c", REPLAY_ON_A_DATE, date, path],
        env={**os.environ, "TZ": zone, "PYTHONHASHSEED": seed},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert json.loads(run.stdout) == here


def test_an_altered_observation_is_reported_at_the_decision_that_it_changes(tmp_path):
    header, entries = lines_of(STRANDED)
    decision = deletion_of("PersistentVolumeClaim", entries)
    # Had the claim been seen to change after the Pod was marked, it would have been spared.
    claim = next(
        entry
        for entry in entries
        if entry["position"] in decision["record"]["evidence"]
        and entry["record"].get("object", {}).get("metadata", {}).get("name") == "data-ledger-2"
    )
    claim["record"]["object"]["metadata"]["resourceVersion"] += "0"
    altered = write(tmp_path / "altered", header, entries)
    marking = deletion_of("Pod", entries)  # The first decision that writes down the claim's version.

    result = as_json("replay", altered, exit_code=1)
    first = result["divergences"][0]
    assert not result["identical"]
    assert (first["position"], first["at"]) == (marking["position"], marking["at"])
    assert first["recorded"] == marking["record"] != first["replayed"]
    spared = next(found for found in result["divergences"] if found["position"] == decision["position"])
    assert spared["replayed"]["intent"] == "abandon"

    text = fleetlog("replay", altered)
    assert text.exit_code == 1
    for expected in (f"Position {marking['position']},", "Recorded", "Replayed", f" {claim['position']} "):
        assert expected in text.stdout


def test_a_recording_cut_between_two_lines_is_reported_by_every_reader(tmp_path):
    whole, cut = tmp_path / "whole.jsonl", tmp_path / "cut.jsonl"
    fleetlog("export", STRANDED, whole)
    cut.write_bytes(b"".join(whole.read_bytes().splitlines(keepends=True)[:-40]))
    for path in (whole, cut):
        for command in (
            ["replay", path],
            ["timeline", path],
            ["status", "-f", path],
            ["why", "-f", path],
            ["export", path, "-"],
            ["report", path, f"{path}.md"],
        ):
            assert ("was cut short" in fleetlog(*command).stderr) == (path == cut), command
        assert as_json("replay", path)["cut_short"] == (path == cut)
    assert "identical, up to where the file was cut short" in fleetlog("replay", cut).stdout
    with pytest.warns(UserWarning, match="was cut short"), open_log(cut) as log:
        log.replay()


def test_a_recording_torn_in_a_decision_replays_with_a_warning(tmp_path):
    header, entries = lines_of(STRANDED)
    torn = write(tmp_path / "torn", header, entries[: entries.index(deletion_of("Pod", entries)) + 1])
    torn.write_bytes(torn.read_bytes()[:-20])
    result = fleetlog("replay", torn)
    assert result.exit_code == 0
    assert "ends in the middle of line" in result.stderr


@each_recording
def test_a_log_of_the_same_records_replays_and_exports_the_same(path, tmp_path):
    with open_source(path) as source, LogWriter(tmp_path / "log") as log:
        log.append(list(source.entries()))
        assert as_json("replay", tmp_path / "log") == as_json("replay", path)
        assert fleetlog("export", tmp_path / "log", tmp_path / "out.gz", "--note", source.note).exit_code == 0
        with open_source(tmp_path / "out.gz") as copy:
            assert (copy.note, list(copy.entries())) == (source.note, list(source.entries()))


def test_a_deleted_disk_is_traced_to_its_evidence_even_from_a_checkpoint(tmp_path):
    _, entries = lines_of(STRANDED)
    position = deletion_of("PersistentVolumeClaim", entries)["position"]
    whole = as_json("show", STRANDED, position)
    assert whole["missing_evidence"] == []
    assert {outcome["record"]["outcome"] for outcome in whole["outcomes"]} == {"done"}

    with open_source(STRANDED) as source, LogWriter(tmp_path / "pruned") as log:
        records = list(source.entries())
        earlier = [entry for entry in records if entry.position < position]
        log.append([checkpoint(position - 1, earlier), *records[len(earlier) :]])
    for path in (STRANDED, tmp_path / "pruned"):
        evidence = fleetlog("show", path, position).stdout.partition("Evidence")[2]
        for expected in ("Pod/ledger-0", "Pod/ledger-2", "PersistentVolumeClaim/data-ledger-2: Bound"):
            assert expected in evidence
