import os
import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from fleetlog.cli.report import page as report_content
from fleetlog.cli.timeline.words import between
from fleetlog.eventlog.objects import Ref
from fleetlog.eventlog.records import Decided
from fleetlog.eventlog.records.actions import Patch
from tests.support.cli import as_json, fleetlog, report
from tests.support.entries import contents
from tests.support.histories import hostile_recording, pod, recorded
from tests.support.paths import DUMP
from tests.support.recordings import DIRECTORY, RECORDINGS, STRANDED, lines_of, write
from tests.support.released import RELEASED


@pytest.mark.parametrize("file", [*RECORDINGS, DUMP], ids=lambda path: path.name)
def test_every_link_leads_to_one_place_in_the_page(file, tmp_path):
    page = report(file, tmp_path / "out.html")
    ids = re.findall(r' id="([^"]*)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r' (?:href|src)="([^"]*)"', page)) <= {f"#{name}" for name in (*ids, "closed")}


def test_markdown_says_who_was_down_why_and_what_was_done(tmp_path):
    summary, events = report(STRANDED, tmp_path / "out.md", "ledger-2").split("## Events")
    assert re.search(r"\*\*fleets/ledger-2\*\*: down 10m", summary)
    assert re.search(r"Why: .*eu-west-1", summary)
    assert re.search(r"At \S+ ledger-1 moved from \S+ in \S+ to \S+ in", summary)
    assert "the controller deleted claim data-ledger-2 (rule: one member is down)" in summary
    assert "ledger-2 was Ready, on another disk" in summary
    assert "| MemberReplaced |" in events
    assert "SuccessfulCreate" not in events


def test_a_member_that_came_back_on_a_new_disk_is_not_said_to_have_kept_its_own(tmp_path):
    assert "Nothing was replaced" not in summary_of(STRANDED, tmp_path / "out.md")


def test_a_heal_and_its_undoing_each_say_which_disk_the_member_is_on(tmp_path):
    summary = summary_of(DIRECTORY / "heal-and-undo.jsonl.gz", tmp_path / "out.md")
    assert re.findall(r"was Ready, on (.*) disk", summary) == ["another", "its old"]


def summary_of(file, out):
    return report(file, out).partition("## Events" if out.suffix == ".md" else 'id="timeline"')[0]


def test_a_followers_log_tells_the_deletion_from_the_leaders_event(tmp_path):
    header, entries = lines_of(STRANDED)
    watched = [it for it in entries if it["record"]["type"] not in ("decided", "acted")]
    summary = summary_of(write(tmp_path / "follower.jsonl", header, watched), tmp_path / "out.md")
    assert "the controller deleted Pod ledger-2 and its claim" in summary


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("two-down", "more than one member is down"),
        ("hold", "hold-until on claim data-ledger-2 holds it"),
        ("image-pull", "it waits on its image"),
    ],
)
def test_the_summary_links_to_why_nothing_was_replaced(name, reason, tmp_path):
    summary = summary_of(DIRECTORY / f"{name}.jsonl.gz", tmp_path / "out.html")
    assert re.search(rf'<a href="#decision-\d+">Nothing was replaced: [^<]*{reason}', summary)


def test_a_rollout_is_told_as_one(tmp_path):
    outage, rollout = summary_of(DIRECTORY / "rollout-held.jsonl.gz", tmp_path / "out.md").split("### ")[1:]
    assert "ledger-1 moved" in outage
    assert rollout.startswith("Rollout of fleets/ledger")
    for part in ("changed the image of fleet ledger", "ledger-1 and ledger-0 restarted", "wait for ledger-2"):
        assert part in rollout


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("autoscale", ["3 to 4", "4 to 3"]), ("scale-kept-disks", ["3 to 5", "5 to 3", "3 to 6"])],
)
def test_scaling_is_told_once_for_each_wish_however_many_steps_it_takes(name, sizes, tmp_path):
    summary = summary_of(DIRECTORY / f"{name}.jsonl.gz", tmp_path / "out.md")
    assert re.findall(r"### Scaling of .*\n\n.* from (\d to \d) members.\n\n.*finished at", summary) == sizes


