"""Shadow, what-if and `show`, on the shipped recordings and on what an onlooker would have seen of them."""

import io
import re
import sys
from datetime import datetime, timedelta
from functools import cache

import pytest
from msgspec.structs import replace

from fleetlog.cli.replay import command as replay_progress
from fleetlog.eventlog.files.recording import write_recording
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.objects.names import FLEET_FINALIZER
from fleetlog.eventlog.records import Alive, Entry
from fleetlog.reconciler.replay.driver import replay
from fleetlog.reconciler.rules.rulebook import BY_ID
from tests.support.cli import as_json, fleetlog
from tests.support.logs import checkpoint
from tests.support.paths import ROOT
from tests.support.recordings import DIRECTORY, STRANDED, each_recording, lines_of, write

DELAY = "member-replacement-delay"
ONLY_A_LEADER_WRITES = ("leadership", "tick", "decided", "acted", "confirmed", "sampled")
# A shadow decides after every record, so it sees states that a busy controller skips. A deadline, which is
# a whole second, may then be the next one.
LAG = timedelta(seconds=1)


def decision(path, intent):
    return next(entry for entry in lines_of(path)[1] if entry["record"].get("intent") == intent)


@cache
def due():
    announced = next(filter(None, (entry["record"].get("replacement") for entry in lines_of(STRANDED)[1])))
    return datetime.fromisoformat(announced["dueAt"])


def kind_of(record):
    return record.get("kind") or record.get("object", {}).get("kind")


def watched(path, tmp_path, without=()):
    """What a recorder would have logged beside a controller that is slow to replace a disk."""
    header, entries = lines_of(path)
    kept = [
        entry
        for entry in entries
        if entry["record"]["type"] not in ONLY_A_LEADER_WRITES and kind_of(entry["record"]) not in without
    ]
    kept[0]["record"]["settings"] = {}
    for entry in kept:
        if path == STRANDED and (at := datetime.fromisoformat(entry["at"])) >= due():
            entry["at"] = (at + 2 * LAG).isoformat()
    return write(tmp_path / "watched.jsonl", header, kept)


def is_on_time(found, time):
    return time <= datetime.fromisoformat(found["at"]).replace(microsecond=0) <= time + LAG


def first(intent, result):
    return next(found for found in result["intents"] if found["intent"] == intent)


@each_recording
def test_unchanged_settings_make_no_difference(path, tmp_path):
    for file in (path, watched(path, tmp_path)):
        result = as_json("replay", file, "--set", f"{DELAY}=10m")
        assert (result["mode"], result["divergences"]) == ("what-if", [])


@pytest.mark.parametrize("origin", ["leader", "recorder", "export"])
@pytest.mark.parametrize(
    ("delay", "minutes_early", "intents"), [("15m", 0, ("replace", "wait")), ("5m", 5, ("wait", "replace"))]
)
def test_another_delay_gives_the_first_difference(origin, delay, minutes_early, intents, tmp_path):
    path = watched(STRANDED, tmp_path) if origin == "recorder" else STRANDED
    if origin == "export":
        with open_source(STRANDED) as source:
            entries = list(source.entries())
        cut = sum(entry.at < due() - timedelta(minutes=7) for entry in entries)
        path, head = tmp_path / "window", checkpoint(entries[cut - 1].position, entries[:cut])
        write_recording(path, [replace(head, at=entries[cut - 1].at), *entries[cut:]])
    (found,) = as_json("replay", path, "--set", f"{DELAY}={delay}", exit_code=1)["divergences"]
    assert (found["recorded"]["intent"], found["replayed"]["intent"]) == intents
    assert is_on_time(found, due() - timedelta(minutes=minutes_early))
    assert "stops here" in fleetlog("replay", path, "--set", f"{DELAY}={delay}").stdout


@pytest.mark.parametrize(("seconds", "exit_code"), [(-1, 0), (0, 1)])
def test_until_includes_a_wake_at_that_time(seconds, exit_code):
    (found,) = as_json("replay", STRANDED, "--set", f"{DELAY}=5m", exit_code=1)["divergences"]
    until = datetime.fromisoformat(found["at"]) + timedelta(seconds=seconds)
    as_json("replay", STRANDED, "--set", f"{DELAY}=5m", "--until", until.isoformat(), exit_code=exit_code)


@pytest.mark.parametrize(
    ("assignment", "advice"),
    [
        ("delay=5m", f"network-policy-enforced, {DELAY}, csi-driver"),
        ("dry-run=true", "is no setting"),
        (DELAY, "has no value"),
        (f"{DELAY}=5s", "Use 1m or more"),
        ("local-test=maybe", "not a valid boolean"),
    ],
)
def test_a_bad_setting_exits_2_with_advice(assignment, advice):
    result = fleetlog("replay", STRANDED, "--set", assignment)
    assert result.exit_code == 2
    assert advice in result.stderr


def test_repeated_drivers_add_up():
    as_json("replay", STRANDED, "--set=csi-driver=other", exit_code=1)
    as_json("replay", STRANDED, "--set=csi-driver=ebs.csi.aws.com", "--set=csi-driver=other")


