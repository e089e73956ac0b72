"""Results carry their notes, which also go to the logger."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
from fit_helpers import CLEAN, DAY, clean, quick_fit, rich_fit

import nextlike

PAIRS = pd.DataFrame({"user_id": ["u01", "nobody"], "item_id": ["i01", "i02"]})


def logged(caplog) -> list[str]:
    notes = [record.getMessage().removeprefix("note: ") for record in caplog.records if record.name == "nextlike"]
    caplog.clear()
    assert notes
    return notes


def test_frames_carry_the_notes_of_their_own_call(caplog):
    model = rich_fit()
    caplog.clear()
    assert model.recommend(["nobody"]).attrs["notes"] == logged(caplog)
    assert model.predict(PAIRS).attrs["notes"] == logged(caplog)
    assert model.explain(item="i01", history=["i02", "nothing"]).attrs["notes"] == logged(caplog)
    for frame in (model.recommend(["u01"]), model.similar("i01"), model.catalogue()):
        assert frame.attrs["notes"] == []


def test_a_stream_has_its_notes_and_not_those_of_calls_between_its_frames(caplog):
    model, frames = rich_fit(), []
    for frame in model.predict_in_chunks(PAIRS):
        frames.append(frame)
        model.recommend(["a stranger"])
    assert any("unknown user answered as for" in note for note in frames[0].attrs["notes"])
    assert not any("stranger" in note for note in frames[0].attrs["notes"])
    assert "nobody" in next(model.recommend_in_chunks(["nobody"])).attrs["notes"][0]


def test_threads_do_not_get_each_others_notes():
    model, users = rich_fit(), [f"stranger{number}" for number in range(20)]
    with ThreadPoolExecutor(4) as pool:
        for user, frame in zip(users, pool.map(model.recommend, users), strict=True):
            [note] = frame.attrs["notes"]
            assert note.endswith(user)


def test_evaluations_and_update_reports_carry_notes_and_the_file_does_not(caplog, tmp_path):
    model = quick_fit(CLEAN, "sasrec", output=tmp_path / "m.nextlike", resume=True)
    assert model.evaluation.notes == logged(caplog)
    later = clean().assign(timestamp=lambda log: log.timestamp + 400 * DAY).head(40)
    later = later.assign(item_id=later.item_id.where(later.index > 0))
    assert model.evaluate(later).notes == logged(caplog)
    assert model.update(later, train=False).last_update.notes == logged(caplog)
    assert not nextlike.load(tmp_path / "m.nextlike").evaluation.notes
    assert nextlike.fit(CLEAN, dry_run=True, quiet=True).notes == []
