"""Whole columns of text read as numbers and as times."""

import csv
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextlike.data.events import NO_TIME, SECOND
from nextlike.errors import NextlikeError
from nextlike.parsing.numbers import is_numeric, parse_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.times import (
    detect_time_format,
    is_calendar,
    is_time_of_day,
    looks_like_time,
    parse_instant,
    parse_times,
)
from nextlike.parsing.values import blank_missing

CASES = Path(__file__).parents[1] / "cases"
quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def cells(values):
    return pa.array(values, pa.large_string())


def table(values, name="x"):
    return Table("data.csv", {name: cells(values)}, True, lambda row: f"line {row + 2}")


def case_times(file):
    with (CASES / file).open() as lines:
        return [row["timestamp"] for row in csv.DictReader(lines)]


def times(values, format=None, name="x"):
    source = table(values, name)
    return parse_times(source, name, detect_time_format(source, name, format)).tolist()


def micros(moment):
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def test_words_for_missing_become_null():
    values = ["NA", "n/a", "NULL", "NaN", "None", "?", "-", "#N/A", r"\N", None, "0", "Nancy"]
    assert blank_missing(cells(values)).to_pylist() == [None] * 10 + ["0", "Nancy"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "2.5", "-3e2", "+4", ".5", "NA", None], [1, 2.5, -300, 4, 0.5, np.nan, np.nan]),
        (["3,5", "4", "1,250", "1,5E+03"], [3.5, 4, 1.25, 1500]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1.234.567", "2.000"], [1234567, 2000]),
        (["1,234", "567"], [1234, 567]),
        (["1.200", "45"], [1200, 45]),
        (["1.125", "2", "45"], [1.125, 2, 45]),
        (["1 234,5", "1\u202f000", "2\xa0000"], [1234.5, 1000, 2000]),
        (["1'234.50", "12,34,567"], [1234.5, 1234567]),
        (["$1,234", "-$5", "($6)", "$-7"], [1234, -5, -6, -7]),
        (["3,50 €", "EUR 4", "R$ 2,25"], [3.5, 4, 2.25]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        (["−3", "(4.5)", "6-"], [-3, -4.5, -6]),
        ([None, "?"], [np.nan, np.nan]),
        ([], []),
    ],
)
def test_number_spellings(values, expected):
    np.testing.assert_array_equal(parse_numbers(table(values), "x"), expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "1", "five", "six"], "line 4, column 'x': 'five' is not a number"),
        (["1.5", "2.5", "3,5"], "line 4.*'3,5'"),
        (["1", "inf"], "line 3.*'inf'"),
        (["1", "2 3"], "line 3.*'2 3'"),
        (["2", "1,234"], "line 3.*'1,234' is ambiguous"),
    ],
)
def test_bad_numbers_are_named(values, message):
    with pytest.raises(NextlikeError, match=message):
        parse_numbers(table(values), "x")


def test_is_numeric():
    assert all(is_numeric(cells(values)) for values in (["1", "NA"], ["3,5"], ["1,234"], ["$4"]))
    assert not any(is_numeric(cells(values)) for values in (["1", "a"], [None], [], ["2024-01-01"], ["1.2.3"]))


