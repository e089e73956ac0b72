"""Output in a code page, and time zones as other programs spell them."""

import io
import sys

import pandas as pd
import pyarrow as pa
import pytest
from fit_helpers import CLEAN, clean, quick_fit
from pyarrow import parquet

from nextlike.cli import main
from nextlike.sources.formats.spelling import as_text


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A log and its model, with Cyrillic in the ids, the columns and the file's name."""
    folder = tmp_path_factory.mktemp("cyrillic")
    log = clean().assign(item_id=lambda rows: "ж" + rows.item_id).rename(columns={"item_id": "товар"})
    log.to_csv(folder / "журнал.csv", index=False)
    quick_fit(log, "sasrec").save(folder / "m.nextlike")
    return folder


@pytest.mark.parametrize("on_terminal", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "inspect m.nextlike",
        "similar m.nextlike --item жi01",
        "recommend m.nextlike --history жi01",
        "tune журнал.csv --model sasrec --trials 1 --set epochs=1",
    ],
)
def test_commands_print_to_a_code_page(folder, monkeypatch, command, on_terminal):
    output = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    output.isatty = lambda: on_terminal
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "stdout", output)
    monkeypatch.setattr(sys, "argv", ["nextlike", *command.split()])
    with pytest.raises(SystemExit) as ending:
        main()
    output.flush()
    printed = output.buffer.getvalue().decode(errors="replace")
    assert ending.value.code == 0
    assert "\\u04" in printed or "ж" in printed  # CSV is always UTF-8


ZONES = {
    "Z": "2023-11-14T22:13:20Z",
    "utc": "2023-11-14T22:13:20Z",
    "Nowhere/Known": "2023-11-14T22:13:20Z",
    "+0100": "2023-11-14T23:13:20+01:00",
    "-03": "2023-11-14T19:13:20-03:00",
    "UTC+5:30": "2023-11-15T03:43:20+05:30",
    "europe/paris": "2023-11-14T23:13:20+01:00",
    "dateutil/Europe/Paris": "2023-11-14T23:13:20+01:00",
}


@pytest.mark.parametrize("zone", ZONES)
def test_any_spelling_of_a_zone_keeps_the_instant(zone):
    times = pa.array([1_700_000_000, None], pa.timestamp("s", zone))
    assert as_text(times).to_pylist() == [ZONES[zone], None]


@pytest.mark.parametrize("zone", ["Z", "utc", "+0100"])
def test_files_and_frames_with_such_a_zone_are_fitted_and_predicted(zone, tmp_path):
    log = pd.read_csv(CLEAN)
    table = pa.table(log.drop(columns="timestamp"))
    table = table.append_column("timestamp", pa.array(log.timestamp * 1000, pa.timestamp("ms", zone)))
    parquet.write_table(table, tmp_path / "log.parquet")
    usual = quick_fit(log, "deepfm").predict(log).like.tolist()
    model = quick_fit(tmp_path / "log.parquet", "deepfm")
    for rows in (tmp_path / "log.parquet", table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert model.predict(rows).like.tolist() == usual
    assert [time.timestamp() for time in model.predict(table).timestamp] == log.timestamp.tolist()
