"""Quantities, durations and times: the right value, or the one error that callers expect."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from fleetlog.cli.options.durations import parse_duration
from fleetlog.cli.options.times import parse_time
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects.quantity import parse_quantity
from fleetlog.projections.times import parse_rfc3339, rfc3339

SCALES = {"m": Fraction(1, 1000), "": 1, "k": 1000, "G": 10**9, "Ki": 1024, "Gi": 1024**3, "e3": 1000}
INSTANTS = st.datetimes(datetime(1971, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
OFFSETS = st.integers(-23 * 60, 23 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))
TIME_LIKE = st.from_regex(r"\d{1,4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?", fullmatch=True)


@given(st.integers(0, 10**6), st.integers(0, 999), st.sampled_from(sorted(SCALES)))
def test_a_quantity_is_exact(whole, thousandths, suffix):
    expected = (whole + Fraction(thousandths, 1000)) * SCALES[suffix]
    assert parse_quantity(f"{whole}.{thousandths:03}{suffix}") == expected


@given(st.text("0123456789.+-eEinumkKMGTP _٣") | st.text())
def test_any_other_text_is_a_quantity_in_range_or_refused(text):
    with suppress(ValueError):
        assert abs(parse_quantity(text)) < 2**63


@given(st.integers(0, 10_000), st.integers(0, 99), st.integers(0, 99))
def test_a_duration_is_the_sum_of_its_terms(hours, minutes, seconds):
    expected = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    assert parse_duration(f"{hours}h{minutes}m{seconds}s") == expected


@given(st.text("0123456789.-hmsnuµd ") | st.text())
def test_any_other_text_is_a_duration_or_refused(text):
    with suppress(ValueError):
        assert parse_duration(text) >= timedelta()


@given(INSTANTS, OFFSETS)
def test_a_time_is_the_same_instant_in_any_zone(instant, zone):
    assert parse_rfc3339(instant.astimezone(zone).isoformat()) == instant
    assert parse_rfc3339(rfc3339(instant)) == instant.replace(microsecond=0)


@given(TIME_LIKE | st.text())
def test_any_hold_that_can_be_read_leaves_room_for_the_longest_delay(text):
    if until := parse_rfc3339(text):
        assert until + parse_duration("2562047h") > until


@given(INSTANTS, st.integers(0, 86_000), st.floats(0, 1))
def test_three_spellings_name_one_instant_of_a_file(start, seconds, share):
    first = start.replace(microsecond=0)
    last, inside = (first + timedelta(seconds=int(part * seconds)) for part in (1, share))
    spellings = (rfc3339(inside), f"{inside:%H:%M:%S}", f"-{(last - inside).seconds}s")
    assert {parse_time(text, first, last) for text in spellings} == {inside}


@given(TIME_LIKE | st.text("0123456789:+-.Zhms") | st.text(), INSTANTS, st.integers(0, 10**6))
def test_any_time_is_within_the_file_or_the_error_names_its_range(text, first, seconds):
    last = first + timedelta(seconds=seconds)
    try:
        assert first <= parse_time(text, first, last) <= last
    except FleetlogError as error:
        assert rfc3339(first) in error.cause
