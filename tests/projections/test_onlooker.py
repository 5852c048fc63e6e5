"""What the timeline's fold leaves out changes nothing that is told."""

import pytest

from fleetlog.eventlog.objects import Event
from fleetlog.projections.state import State
from fleetlog.projections.timeline.onlooker import Onlooker
from tests.support.cli import fleetlog
from tests.support.logs import read
from tests.support.recordings import STRANDED, each_recording


def told(path, page):
    fleetlog("report", path, page)
    return page.read_text(), fleetlog("timeline", path, "-o", "json").stdout


@each_recording
@pytest.mark.parametrize("from_a_checkpoint", [False, True])
def test_the_whole_fold_tells_the_same(path, from_a_checkpoint, tmp_path, monkeypatch):
    if from_a_checkpoint:
        entries = read(path)
        fleetlog(
            "export",
            path,
            path := tmp_path / "end.jsonl",
            "--since",
            entries[len(entries) // 2].at.isoformat(),
        )
    ours = told(path, tmp_path / "ours.html")
    monkeypatch.setattr(Onlooker, "apply", State.apply)
    monkeypatch.setattr(Onlooker, "_wake", State._wake)
    restoring = Onlooker._worth_restoring

    def everything(self, objects):
        list(restoring(self, objects))  # It shows the stored Events to the timeline.
        return objects

    monkeypatch.setattr(Onlooker, "_worth_restoring", everything)
    assert told(path, tmp_path / "whole.html") == ours


def test_it_holds_no_event_unless_a_pod_is_to_be_diagnosed():
    whole, onlooker = State(), Onlooker()
    for entry in read(STRANDED):
        whole.apply(entry)
        onlooker.apply(entry)
    assert whole.cluster.all(Event)
    assert not onlooker.cluster.all(Event)
