import errno
import json
import os
import stat

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import read_table

from nextlike.errors import NextlikeError
from nextlike.sources.writing import TABLE_SUFFIXES, check_writable, replacing, write_frames

RESULT = pd.DataFrame(
    {
        "user": [2**62 + 1, 7],
        "rank": [1, 2],
        "item": ["007", "=1+1"],
        "like": np.array([0.8123, np.nan], dtype=np.float32),
        "title": pd.Categorical(['Fly, "The"', None]),
    }
)


def cells(source, **options):
    return {name: column.to_pylist() for name, column in read_table(source, **options).columns.items()}


def test_csv_goes_to_standard_output(capsys):
    notes = write_frames([RESULT[:1], RESULT[1:]], None)
    assert capsys.readouterr().out == (
        'user,rank,item,like,title\n4611686018427387905,1,007,0.8123,"Fly, ""The"""\n7,2,\'=1+1,,\n'
    )
    assert "1 cell" in notes[0]


def test_only_what_a_spreadsheet_would_run_is_guarded(capsys):
    run, safe = ["=A1", "+f(1)", "-1|x", "@a!b", " =1"], ["-5", "+44", "@home", "a=b", "'tis"]
    write_frames([pd.DataFrame({"=name": run + safe, "n": -1})], None)
    assert capsys.readouterr().out.splitlines() == ["'=name,n", *(f"'{c},-1" for c in run), *(f"{c},-1" for c in safe)]


def test_json_lines_are_exact_and_carry_ids_as_strings(tmp_path):
    assert write_frames([RESULT.assign(score=[0.1 + 0.2, -np.inf])], tmp_path / "out.jsonl") == []
    first, second = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert list(first.values()) == ["4611686018427387905", 1, "007", 0.8123, 'Fly, "The"', 0.1 + 0.2]
    assert second == {"user": "7", "rank": 2, "item": "=1+1", "like": None, "title": None, "score": None}


def test_parquet_keeps_types_across_empty_and_blank_chunks(tmp_path):
    chunks = [pd.DataFrame(columns=RESULT.columns), RESULT[1:].assign(title=None), RESULT[:1]]
    write_frames(chunks, tmp_path / "out.parquet")
    back = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(back.iloc[:, :4], RESULT.iloc[::-1, :4].reset_index(drop=True))
    assert back["title"][1] == 'Fly, "The"'


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_output_reads_back(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write_frames([RESULT[:1], RESULT[1:]], path)
    assert cells(path) == cells(RESULT)
    write_frames([], path)
    write_frames([RESULT[:0]], path)
    assert list(tmp_path.iterdir()) == [path]


def test_no_rows_still_gives_a_header(capsys):
    write_frames([RESULT[:0], RESULT[:0]], None)
    assert capsys.readouterr().out == "user,rank,item,like,title\n"


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    ids=st.lists(st.text("a1 ,;|:\t\n\"'\\=@-(é", min_size=1, max_size=6).filter(str.strip), min_size=1, max_size=5),
    suffix=st.sampled_from([".csv", ".tsv", ".jsonl"]),
    ranked=st.booleans(),
)
def test_any_ids_survive_a_round_trip(tmp_path_factory, ids, suffix, ranked):
    frame = pd.DataFrame({"item": ids, "rank": 1} if ranked else {"item": ids})
    path = tmp_path_factory.getbasetemp() / f"ids{suffix}"
    write_frames([frame], path)
    assert cells(path, known_names=["item"]) == cells(frame)


def test_paths_that_cannot_be_written(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe.csv")
    for name, message in [
        ("gone/out.csv", "no folder"),
        (".", "is a folder"),
        ("out.xlsx", "which format"),
        ("pipe.csv", "pipe"),
        ("x" * 300 + ".csv", "too long"),
    ]:
        with pytest.raises(NextlikeError, match=message):
            check_writable(tmp_path / name, TABLE_SUFFIXES)
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    with pytest.raises(NextlikeError, match="No permission"):
        check_writable(tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("failure", "seen"), [(OSError(errno.ENOSPC, "No space"), NextlikeError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_write_leaves_the_old_file(tmp_path, failure, seen):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(seen), replacing(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_replacing_keeps_links_and_modes(tmp_path):
    target, link, new, usual = (tmp_path / name for name in ["target", "link", "new", "usual"])
    target.touch()
    target.chmod(0o640)
    link.symlink_to(target)
    usual.touch()
    for path in (link, new):
        with replacing(path) as temporary:
            temporary.write_text("new")
            temporary.chmod(0o600)
    assert link.is_symlink() and target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert new.stat().st_mode == usual.stat().st_mode


def test_json_lines_keep_any_column_name_and_the_order_of_rows(tmp_path):
    frame = pd.DataFrame({"n": range(5000), "N": 2**64 - 1, 'it\'s "é" ?': "a\n\0", "": None, "yes": True})
    write_frames([frame], tmp_path / "out.jsonl")
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]
    assert written == frame.rename(columns={"": "4"}).to_dict("records")
