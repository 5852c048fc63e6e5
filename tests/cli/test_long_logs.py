"""Of a long log, commands read only the stretches that they need."""

import json

import pytest

from fleetlog.eventlog.files import log_reader
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.records import Entry, Tick
from fleetlog.projections.lookup import records_at
from fleetlog.projections.state import State
from tests.support.cli import fleetlog
from tests.support.entries import entry
from tests.support.histories import RUN, claim, minute, pod
from tests.support.logs import pack, sql

HOURS = 48
CHANGES = {0: [*RUN, claim(), pod()], 30: [pod(uid="p2", ready=False)], 35: [pod(uid="p3", ready=False)]}


@pytest.fixture
def log(tmp_path, monkeypatch):
    """A checkpoint each hour. db-0 goes down in hour 30, and its next Pod does no better."""
    monkeypatch.setattr(log_reader, "_LONG_RECORDS", 1)
    state = State()
    with LogWriter(path := tmp_path / "log.db") as writer:
        for hour in range(HOURS):
            for record in (*CHANGES.get(hour, [Tick()]), None):
                found = Entry(state.position + 1, minute(60 * hour), record or state.checkpoint())
                state.apply(found)
                writer.append([found])
    return pack(path, 2**20)


def spoil(log, first_hour, last_hour):
    span = " AND ".join(f"'{minute(60 * hour):%Y-%m-%dT%H:%M}'" for hour in (first_hour, last_hour))
    sql(log, f"UPDATE packs SET lines = x'00' WHERE time BETWEEN {span}")


def outages(*arguments):
    return json.loads(fleetlog("timeline", *arguments, "-o", "json").stdout)["outages"]


def test_a_window_needs_nothing_from_long_before_or_after_it(log):
    window = "--since=+29h", "--until=+31h"
    whole = outages(log, "--until=+31h")
    spoil(log, 1, 27)
    spoil(log, 33, 46)
    assert outages(log, *window) == outages(log, "db", *window) == whole != []
    assert fleetlog("timeline", log).exit_code == 2


def test_a_named_members_outage_is_read_from_its_start(log):
    [outage] = outages(log, "db", "--since=+44h")
    assert outage["start"] == f"{minute(60 * 30):%Y-%m-%dT%H:%M:%SZ}"


def test_an_outage_that_is_older_than_what_remains_ends_the_search(log):
    sql(log, f"DELETE FROM packs WHERE time < '{minute(60 * 32):%Y-%m-%dT%H:%M}'")
    [outage] = outages(log, "db", "--since=-1h")
    assert outage["end"] is None


def test_records_that_lie_far_apart_are_read_without_those_between():
    read = []

    def entries(after):
        for position in range(after + 1, 10**6):
            read.append(position)
            yield entry(position, Tick())

    assert list(records_at(entries, [900_000, 7, 9])) == [7, 9, 900_000]
    assert read == [7, 8, 9, 900_000]


def test_a_clock_that_steps_back_later_hides_nothing(log):
    whole = outages(log, "--until=+31h")
    early, late = (f"{minute(60 * hour):%Y-%m-%dT%H}" for hour in (-5, 40))
    sql(log, f"UPDATE packs SET time = '{early}' WHERE time LIKE '{late}%'")
    assert outages(log, "--since=+29h", "--until=+31h") == whole != []


def test_a_narrowed_export_and_a_wrong_position_do_not_read_to_the_end(log, tmp_path):
    spoil(log, 33, 46)
    assert fleetlog("export", log, tmp_path / "out.gz", "--until=+31h", "-n", "shop").exit_code == 0
    assert "Its positions run from 1 to 100," in fleetlog("show", log, 999).stderr


def test_a_record_is_found_although_the_oldest_are_dropped_meanwhile(log):
    with open_source(log) as source:
        sql(log, "DELETE FROM packs WHERE first = 1")
        assert list(records_at(source.entries, [90])) == [90]