@quick
@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_money_reads_back_in_any_locale(cents, marks):
    written = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert parse_numbers(table(written), "x").tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15 14:05:00",
        "2024-03-15T14:05Z",
        "2024-03-15T16:05:00.000000000+02:00",
        "2024-03-15 08:35:00 -0530",
        "2024-03-15 14:05:00 UTC",
        "2024-03-15 09:05:00 EST",
        "2024/3/15 14:05",
        "2024年3月15日 14:05",
        "15/03/2024 14:05",
        "15.3.24, 14.05",
        "3/15/2024 2:05:00\u202fPM",
        "15-Mar-24 14:05",
        "15MAR2024:14:05:00",
        "15. März 2024 14:05",
        "March 15th, 2024 at 2:05 p.m.",
        "Fri, 15 Mar 2024 15:05:00 +0100",
        "Fri Mar 15 14:05:00 +0000 2024",
        "Fri Mar 15 2024 15:05:00 GMT+0100 (Central European Standard Time)",
        "15/Mar/2024:14:05:00 +0000",
        "20240315140500",
        "202403151405",
        "20240315T140500Z",
        "20240315 1405",
        "1710511500",
        "1710511500.0",
        "1710511500,0",
        "1,710,511,500",
        "1.7105115e+09",
        "1710511500000",
        "1710511500000000",
        "1710511500000000000",
        "45366.58680556",
    ],
)
def test_spellings_of_one_instant(text):
    assert times([text, None, "NaT"]) == [micros("2024-03-15 14:05"), NO_TIME, NO_TIME]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2024-01-02", "2024-01-02T03:00:00.25+01:00"], ["2024-01-02", "2024-01-02 02:00:00.25"]),
        (["01/02/2024", "13/02/2024 10:00", "2024-02-03"], ["2024-02-01", "2024-02-13 10:00", "2024-02-03"]),
        (["1/2/99 12:00 AM", "1/13/00 12:30 PM"], ["1999-01-02", "2000-01-13 12:30"]),
        (["99-12-30", "00-01-02"], ["1999-12-30", "2000-01-02"]),
        (["20240229", "20231231.0"], ["2024-02-29", "2023-12-31"]),
        (["Jan 2024", "2024-02", "03/2024"], ["2024-01-01", "2024-02-01", "2024-03-01"]),
        (["1704067200", "1704067200500", "0"], ["2024-01-01", "2024-01-01 00:00:00.5", "1970-01-01"]),
        (["1704067200.000001", "2024-01-02"], ["2024-01-01 00:00:00.000001", "2024-01-02"]),
        (["1704067200000001999.0"], ["2024-01-01 00:00:00.000001"]),
        (["1699999999", "1.7e+09"], ["2023-11-14 22:13:19", "2023-11-14 22:13:20"]),
    ],
)
def test_columns_of_times(values, expected):
    assert times(values) == [micros(moment) for moment in expected]


def test_the_day_first_case_holds_the_clean_times():
    assert times(case_times("day_first.csv")) == [int(time) * SECOND for time in case_times("clean.csv")]


def test_ambiguous_dates_need_the_option():
    with pytest.raises(NextlikeError, match="--time-format day-first or --time-format month-first"):
        times(case_times("ambiguous_dates.csv"))
    with pytest.raises(NextlikeError, match="--time-format year-first"):
        times(["24-01-15", "24-01-28"])
    assert times(["01/02/2024"], "day-first") == times(["01/02/2024"], "%d/%m/%Y") == [micros("2024-02-01")]
    assert times(["01/02/2024"], "month-first") == [micros("2024-01-02")]


@pytest.mark.parametrize(
    ("values", "format", "message"),
    [
        (["2024-01-01", "soon"], None, "line 3, column 'x': 'soon'"),
        (["2024-01-01", "2023-02-29"], None, "line 3.*'2023-02-29'"),
        (["2024-01-01 10:00", "2024-01-01 25:00"], None, "line 3"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], None, "line 4.*day-first"),
        (["1704067200", "1704067201", "never"], None, "line 4.*'never'"),
        (["1", "2", "x"], None, "line 4.*'x'"),
        (["20240101"] * 20 + ["20241301"], None, "line 22.*'20241301'"),
        (["1.7E+09", "1.7E+09"], None, "line 2.*rounded"),
        (["1704067200000", "1.70407E+12"], None, "line 3.*rounded"),
        (["1704067200000"], "s", "too large"),
        (["01/13/2024"], "day-first", "'01/13/2024'"),
        (["01|2024", "now"], "%m|%Y", "line 3.*'now' does not match"),
        (["2024"], "%Q", "not a strptime pattern"),
        (["2024"], "fortnights", "not known"),
    ],
)
def test_bad_times_are_named(values, format, message):
    with pytest.raises(NextlikeError, match=message):
        times(values, format)


