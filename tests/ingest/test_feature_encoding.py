"""Feature columns: their types, their tokens and weights, and columns that give a label away."""

import json
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save

from nextlike.data.fields import Layout
from nextlike.errors import NextlikeError
from nextlike.ingest.features import coders
from nextlike.ingest.features.encoder import FeatureEncoder
from nextlike.ingest.features.leaks import find_leaks
from nextlike.parsing.table import Table
from nextlike.storage.preprocessor_schema import FEATURE_ENCODER
from nextlike.storage.stored_types import pack, unpack

TITLES = ["Toy Story (1995)", "Toy Story 2 (1999)", "Love Story (1970)", "Heat (1995)", "Amélie in Love", "AMELIE"]
quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def table(**columns):
    text = {
        name: pa.array([None if value is None else str(value) for value in values], pa.large_string())
        for name, values in columns.items()
    }
    return Table("data.csv", text, True, lambda row: f"line {row + 2}")


def fit(values, name="x", **options):
    return FeatureEncoder.fit(table(**{name: values}), [name], **options)


def vectors(encoder, values):
    """Each value's total weight on each token."""
    fields = encoder.encode(table(x=values))
    dense = np.zeros((len(values), encoder.layout.tokens))
    np.add.at(dense, (np.arange(len(values))[:, None], fields.tokens), fields.weights)
    return dense


def shared(encoder, first, second):
    return int(np.count_nonzero(vectors(encoder, [first, second]).prod(axis=0)))


@pytest.fixture
def mixed():
    rng = np.random.default_rng(0)
    return {
        "id": range(60),
        "price": [None, *rng.integers(50, size=59)],
        "colour": rng.choice(["red", "green", "blue", "?"], 60),
        "genres": rng.choice(["A|B", "B|C", "C", "A|B|D"], 60),
        "seen": [f"2024-{1 + row % 12:02}-{1 + row % 28:02} {row % 24:02}:00" for row in range(60)],
        "title": [f"{TITLES[row % 6]} part{row}" for row in range(60)],
        "shop": ["one"] * 60,
    }


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", ["1,5", "2", "NA"], "number"),
        ("x", ["$1,200.50", "$3"], "number"),
        ("revenue", [1704067200, 1504067200], "number"),
        ("created_at", [1704067200, 1504067200], "date"),
        ("x", ["13/01/2024", "14/02/2024"], "date"),
        ("x", ["09:30", "17:00"], "date"),
        ("x", ["1.2.10", "1.3.11"] * 2, "category"),
        ("zip", [10001, 94110] * 2, "category"),
        ("x", ["02134", "94110"] * 2, "category"),
        ("store_id", [1, 2] * 2, "category"),
        ("InvoiceNo", [536365] * 50 + ["C536379"], "category"),
        ("x", [0, 1, 2] * 20 + ["3+"], "category"),
        ("x", ["Y", None] * 2, "category"),
        ("x", ["New York", "San Jose"] * 3, "category"),
        ("x", ["Comedy|Drama", "Drama"], "list"),
        ("x", ["a; b", "b; c", "a"], "list"),
        ("x", ["a, b", "b, c", "a"], "list"),
        ("x", ["['a', 'b']", "['a']", "[]"], "list"),
        ("x", TITLES, "text"),
        ("x", ["Matrix, The (1999)", "Firm, The (1993)", "Heat (1995)"], "text"),
        ("x", ["東京物語", "東京の夜"], "text"),
        ("x", ["a", "A"], None),
        ("x", [None, "NA"], None),
        ("x", [f"k{row}" for row in range(9)], None),
        ("Unnamed: 0", range(9), None),
        ("x", [f"https://example.org/{max(row, 2)}" for row in range(9)], None),
    ],
)
def test_types(name, values, kind):
    assert fit(values, name).kinds.get(name) == kind


def test_a_number_is_shared_between_two_knots():
    encoder = fit([0, 10, 10, 30])
    fields = encoder.encode(table(x=[2.5, 10, -1e12, 1e12, "inf"]))
    assert fields.weights.tolist() == [[0.75, 0.25, 0], [1, 0, 1], [1, 0, 0], [1, 0, 0], [1, 0, 0]]
    assert (fields.tokens[:, 0] - fields.tokens[0, 0]).tolist() == [0, 1, 0, 2, 2]


def test_knots_resolve_the_rest_of_a_mostly_zero_column():
    encoder = fit([0] * 20_000 + list(range(1, 1_200)))
    assert encoder.layout.slots == (2,)
    assert 30 <= len(np.unique(encoder.encode(table(x=range(1_200))).tokens)) <= 32


