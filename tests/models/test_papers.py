"""The presets compute what their papers say. Equations are written out here plainly, over the fitted weights."""

import numpy as np
import pandas as pd
import pytest
import torch
from fit_helpers import DAY, ITEMS, START, assert_same, clean, quick_fit, rich_fit, rich_log
from torch import nn
from torch.nn.functional import leaky_relu

import nextlike
from nextlike.layers.dice import Dice
from nextlike.layers.transformer import Attention, Block

SMALL = {"width": 16, "layers": 1, "decoder_layers": 1, "epochs": 1}


def fit_small(data, **settings):
    return nextlike.fit(data, model="fatrec-paper", settings=SMALL | settings, quiet=True)


def linear_layers(module):
    return [each for each in module.modules() if isinstance(each, nn.Linear)]


def calls_of(module, ask):
    """The arguments and the result of each call of the module while `ask` runs."""
    calls = []
    with module.register_forward_hook(lambda _, arguments, result: calls.append((arguments, result.clone()))):
        ask()
    return calls


def every_answer(model, events):
    return model.recommend(events=events, k=100, among=ITEMS).sort_values(["user", "item"]).drop(columns="rank")


@pytest.mark.parametrize(
    ("setting", "change"),
    [
        ("reactions", lambda log: log.assign(rating=6 - log.rating)),
        ("gaps", lambda log: log.assign(timestamp=START + np.arange(len(log)) * 40 * DAY)),
    ],
)
def test_fatrec_paper_reads_only_the_items_of_a_history(setting, change):
    log = clean()
    faithful, extended = fit_small(log), fit_small(log, **{setting: True})
    history = log.head(15).assign(user_id="visitor")
    assert_same(every_answer(faithful, change(history)), every_answer(faithful, history), 0)
    assert not np.allclose(every_answer(extended, change(history)).like, every_answer(extended, history).like)


def test_fatrec_paper_scores_by_a_dot_product_with_the_output_of_three_layers():
    model = fit_small(clean())
    network, history = model._ranker.model, ["i01", "i02", "i03"]
    layers = linear_layers(network.output)
    assert len(layers) == 3

    def ask():
        return model.recommend(history=history, k=100, seen="include")

    [(_, decoded)] = calls_of(network.decoder[-1], ask)
    with torch.no_grad():
        hidden = layers[0](decoded[0, -1].clone()).relu()
        query = layers[2](layers[1](hidden).relu())
        expected = (network.items.weight[1:] @ query).log_softmax(0)  # with no bias, prior or temperature
    assert ask().score.tolist() == pytest.approx(sorted(expected.tolist(), reverse=True), abs=1e-5)


def test_fatrec_paper_starts_from_vectors_that_know_nothing_of_the_log():
    def start_is_the_same(**settings):
        log = clean()
        shuffled = log.assign(item_id=np.random.default_rng(0).permutation(log.item_id))
        models = [fit_small(each, rate=1e-8, **settings) for each in (log, shuffled)]
        return torch.allclose(*(model._ranker.model.items.weight for model in models), atol=1e-5)

    assert start_is_the_same()
    assert not start_is_the_same(spectral_start=True)


def test_a_block_that_normalises_last_is_the_original_transformers():
    torch.manual_seed(0)
    reference = nn.TransformerDecoderLayer(8, 2, 16, dropout=0, batch_first=True, bias=False).eval()
    attentions = [Attention(8, 2, 4), Attention(8, 2, 4)]
    for ours, theirs in zip(attentions, (reference.self_attn, reference.multihead_attn), strict=True):
        ours.query.weight.data, ours.key.weight.data, ours.value.weight.data = theirs.in_proj_weight.data.chunk(3)
        ours.out.weight.data = theirs.out_proj.weight.data
    feed_forward = nn.Sequential(reference.linear1, nn.ReLU(), reference.linear2)
    block = Block(*attentions, feed_forward, 0, norm_first=False).eval()
    steps, encoded = torch.randn(2, 3, 5, 8)
    expected = reference(steps, encoded, tgt_mask=nn.Transformer.generate_square_subsequent_mask(5))
    torch.testing.assert_close(block(steps, encoded, torch.ones(3, 5, dtype=torch.bool)), expected)


def test_arfm_paper_is_equations_8_to_16():
    log = clean()[["user_id", "item_id", "rating"]]
    model = quick_fit(log, "arfm-paper")
    network, row = model._ranker.model, log.head(1)
    [((_, counts, _), _)] = calls_of(network.arfm, lambda: model.predict(row))
    with torch.no_grad():
        user = network.users.weight[model._preprocessor.users.codes(row.user_id.tolist())[0]]
        item = network.items.weight[model._preprocessor.items.codes(row.item_id.tolist())[0]]
        fields = torch.cat([user[:-1], item[:-1]])
        fm = 2 * (user[-1] + item[-1]) + user[:-1] @ item[:-1]  # Eq. 8; first-order weights are stored halved
        *build_mlp, last_layer = linear_layers(network.arfm.hidden)
        assert [layer.out_features for layer in (*build_mlp, last_layer)] == [512, 256, 128, 1]
        hidden = fields
        for layer in build_mlp:
            hidden = layer(hidden).relu()  # Eq. 10
        hidden = last_layer(hidden).sigmoid()  # Eq. 11
        summed = (fm + hidden + fields).relu()  # Eq. 15
        attended = summed * network.arfm.gate(summed).sigmoid()
        aged = attended * (1 - counts[0]).repeat_interleave(len(fields) // 2)  # Eq. 16
        logit = network.arfm.out(aged) + network.bias
    slope, intercept = model._ranker.calibration
    assert model.predict(row).like[0] == pytest.approx((logit * slope + intercept).sigmoid().item(), abs=1e-6)


def test_bsts_head_is_three_leaky_layers_over_the_candidates_output():
    model = rich_fit("bst")
    network, row = model._ranker.model, pd.DataFrame({"user": ["u01"], "item": ["i07"]})
    [(_, candidates_output)] = calls_of(network.blocks[-1].norms[-1], lambda: model.predict(row))
    [((inputs,), logit)] = calls_of(network.mlp, lambda: model.predict(row))
    torch.testing.assert_close(inputs[:, : network.settings.width], candidates_output)
    *build_mlp, last_layer = linear_layers(network.mlp)
    assert [layer.out_features for layer in build_mlp] == [1024, 512, 256]
    with torch.no_grad():
        for layer in build_mlp:
            inputs = leaky_relu(layer(inputs))
        torch.testing.assert_close(last_layer(inputs), logit)


def test_diens_head_has_200_and_80_units_with_dice():
    head = rich_fit("dien")._ranker.model.mlp
    assert [len(each.slope) for each in head if isinstance(each, Dice)] == [200, 80]


@pytest.mark.parametrize("name", ["dien", "bst"])
def test_the_users_features_reach_the_head_and_not_the_history(name):
    model, (_, options) = rich_fit(name), rich_log()
    assert options["user_features"].town.head(2).tolist() == ["Oslo", "Rome"]
    first, second = options["user_features"].user_id.head(2)
    network = model._ranker.model

    def head_inputs(user):
        events = pd.DataFrame({"user_id": user, "item_id": ITEMS[:3], "timestamp": START + np.arange(3)})
        (inputs,), _ = calls_of(network.mlp, lambda: model.recommend(events=events, among=["i09"]))[0]
        return inputs[0]

    differs = head_inputs(first) != head_inputs(second)
    width = network.settings.width
    assert not differs[:width].any()  # the summary of the history
    assert differs[-width:].all()