@pytest.mark.parametrize("first", ["13/01/2024", "1704067200", "20240101", "45366.5", "2024-01-01"])
@pytest.mark.parametrize("later", ["2024-02-01T00:00:00", "1706745600000", "1 Feb 2024"])
def test_a_stored_format_reads_a_later_unambiguous_file(first, later):
    stored = detect_time_format(table([first]), "x", None)
    assert parse_times(table([later]), "x", stored).tolist() == [micros("2024-02-01")]


@pytest.mark.parametrize("given_format", [None, "%d/%m/%Y %H:%M"])
def test_a_stored_order_keeps_its_meaning(given_format):
    stored = detect_time_format(table(["13/01/2024 10:00"]), "x", given_format)
    assert parse_instant("01/02/2024", stored) == parse_instant("2024-02-01", stored) == micros("2024-02-01")


def test_a_column_that_never_showed_its_order_does_not_fix_one():
    stored = detect_time_format(table(["01/01/2024"]), "x", None)
    with pytest.raises(NextlikeError, match="ambiguous"):
        parse_instant("01/02/2024", stored)


def test_counters_are_seconds_and_no_calendar():
    format = detect_time_format(table(["1", "2", "45000"]), "x", None)
    assert not is_calendar(format)
    assert times(["1", "2.5"]) == [SECOND, 2_500_000]
    assert times(["1500"], "ms") == [1_500_000]
    assert parse_instant("7", format) == 7 * SECOND
    with pytest.raises(NextlikeError, match="counters"):
        parse_instant("2024-06-01", format)


def test_whole_spreadsheet_days_need_a_telling_name():
    assert times(["45366"], name="OrderDate") == times(["45366"], "excel") == [micros("2024-03-15")]
    assert times(["45366"], name="step") == [45366 * SECOND]


def test_times_of_day():
    values = ["00:00", "9:05:01.5", "2 PM"]
    assert is_time_of_day(detect_time_format(table(values), "x", None))
    assert times(values) == [0, 32_701_500_000, 14 * 3600 * SECOND]
    assert is_time_of_day("%H%M")
    assert times(["0130"], "%H%M") == [5400 * SECOND]


def test_looks_like_time():
    for values in (["2024-01-01", None], ["01/02/2024"], ["978300760"], ["1704067200000"], ["20240101"], ["10:30"]):
        assert looks_like_time(cells(values)), values
    for values in (["1", "2"], ["3.5"], ["u17"], ["0971880107"], ["9780306406157"], ["May"], ["1995"], [None], []):
        assert not looks_like_time(cells(values)), values


@quick
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), max_size=8),
    st.sampled_from(["%d/%m/%Y %H:%M:%S.%f%z", "%m-%d-%Y %I:%M:%S.%f %p %z", "%d %B %y %H:%M:%S,%f %z"]),
    st.integers(-48, 56),
)
def test_written_times_read_back(moments, pattern, quarter_hours):
    zone = timezone(timedelta(minutes=15 * quarter_hours))
    moments = [moment.replace(tzinfo=zone) for moment in [*moments, datetime(1999, 12, 31)]]
    assert times([moment.strftime(pattern) for moment in moments]) == [micros(moment) for moment in moments]


@quick
@given(st.lists(st.text("0123456789-/.,: +eETZ$%(ap)m", min_size=1, max_size=22), min_size=1, max_size=4))
def test_any_text_is_read_or_refused(values):
    looks_like_time(cells(values))
    for read in (times, lambda values: parse_numbers(table(values), "x")):
        try:
            assert len(read(values)) == len(values)
        except NextlikeError as error:
            assert "line" in str(error)
