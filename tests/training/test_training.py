"""What makes a step fast must not change what it computes."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from fit_helpers import CLEAN, default_fit, rich_fit, rich_log
from hypothesis import example, given, settings
from hypothesis import strategies as st

import nextlike
from nextlike.api import interruption, problem
from nextlike.api.training_data import TrainingData
from nextlike.data import batch_builders
from nextlike.data import events as store
from nextlike.data.histories import EventView
from nextlike.data.negatives import NegativeSampler
from nextlike.data.samplers import Shard, WindowSampler
from nextlike.data.timeline import Timeline
from nextlike.layers import losses
from nextlike.layers.dice import Dice
from nextlike.layers.filter import CausalFilter
from nextlike.layers.gated import GatedAttention
from nextlike.layers.normalization import normalize
from nextlike.layers.recurrent import AttentionalGru
from nextlike.models import MODELS, fields
from nextlike.runtime import launch, random_streams
from nextlike.storage.model_file import read_model
from nextlike.training import loop, stepping
from nextlike.training.loop import Trainer

CPU = torch.device("cpu")
quickly = settings(max_examples=15, deadline=None, derandomize=True)
trained = pytest.mark.parametrize(
    "name", [name for name in MODELS if name not in ("popular", "counter", "ease", "item-knn", "signals")]
)


def assert_same_with_gradients(fast, plain, *inputs):
    direction = torch.randn(plain.shape)
    torch.testing.assert_close(fast, plain, rtol=1e-3, atol=1e-4)
    gradients = (torch.autograd.grad(each, inputs, direction, retain_graph=True) for each in (fast, plain))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


def drawn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_()


@quickly
@given(st.integers(1, 130), st.integers(1, 3))
@example(1, 2)
@example(12, 2)
@example(13, 1)
@example(64, 3)
@example(65, 2)
def test_the_filter_is_a_causal_convolution(length, rows):
    layer, steps = CausalFilter(130, 4), drawn(rows, length, 4)
    taps = layer.kernel[:length].flip(0).T[:, None]
    plain = torch.nn.functional.conv1d(torch.nn.functional.pad(steps.mT, (length - 1, 0)), taps, groups=4).mT
    assert_same_with_gradients(layer(steps), plain, steps, layer.kernel)


@pytest.mark.parametrize(("groups", "at_once"), [(1, 2**20), (1, 1), (2, 1)])
def test_the_softmax_is_a_cross_entropy_without_basket_mates(monkeypatch, groups, at_once):
    monkeypatch.setattr(losses, "LOGITS_AT_ONCE", at_once)
    rng, (queries, keys, bias) = np.random.default_rng(0), (drawn(599, 4), drawn(20, 4), drawn(20))
    slot, item = torch.tensor(np.sort(rng.integers(0, 599, 900))), torch.tensor(rng.integers(0, 20, 900))
    weight, log_weight = torch.tensor(rng.random(900)).float(), drawn(groups, 7).detach()
    negatives, group = torch.arange(groups * 7).view(groups, 7), slot // (600 // groups)
    every, barred = queries @ keys.T + bias, torch.zeros(599, 20, dtype=torch.bool)
    barred[slot, item] = True
    rivals = every.masked_fill(barred, -torch.inf)[slot[:, None], negatives[group]] + log_weight[group]
    plain = -torch.cat([every[slot, item, None], rivals], dim=1).log_softmax(1)[:, 0] @ weight
    targets = losses.Targets(slot, item, weight, negatives, log_weight, (item % 7).where(item // 7 == group, -1))
    assert_same_with_gradients(losses.sampled_softmax(queries, keys, bias, targets), plain, queries, keys, bias)


def test_gated_attention_is_the_same_fused_and_unfused():
    attention, steps = GatedAttention(8, 2, 4, window=6), torch.randn(3 * 5, 8)
    unfused = attention.train()(steps, steps, 3, None)
    torch.testing.assert_close(attention.eval()(steps, steps, 3, None), unfused)
    unfused.square().sum().backward()
    assert attention.lag_bias.grad[:, :5].all() and not attention.lag_bias.grad[:, 5].any()


def test_unit_vectors():
    vectors = drawn(5, 3, 4)
    assert_same_with_gradients(normalize(vectors, 7), 7 * torch.nn.functional.normalize(vectors, dim=2), vectors)


def test_dice_is_normalised_by_the_real_steps_alone():
    dice, values, weight = Dice(3), drawn(6, 4, 3), drawn(3)
    dice.slope.data, real = drawn(3).detach() / 3, torch.arange(4) < torch.tensor([[1], [4], [2], [4], [3], [1]])
    gate = torch.nn.functional.batch_norm(values[real], None, None, training=True).sigmoid()
    plain = (values[real] * (gate + (1 - gate) * dice.slope)) @ weight
    fast = dice.project(values * real[..., None], real.sum(), weight)[real]
    assert_same_with_gradients(fast, plain, values, weight, dice.slope)


def test_with_full_attention_the_attentional_gru_is_a_gru():
    layer, plain, steps = AttentionalGru(4), torch.nn.GRU(4, 4), drawn(5, 3, 4)

    def as_torch_has_them(weights):
        update, reset, new = weights.detach().chunk(3)
        return torch.cat([reset, -update, new])

    plain.weight_ih_l0.data, plain.bias_ih_l0.data = map(as_torch_has_them, layer.from_input.parameters())
    plain.weight_hh_l0.data, plain.bias_hh_l0.data = as_torch_has_them(layer.from_hidden.weight), torch.zeros(12)
    fast = layer(steps.flatten(0, 1), torch.arange(15).view(5, 3), torch.ones(5, 3))
    assert_same_with_gradients(fast, plain(steps)[1][0], steps)


def test_a_training_batch_shows_what_a_request_would(monkeypatch):
    monkeypatch.setattr(batch_builders, "FEATURE_DROPOUT", 0)
    model = rich_fit()
    timeline = Timeline(model._histories, model._ranker.statistics)
    user = np.array([3, 1, 7])
    start, stop = timeline.first[user] + [0, 2, 5], timeline.first[user] + [6, 3, 9]
    batch = batch_builders.WindowBatchBuilder(timeline, None, NegativeSampler(np.arange(32), 8, CPU)).build(
        user, start, stop
    )
    history = batch.history._replace(vector=batch.items[batch.history.vector])
    torch.testing.assert_close(history, timeline.history(user, start, stop))
    assert batch.items[batch.target].tolist() == batch.candidates.item.tolist()
    assert batch.candidates.slot.tolist() == [0, 1, 2, 3, 4, 5, 6, 12, 13, 14, 15]


def test_each_group_of_negatives_stands_for_the_whole_catalogue(monkeypatch):
    monkeypatch.setattr("nextlike.data.negatives.GROUP_EVENTS", 4)
    counts, item = np.array([0, 400, 1, 0, 4, 9, 1, 1]), torch.tensor([1, 2, 4, 5] * 2)
    sampler, totals = NegativeSampler(counts, 3, CPU), torch.zeros(2, 8)
    random_streams.reseed(0, CPU)
    for _ in range(1_500):
        items, log_weight, clash = sampler.draw(8, torch.arange(8), item, item > 0)
        totals.scatter_add_(1, items, log_weight.exp() / 1_500)
        own = zip(items.repeat_interleave(4, 0).tolist(), item.tolist(), strict=True)
        assert clash.tolist() == [row.index(each) if each in row else -1 for row, each in own]
    assert totals.numpy() == pytest.approx(np.sign([counts, counts]), abs=0.25)


@quickly
@given(st.integers(1, 3), st.sampled_from([70, 10**6]), st.integers(2, 20), st.booleans())
def test_each_event_is_one_process_s_target_once(processes, block, window, ordered):
    model = default_fit()
    histories, keep = model._histories, np.arange(600) % 5 > 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "BLOCK", block)
        shares = (Shard(CPU, rank, processes) for rank in range(processes))
        epochs = (
            WindowSampler(EventView(histories, keep), model._ranker.statistics, 150, each, window, 8, ordered)
            for each in shares
        )
        batches = [[factory() for _, factory in each.epoch(np.random.default_rng(0))] for each in epochs]
    assert [len(own) for own in batches] == [4] * processes
    targets = torch.cat([batch.candidates.user * 100 + batch.candidates.item for own in batches for batch in own])
    assert sorted(targets.tolist()) == sorted((histories.events.user * 100 + histories.events.item)[keep])


def test_windows_longer_than_a_batch_are_not_used_twice():
    model = default_fit()
    steps = list(
        WindowSampler(EventView(model._histories), model._ranker.statistics, 4, Shard(CPU), 50, 8, True).epoch(
            np.random.default_rng(0)
        )
    )
    assert (sum(len(factory().label) for _, factory in steps), steps[-1][0]) == (600, 1)


def trainer_on(name, device, **changed):
    data, options = rich_log()
    plan = nextlike.fit(data, model=name, dry_run=True, quiet=True, **options)
    changed |= {"negatives": 8} if MODELS[name].reads_history else {}
    network = MODELS[name](replace(plan.settings, **changed), plan.problem.sizes)
    counted = TrainingData.of(plan.problem, EventView(plan.problem.histories), MODELS[name])
    counted.show(network, np.random.default_rng(0))
    trainer = Trainer(network.to(device), 0)
    return trainer, counted.make_sampler(trainer, plan.problem)


def take_steps(trainer, data, count):
    with trainer.stepper.training():
        for number, (_, factory) in zip(range(1, count + 1), data.epoch(np.random.default_rng(0)), strict=False):
            trainer.stepper.start(factory, number, 0.01, number)
    return trainer.stepper.loss


@trained
def test_a_step_asks_its_device_for_no_value(name, monkeypatch):
    """Tensors on the meta device have no values, so whatever would make the host wait for a GPU fails there."""
    monkeypatch.setattr(torch, "_fused_adamw_", lambda *_, **__: None, raising=True)
    assert take_steps(*trainer_on(name, "meta"), 1).is_meta


@trained
def test_mixed_precision_is_close_to_full(name):
    reached, moments = [], []
    for precision in ("full", "mixed"):
        torch.manual_seed(0)
        trainer, data = trainer_on(name, "cpu", precision=precision)
        reached.append(take_steps(trainer, data, 2).item())
        moments.append(torch.cat([each.flatten() for each in trainer.stepper.state()]))
    assert reached[1] == pytest.approx(reached[0], rel=0.05)
    assert moments[1].equal(moments[0]) == (name == "fm")  # which multiplies no matrices


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["fatrec", "gru4rec", "din", "arfm"])
def test_a_gpu_learns_what_a_cpu_does(name):
    on = {each: nextlike.fit(CLEAN, model=name, split="last:2", settings={"device": each}) for each in ("cpu", "cuda")}
    assert on["cuda"].evaluation["test"]["auc"] == pytest.approx(on["cpu"].evaluation["test"]["auc"], abs=0.1)


@pytest.mark.parametrize("name", ["fatrec", "duorec", "din"])
def test_overlapped_steps_give_one_model_whatever_the_threads(name, monkeypatch):
    monkeypatch.setattr(stepping, "SMALLEST_OVERLAPPED", 1)
    before, weights = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 2):
            torch.set_num_threads(threads)
            torch.manual_seed(0)
            trainer, data = trainer_on(name, "cpu")
            take_steps(trainer, data, 8)
            weights.append(copy.deepcopy(trainer.model.state_dict()))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(weights[1], weights[2], rtol=0, atol=0)
    torch.testing.assert_close(weights[0], weights[1], rtol=0, atol=1e-3)


def test_a_long_epoch_is_taken_up_in_its_middle(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(stepping, "SMALLEST_OVERLAPPED", 1)
    monkeypatch.setattr(store, "BLOCK", 200)
    monkeypatch.setattr(loop, "PAUSE_EVERY", 2)
    monkeypatch.setattr(interruption, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    options = {"split": "last:2", "settings": {"epochs": 2, "batch": 32}, "quiet": True}
    nextlike.fit(CLEAN, output=tmp_path / "unbroken", **options)
    write = interruption.Checkpoint.write

    def write_and_fail(checkpoint, trainer):
        write(checkpoint, trainer)
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(interruption.Checkpoint, "write", write_and_fail)
        nextlike.fit(CLEAN, output=tmp_path / "broken", **options)
    nextlike.fit(CLEAN, output=tmp_path / "broken", resume=True, **options)
    assert "after epoch 0 and 8 steps" in caplog.text
    np.testing.assert_equal(*(read_model(tmp_path / name)[1] for name in ("broken", "unbroken")))


def test_a_step_moves_only_the_rows_that_it_reads():
    trainer, data = trainer_on("fatrec", "cpu", batch=2, id_dropout=0)
    before = trainer.model.items.weight.clone()
    take_steps(trainer, data, 1)
    assert 0 < (trainer.model.items.weight != before).any(1).sum() <= 8 + 15 < len(before)


def test_a_table_model_with_many_ids_learns_by_rows(monkeypatch):
    monkeypatch.setattr(fields, "MOST_DENSE_IDS", 10)
    chosen = {"crosses": True, "shrinkage": 1, "epochs": 10}
    model = nextlike.fit(CLEAN, model="arfm", split="last:2", settings=chosen, quiet=True)
    assert model.evaluation["test"]["auc"] >= 0.7


def test_many_processes_get_a_larger_batch_where_the_log_has_steps_to_spare(monkeypatch):
    monkeypatch.setattr(problem, "MIN_STEPS_PER_EPOCH", 2)
    batches = []
    for processes in (1, 2, 8):
        monkeypatch.setattr(launch, "processes", lambda count=processes: count)
        batches.append(nextlike.fit(CLEAN, dry_run=True, quiet=True).settings.batch)
    assert batches == [64, 64, 300]
