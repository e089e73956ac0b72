"""A file that was cut short, or a time that lost digits, never gives an event a wrong date."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from fit_helpers import START, clean, quick_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import read, read_table, said

import nextlike
from nextlike import NextlikeError
from nextlike.data.events import SECOND

SPELLINGS = {
    "seconds": lambda time: f"{time.timestamp():.0f}",
    "milliseconds": lambda time: f"{time.timestamp():.0f}000",
    "iso": lambda time: f"{time:%Y-%m-%d %H:%M:%S}",
    "zoned": lambda time: f"{time:%Y-%m-%dT%H:%M:%S}+01:30",
    "date": lambda time: f"{time:%Y-%m-%d}",
    "compact": lambda time: f"{time:%Y%m%d%H%M%S}",
    "american": lambda time: f"{time.month}/{time.day}/{time.year} {time.hour % 12 or 12}:{time:%M %p}",
    "named": lambda time: f"{time:%d %B %Y}",
}


def log_text(spelling):
    """With no line break at its end."""
    times = [datetime(2024, 1, 13, 14, 25, 36, tzinfo=UTC) + timedelta(days=day) for day in range(16)]
    rows = [f"u{row % 4},i{row},{SPELLINGS[spelling](time)}" for row, time in enumerate(times)]
    return "\n".join(["user,item,time", *rows])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_last_line_cut_anywhere_is_refused_or_dropped(tmp_path, spelling):
    text, file = log_text(spelling), tmp_path / "log.csv"
    file.write_text(text)
    whole = set(read(file).events.time)
    assert len(whole) == 16
    for length in range(text.rindex("\n") + 2, len(text)):
        file.write_text(text[:length])
        try:
            dataset = read(file)
        except NextlikeError as error:
            assert "line 17" in str(error)
        else:
            times = set(dataset.events.time)
            assert times == whole or (times < whole and said(dataset, "dropped")), text[:length][-30:]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_line_break_says_that_a_short_last_cell_is_whole(tmp_path, encoding):
    text, file = log_text("iso")[:-9], tmp_path / "log.csv"
    file.write_text(text, encoding)
    with pytest.raises(NextlikeError, match="seems cut short"):
        read_table(file)
    file.write_text(text + "\n", encoding)
    assert len(read_table(file)) == 16


def test_a_cut_id_among_many_of_one_length_is_refused(tmp_path):
    file = tmp_path / "log.csv"
    file.write_text("user,item\n" + "".join(f"u{row},B{row:05}\n" for row in range(150)) + "u1,B00")
    with pytest.raises(NextlikeError, match="line 152"):
        read_table(file)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    times=st.lists(st.datetimes(datetime(1991, 1, 1), datetime(2049, 1, 1), timezones=st.just(UTC)), min_size=1),
    spelling=st.sampled_from(sorted(SPELLINGS)),
)
def test_a_whole_file_needs_no_last_line_break(tmp_path_factory, times, spelling):
    file = tmp_path_factory.getbasetemp() / "whole.csv"
    file.write_text("user,time\n" + "\n".join(f"u1,{SPELLINGS[spelling](time)}" for time in times))
    assert len(read_table(file)) == len(times)


@pytest.mark.parametrize("broken", [170, 170_000_000, 17_000_000_000, 170_000_000_000])
def test_an_epoch_that_lacks_digits_is_dropped_with_a_note(broken):
    log = clean()
    log.loc[7, "timestamp"] = broken
    dataset = read(log)
    assert (len(dataset.events), "digits missing" in said(dataset, "dropped")) == (599, True)


def test_so_it_is_in_a_later_file_that_has_few_others(tmp_path, caplog):
    quick_fit(clean(), "popular", output=tmp_path / "model")
    later = pd.DataFrame({"user_id": ["a", "b", "c"], "item_id": "i01", "rating": 4})
    later["timestamp"] = [START // 10, START // 10, START + 10**7]
    model = nextlike.load(tmp_path / "model").update(later)
    assert (model.stored_users(["a", "b", "c"]), "digits missing" in caplog.text) == ([None, None, "c"], True)


def test_a_log_that_really_begins_in_the_seventies_keeps_its_rows():
    log = clean().assign(timestamp=range(10**8, 13 * 10**8, 2 * 10**6))
    assert sorted(read(log).events.time // SECOND) == log["timestamp"].tolist()
