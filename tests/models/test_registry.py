"""Models from outside the package: by a call, and by an installed package's entry points."""

import io
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from fit_helpers import CLEAN, assert_same, clean
from server_helpers import serving
from torch import nn

import nextlike
from nextlike import NextlikeError
from nextlike.models import LIKE, ClickModel, FieldModel, Model, NextItemModel, setting
from nextlike.specs import registry
from nextlike.storage.model_file import read_model
from nextlike.training import stepping

PLUGIN = """
from __future__ import annotations

from dataclasses import dataclass

from torch import nn

from nextlike.models import NextItemModel, setting


class Mlp(NextItemModel):
    @dataclass(frozen=True)
    class Settings(NextItemModel.Settings):
        hidden: int = setting(8, "Hidden units.", minimum=1)
        activation: str = setting("ReLU", "The activation.", choices=("ReLU", "Tanh"))

    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        activation = getattr(nn, settings.activation)()
        width, hidden = settings.width, settings.hidden
        self.mlp = nn.Sequential(nn.Linear(width, hidden), activation, nn.Linear(hidden, width))

    def encode_steps(self, steps):
        return steps + self.mlp(steps)
"""
QUICK = {"settings": {"epochs": 1}, "quiet": True}


def install(site, package, source, **models):
    metadata = site / f"{package}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (site / f"{package}.py").write_text(source)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = [f"{name} = {package}:{target}\n" for name, target in models.items()]
    (metadata / "entry_points.txt").write_text("[nextlike.models]\n" + "".join(lines))


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A working package and a broken one, on the path of this process and of those that it starts."""
    site = tmp_path / "site"
    install(site, "tiny_models", PLUGIN, mine="Mlp", popular="Mlp", function="setting")
    install(site, "broken_models", "open('imported', 'w').close()\nimport no_such_library", broken="Model")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    yield site
    sys.modules.pop("tiny_models", None)


def run(*words):
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_an_installed_model_trains_updates_and_serves(site, cli, tmp_path):
    settings = ["--set", "epochs=1", "--set", "hidden=3", "--set", "activation=tanh"]
    run("-m", "nextlike", "fit", CLEAN, "--model", "mine", *settings, "-o", "model")
    assert b"tiny_models" not in (tmp_path / "model").read_bytes()
    later = clean().tail(3).assign(user_id="newcomer", item_id=["i01", "i02", "brand-new"])
    later.to_csv("later.csv", index=False)
    assert cli("update", "model", "later.csv").code == 0

    model = nextlike.load("model")
    assert {"hidden": 3, "activation": "Tanh"}.items() <= model.inspect()["settings"].items()
    with serving(model, tmp_path) as server:
        answer = server.http.post("/recommend", json={"user": "newcomer", "k": 3})
    assert answer.status_code == 200, answer.text
    assert all(item in answer.text for item in model.recommend("newcomer", k=3).item)
    assert not (tmp_path / "imported").exists()


def test_help_imports_neither_torch_nor_a_plugin(site, tmp_path):
    assert "torch" not in run("-X", "importtime", "-m", "nextlike", "--help").stderr
    assert not (tmp_path / "imported").exists()


def test_a_broken_package_spoils_only_its_own_model(site, cli):
    listing = cli("models")
    assert listing.code == 0
    listed = set(pd.read_csv(io.StringIO(listing.out)).model)
    assert {"mine", "fatrec"} <= listed and not {"broken", "function"} & listed
    assert "no_such_library" in listing.err
    assert "broken_models:Model" in cli("fit", CLEAN, "--model", "broken").refusal()
    assert "must be a class" in cli("fit", CLEAN, "--model", "function").refusal()
    assert "mine" in cli("fit", CLEAN, "--model", "mien").refusal()
    assert "Hidden units" in cli("models", "mine").out
    assert "Hidden units" not in cli("models", "popular").out


def test_two_packages_cannot_share_a_name(site, cli):
    install(site, "other_models", PLUGIN, mine="Mlp")
    os.utime(site, (0, 0))  # importlib caches a folder's listing by its time
    assert "other_models:Mlp and tiny_models:Mlp" in cli("models", "mine").refusal()


class Sequential(NextItemModel):
    def encode_steps(self, steps):
        return steps.cumsum(1)


class Click(ClickModel):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes, summary_width=settings.width)

    def summarize_history(self, state, slot, item):
        return state.outputs.flatten(0, 1)[slot] * item


class Linear(FieldModel):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.linear = nn.Linear(self.size, 1)

    def combine(self, fields, first_order, candidates):
        return first_order + self.linear(fields.flatten(1)).squeeze(1)


class Bias(Model):
    tasks = frozenset({LIKE})
    reads_history = False

    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.items = nn.Embedding(sizes.items, 1)

    def item_vectors(self, items):
        return self.items(items.abs())

    def like(self, state, candidates, vectors):
        return vectors[candidates.vector, 0]


@pytest.mark.parametrize("model_class", [Sequential, Click, Linear, Bias])
def test_a_registered_model_loads_only_where_it_is_registered(model_class, cli):
    nextlike.register_model("mine", model_class)
    model = nextlike.fit(CLEAN, model="mine", output="model", **QUICK)
    assert_same(nextlike.load("model").recommend(all=True), model.recommend(all=True), 0)
    later = clean().tail(1).assign(user_id="newcomer", item_id="brand-new")
    assert len(model.update(later).forget("u01").recommend("newcomer")) == 10
    registry._registered.clear()
    refusal = cli("inspect", "model").refusal()
    assert "'mine'" in refusal and "register_model" in refusal and "Install" in refusal


class Regularised(NextItemModel):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.layers = nn.Sequential(nn.BatchNorm1d(settings.width), *(nn.Dropout(0.02) for _ in range(20)))

    def encode_steps(self, steps):
        return self.layers(steps.flatten(0, 1)).view_as(steps)


def test_pytorchs_own_dropout_and_batch_norm_work(tmp_path, monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)  # with one, steps never run at the same time
    monkeypatch.setattr(stepping, "SMALLEST_OVERLAPPED", 1)
    nextlike.register_model("mine", Regularised)
    for name in ("first", "second"):
        nextlike.fit(CLEAN, model="mine", output=tmp_path / name, settings={"epochs": 1, "refit": 0}, quiet=True)
    arrays = read_model(tmp_path / "first")[1]
    assert arrays["network.layers.0.running_mean"].any()
    np.testing.assert_equal(read_model(tmp_path / "second")[1], arrays)


@pytest.mark.parametrize("older", [1.0, None])
def test_a_setting_added_later_never_changes_a_saved_models_answers(older, tmp_path):
    class Scaled(Sequential):
        @dataclass(frozen=True)
        class Settings(Sequential.Settings):
            scale: float = setting(-1.0, "Multiplies the states.", minimum=-1, older=older)

        def encode_steps(self, steps):
            return self.settings.scale * super().encode_steps(steps)

    nextlike.register_model("mine", Sequential)
    model = nextlike.fit(CLEAN, model="mine", output=tmp_path / "model", **QUICK)
    nextlike.register_model("mine", Scaled)
    if older is None:
        with pytest.raises(NextlikeError, match=r"settings\.scale is missing"):
            nextlike.load(tmp_path / "model")
    else:
        history = ["i01", "i02"]
        assert_same(nextlike.load(tmp_path / "model").recommend(history=history), model.recommend(history=history))


def with_setting(annotation, value, base=Sequential.Settings, decorate=True):
    settings = type("Settings", (base,), {"__annotations__": {"size": annotation}, "size": value})
    return type("Mine", (Sequential,), {"Settings": dataclass(frozen=True)(settings) if decorate else settings})


@pytest.mark.parametrize(
    ("name", "model_class", "cause"),
    [
        ("fatrec", Sequential, "built-in"),
        ("../mine", Sequential, "cannot name"),
        (Sequential, "mine", "cannot name"),
        ("mine", nn.Linear, "must be a class"),
        ("mine", type("Bare", (Model,), {}), "tasks"),
        ("mine", with_setting(int, 3), r"setting\(default"),
        ("mine", with_setting(int, setting(3, "Size."), decorate=False), "@dataclass"),
        ("mine", with_setting(int, setting(3, "Size."), base=Model.Settings), "must extend"),
        ("mine", with_setting(list, setting((), "Size.")), "must be a bool"),
        ("mine", with_setting(str, setting("big", "Size.")), "with choices"),
    ],
)
def test_a_mistake_is_refused_at_registration(name, model_class, cause):
    with pytest.raises(NextlikeError, match=cause):
        nextlike.register_model(name, model_class)


def test_a_baselines_name_is_refused():
    with pytest.raises(NextlikeError, match="built-in"):
        nextlike.register_model("recently-popular", Sequential)


def test_compare_trains_again_when_a_name_gets_another_network(tmp_path):
    options = {"models": ["mine"], "seeds": 1, "settings": {"epochs": 1}, "output": tmp_path / "out.csv", "quiet": True}
    parameters = []
    for model_class in (Sequential, Regularised):
        nextlike.register_model("mine", model_class)
        parameters.append(nextlike.compare(CLEAN, **options).means.loc["mine", "parameters"])
    assert parameters[0] != parameters[1]


class Personal(Sequential):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.users = nn.Sequential(nn.Embedding(sizes.users, 4), nn.Linear(4, 3))


def test_only_tensors_with_a_row_a_user_are_erased(tmp_path):
    nextlike.register_model("personal", Personal)
    model = nextlike.fit(CLEAN, model="personal", settings={"epochs": 1}, quiet=True)
    model.forget("u17").save(tmp_path / "model", histories=False)
    arrays = read_model(tmp_path / "model")[1]
    assert arrays["network.users.1.weight"].all()
    assert not arrays["network.users.0.weight"][1:].any()