def test_text_in_a_number_column_is_named():
    with pytest.raises(NextlikeError, match="line 32, column 'x': 'ten'"):
        fit([*range(30), "ten"])
    with pytest.raises(NextlikeError, match="line 3, column 'x': 'ten'"):
        fit(range(30)).encode(table(x=[1, "ten"]))


@pytest.mark.parametrize(("training", "same"), [(["0,5", "2000,5"], "1.25"), (["0.5", "2,000.5"], "1250")])
def test_a_later_comma_means_what_it_meant_in_training(training, same):
    encoder = fit(training)
    np.testing.assert_array_equal(vectors(encoder, ["1,250"]), vectors(encoder, [same]))


def test_rare_and_unseen_categories_share_a_token():
    fields = fit(["a", "A", "1", "1.0", "rare", None]).encode(table(x=["a", "A", "1", "1.0", "rare", "new", None, "?"]))
    tokens = fields.tokens[:, 0]
    assert (tokens[::2] == tokens[1::2]).all()
    assert len(set(tokens)) == 4
    assert (fields.weights == 1).all()


def test_a_token_that_training_never_reached_has_no_weight():
    assert fit(["a", "b"] * 2).encode(table(x=["a", "new", None])).given.tolist() == [True, False, False]


def test_the_cap_on_categories_keeps_the_commonest(monkeypatch):
    monkeypatch.setattr(coders, "MAX_CATEGORIES", 1)
    encoder = fit(["a", "a", "b", "b", "c", "c", "c"])
    assert (shared(encoder, "a", "b"), shared(encoder, "a", "c")) == (1, 0)


def test_lists_are_sets_of_unit_norm():
    encoder = fit(["a; b", "b; c", "a; c; b"])
    dense = vectors(encoder, ["a; b", "B;a;a", "a|b", "['a', \"b\"]"])
    assert (dense == dense[0]).all()
    assert dense[0][dense[0] > 0] == pytest.approx([2**-0.5] * 2)
    assert fit(["|".join(map(str, range(row, 40))) for row in range(3)]).layout.slots == (12,)


def test_dates_share_weekday_month_and_hour():
    encoder = fit([f"2024-{month:02}-{day:02} {day:02}:00" for month in range(1, 13) for day in range(1, 15)])
    tokens = encoder.encode(table(x=["2024-01-01 03:00", "2024-07-08 03:30", "2025-01-07 04:00"])).tokens[:, 2:]
    assert (tokens[0] == tokens[1]).tolist() == [True, False, True]
    assert (tokens[0] == tokens[2]).tolist() == [False, True, False]
    assert fit(["2024-01-01", "2024-01-02"]).layout.slots == (3,)


def test_ambiguous_feature_dates_follow_the_time_format():
    dates = ["01/02/2024", "03/02/2024"]
    with pytest.raises(NextlikeError, match=r"line 2.*ambiguous"):
        fit(dates)
    encoder = fit(dates, time_format="day-first")
    np.testing.assert_array_equal(vectors(encoder, dates), vectors(encoder, ["2024-02-01", "2024-02-03"]))


def test_words():
    encoder = fit(TITLES)
    assert encoder.layout.slots == (4,)
    assert shared(encoder, "Toy Story (1995)", "Heat (1995)") == 2  # the year and its decade
    assert shared(encoder, "Heat (1995)", "Fargo (1996)") == 1
    assert shared(encoder, "amélie", "AMELIE!") == 1
    toy, story, both, heat = vectors(encoder, ["toy", "story", "toy story toy", "heat"])
    assert both @ toy > both @ story > 0
    assert np.linalg.norm(both) == pytest.approx(1)
    assert not heat.any()


def test_only_the_given_rows_are_learned_from():
    values = ["a", "a", "b", "b", "rare", "late", "late"]
    for rows in (np.arange(5), np.arange(7) < 5):
        assert shared(fit(values, rows=rows), "late", "rare") == 1


def test_names_layout_and_description(mixed):
    encoder = FeatureEncoder.fit(table(**mixed), list(mixed))
    assert encoder.names == ["price", "colour", "genres", "seen", "title"]
    assert encoder.describe() == (
        "number: price; category: colour; list: genres; date: seen; text: title; "
        "left out as unique: id; left out as constant: shop"
    )
    columns = np.split(encoder.encode(table(**mixed)).tokens, np.cumsum(encoder.layout.slots)[:-1], axis=1)
    bounds = [bound for column in columns for bound in (column.min(), column.max())]
    assert (np.diff([*bounds, encoder.layout.tokens]) > 0).all()