@pytest.mark.parametrize(("name", "lapsed"), [("silent-node", True), ("stranded-disk", False)])
def test_an_announcement_is_marked_if_the_member_came_back_on_its_disk(name, lapsed, tmp_path):
    rows = report(RELEASED / "1" / f"{name}.jsonl.gz", tmp_path / "out.md").splitlines()
    assert {"(lapsed)" in row for row in rows if "| MemberReplacementScheduled |" in row} == {lapsed}


def test_the_evidence_begins_with_the_members_pod(tmp_path):
    [outage] = (it for it in as_json("timeline", STRANDED)["outages"] if it["steps"])
    panel = report(STRANDED, tmp_path / "out.html").partition(
        f'id="decision-{outage["steps"][0]["position"]}"'
    )[2]
    assert re.search(r'class="evidence"><dt>[^<]*</dt><dd>([^:]*)', panel)[1] == "Pod/ledger-2"


@pytest.mark.parametrize("directory", [DIRECTORY, RELEASED / "1"], ids=["today", "first release"])
def test_a_span_has_no_diagnosis_but_its_own(directory, tmp_path):
    panels = report(directory / "autoscale.jsonl.gz", tmp_path / "out.html").split("<article")
    pending = [it for it in panels if re.search(r"<h2>ledger-\d: pending</h2>", it)]
    assert pending
    assert not any("is on node" in panel for panel in pending)


def test_a_length_agrees_with_the_times_beside_it():
    start = datetime(2026, 3, 1, 19, 6, 8, 900_000, UTC)
    assert between(start, start + timedelta(seconds=599.2)) == "10m"


def test_markup_stays_text_in_markdown(tmp_path):
    text = report(hostile_recording(tmp_path), tmp_path / "out.md")
    assert "onerror" in text
    unescaped = re.sub(r"\\.", "", text)
    assert not any(markup in unescaped for markup in ("<", "[", "`", "://", "\n# c", "\x1b"))
    assert {line.count("|") for line in unescaped.splitlines() if line.startswith("|")} == {7}


def test_the_body_of_a_patch_is_left_out(tmp_path):
    patch = Patch(Ref("StatefulSet", "shop", "db"), "s", "1", {"env": "marker"})
    page = report(
        recorded(tmp_path, [pod(), Decided("shop/db", "repair", actions=(patch,))]), tmp_path / "a.html"
    )
    assert "patch StatefulSet/db" in page
    assert "marker" not in page


def test_replaces_a_file_only_when_forced_and_never_its_input(tmp_path):
    out, source = tmp_path / "out.html", shutil.copy(STRANDED, tmp_path / "in.md")
    out.write_text("mine")
    before = contents(tmp_path)
    assert "--force" in fleetlog("report", source, out).stderr
    assert "never replaced" in fleetlog("report", source, source, "--force").stderr
    assert ".html or .md" in fleetlog("report", source, tmp_path / "out.pdf").stderr
    assert "directory exists" in fleetlog("report", source, tmp_path / "no" / "out.md").stderr
    assert contents(tmp_path) == before
    assert "ledger-2" in report(source, out, "--force")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.md").write_text("mine")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in fleetlog("report", STRANDED, tmp_path / "out.md", "--force").stderr
    assert contents(tmp_path) == {"out.md": b"mine"}


def test_a_report_that_is_too_long_is_refused_with_a_way_to_narrow_it(tmp_path, monkeypatch):
    monkeypatch.setattr(report_content, "MOST_ROWS", 30)
    assert "--since" in fleetlog("report", STRANDED, tmp_path / "out.html").stderr
    assert "ledger-0" in report(STRANDED, tmp_path / "out.html", "ledger-0")