@pytest.mark.parametrize(
    ("name", "intent"),
    [
        ("stranded-disk", "replace"),
        ("lost-volume", "replace"),
        ("silent-node", "force-delete"),
        ("deleted-claim", "release-claim"),
        ("scale-kept-disks", "scale"),
    ],
)
def test_a_shadow_wants_what_the_controller_did_and_when(name, intent, tmp_path):
    path = DIRECTORY / f"{name}.jsonl.gz"
    result, recorded = as_json("replay", watched(path, tmp_path)), decision(path, intent)
    found = first(intent, result)
    assert (result["mode"], result["actions"]) == ("shadow", [])
    assert found["facts"].items() >= recorded["record"]["facts"].items()
    assert abs(datetime.fromisoformat(found["at"]) - datetime.fromisoformat(recorded["at"])) <= LAG


def test_a_shadow_replaces_nobody_while_two_are_down(tmp_path):
    result = as_json("replay", watched(DIRECTORY / "two-down.jsonl.gz", tmp_path))
    assert {found["intent"] for found in result["intents"]} == {"protect", "reserve", "create"}


@pytest.mark.parametrize("kind", ["CelldStorageReservation", "Service", "ServiceAccount"])
def test_a_kind_that_is_lacking_is_named_and_hides_nothing(kind, tmp_path):
    path = watched(STRANDED, tmp_path, without=[kind])
    found = first("replace", as_json("replay", path))
    assert is_on_time(found, due())
    assert found["rule"] == "H1"
    warnings = fleetlog("replay", path).stderr
    assert f"no list of {kind}," in warnings
    assert "--network-policy-enforced are assumed" in warnings


@pytest.mark.parametrize("kind", ["StorageClass", "PersistentVolume"])
def test_a_replacement_that_cannot_be_judged_without_a_kind_is_held(kind, tmp_path):
    path = watched(STRANDED, tmp_path, without=[kind])
    with open_source(path) as source:
        decided = replay(source, until=due() + LAG).latest["fleets/ledger"]
    assert decided.replacement.held_by == "hold-futile-replacements"
    assert "replace" not in [step.intent for step in decided.withheld]
    assert f"no list of {kind}," in fleetlog("replay", path).stderr


def test_chores_that_nobody_does_hide_nothing(tmp_path):
    path = watched(STRANDED, tmp_path)
    text = path.read_text().replace(FLEET_FINALIZER, "example.com/other")
    lines = [line for line in text.splitlines() if '"object": {"kind": "CelldStorageReservation"' not in line]
    path.write_text("\n".join(lines) + "\n")
    with open_source(path) as source:
        decided = replay(source, until=due() + LAG).latest["fleets/ledger"]
    assert [step.intent for step in decided.withheld] == ["protect", "reserve", "replace"]


@pytest.mark.parametrize("until", [[], ["--until=-1s"]])
def test_a_shadow_does_not_decide_while_nobody_watched(until, tmp_path):
    header, entries = lines_of(STRANDED)
    before = [it for it in entries if datetime.fromisoformat(it["at"]) < due() - timedelta(minutes=1)]
    restart = entries[0] | {"position": entries[-1]["position"], "at": entries[-1]["at"]}
    kept = [it for it in (*before, restart) if it["record"]["type"] not in ONLY_A_LEADER_WRITES]
    result = as_json("replay", write(tmp_path / "gap", header, kept), *until)
    assert "replace" not in [found["intent"] for found in result["intents"]]


def test_what_if_decides_no_more_in_a_silence_of_years_than_in_one_of_a_day(tmp_path):
    with open_source(STRANDED) as source:
        earlier = [entry for entry in source.entries() if entry.at < due() - timedelta(minutes=7)]
    head, counts = checkpoint(earlier[-1].position, earlier), []
    for days in (1, 1000):
        began = replace(head, at=due() - timedelta(days=days))
        alive = Entry(head.position + 1, earlier[-1].at, Alive("Pod", ""))
        write_recording(path := tmp_path / str(days), [began, alive])
        result = as_json("replay", path, "--set", f"{DELAY}=10m")
        counts.append(result["decisions"])
    assert counts[0] == counts[1] > 1


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_shown_on_a_terminal_only(terminal, monkeypatch):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(replay_progress, "_RECORDS_PER_UPDATE", 1)
    with open_source(STRANDED) as source, replay_progress.progress(source, None) as reached:
        assert replay(source, reached=reached).identical
    assert ("100%" in stderr.getvalue()) is terminal


def test_show_explains_a_decision():
    text = fleetlog("show", STRANDED, decision(STRANDED, "replace")["position"]).stdout
    assert BY_ID["H1"].says in text
    assert re.search(r"replacement delay +600s", text)
    assert re.search(r"observed +Pod/ledger-2: Pending", text)


def test_every_rule_that_a_decision_can_name_has_words():
    sources = (ROOT / "reconciler").rglob("*.py")
    named = {rule for path in sources for rule in re.findall(r'"([HBCKS]\d+)"', path.read_text())}
    assert named == set(BY_ID)


def test_a_shadow_names_each_intent_once(tmp_path):
    result = as_json("replay", watched(STRANDED, tmp_path), "--until", (due() + LAG).isoformat())
    assert [it["intent"] for it in result["intents"]] == ["protect", "reserve", "create", "create", "replace"]


def test_what_if_warns_of_other_rules(tmp_path):
    header, entries = lines_of(STRANDED)
    entries[0]["record"]["rules_version"] = 0
    result = fleetlog("replay", write(tmp_path / "old", header, entries), "--set", f"{DELAY}=10m")
    assert "may be due to the rules" in result.stderr