def test_no_columns_and_no_rows(mixed):
    empty = FeatureEncoder.fit(table(**mixed), [])
    assert empty.layout == Layout()
    assert empty.encode(table(**mixed)).tokens.shape == (60, 0)
    encoder = FeatureEncoder.fit(table(**mixed), list(mixed))
    assert len(encoder.encode(table(**{name: [] for name in mixed}))) == 0


def test_a_missing_column(mixed):
    encoder = FeatureEncoder.fit(table(**mixed), ["price", "colour"])
    with pytest.raises(NextlikeError, match="no column 'price'"):
        encoder.encode(table(COLOUR=["red"]))
    assert encoder.encode(table(COLOUR=["red"]), optional=encoder.names).weights.tolist() == [[0, 0, 0, 1]]


def reloaded(encoder):
    meta, arrays = pack(FEATURE_ENCODER, encoder)
    return unpack(FEATURE_ENCODER, json.loads(json.dumps(meta)), load(save(arrays)))


def test_saving_and_row_order_change_nothing(mixed):
    source = table(**mixed)
    encoder = FeatureEncoder.fit(source, list(mixed))
    backwards = FeatureEncoder.fit(table(**{name: values[::-1] for name, values in mixed.items()}), list(mixed))
    for other in (reloaded(encoder), backwards):
        assert other.describe() == encoder.describe()
        np.testing.assert_array_equal(other.encode(source).tokens, encoder.encode(source).tokens)
        np.testing.assert_array_equal(other.encode(source).weights, encoder.encode(source).weights)


@quick
@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=60, unique=True), st.floats(allow_nan=False))
def test_knot_weights_sum_to_one_at_any_scale(numbers, later):
    weights = fit(numbers).encode(table(x=[*numbers, later])).weights
    assert (weights >= 0).all()
    np.testing.assert_allclose(weights[:, :2].sum(axis=1), 1, rtol=1e-6)


@quick
@given(st.lists(st.none() | st.text("ab1 |,;[]'.-é東", min_size=1, max_size=8), min_size=1, max_size=12))
def test_any_column_is_encoded_or_refused(values):
    try:
        encoder = reloaded(fit(values * 2))
    except NextlikeError as error:
        assert "line" in str(error)
        return
    fields = encoder.encode(table(x=values))
    assert np.isfinite(fields.weights).all()
    assert ((fields.tokens >= 0) & (fields.tokens < encoder.layout.tokens)).all()


def test_a_text_model_needs_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(NextlikeError, match=r"nextlike\[text\]"):
        fit(TITLES, text_model="any")


def test_sentence_vectors_keep_their_distances(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    from transformers import BertConfig, BertModel, BertTokenizerFast, set_seed

    set_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "toy", "story", "love", "heat", "amelie", "2"]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path)
    BertTokenizerFast.from_pretrained(tmp_path).save_pretrained(tmp_path)
    model = library.SentenceTransformer(str(tmp_path))

    encoder = reloaded(fit(TITLES, text_model=str(tmp_path)))
    fields = encoder.encode(table(x=TITLES))
    assert encoder.layout.slots == (5,)
    assert (fields.tokens == fields.tokens[0]).all()
    centred = model.encode(TITLES, normalize_embeddings=True)
    centred -= centred.mean(axis=0)
    expected = centred @ centred.T / np.square(centred).sum(axis=1).mean()
    np.testing.assert_allclose(fields.weights @ fields.weights.T, expected, atol=1e-4)


@pytest.mark.parametrize("rate", [0.5, 0.01])
def test_leaks(rate):
    rng = np.random.default_rng(0)
    label = np.sort(rng.random(4_000) < rate).astype(np.int8)
    nearly = np.where(label, "won", "lost")
    nearly[0] = "won"
    source = table(
        status=np.where(label, "won", rng.choice(["lost", "open"], 4_000)),
        amount=label + rng.random(4_000),
        receipt=[f"r{row}" if won else None for row, won in enumerate(label)],
        closed=np.datetime64("2024-01-01") + np.arange(4_000),
        nearly=nearly,
        row_id=range(4_000),
        token=[f"t{row}" for row in range(4_000)],
        pairs=[f"p{row}" for row in rng.permutation(4_000) // 2],
        useful=label + rng.normal(size=4_000),
        empty=[None] * 4_000,
    )
    label[100:200] = -1
    found = {leak.name: (leak.how, leak.perfect) for leak in find_leaks(source, list(source.columns), label)}
    assert found == {
        "status": ("by its value", True),
        "amount": ("by a threshold", True),
        "receipt": ("by being missing", True),
        "closed": ("by a threshold", True),
        "nearly": ("by its value", False),
    }
    assert [leak.name for leak in find_leaks(source, ["useful", "status"], label)] == ["status"]
    assert find_leaks(source, ["status"], np.zeros(4_000, np.int8)) == []
