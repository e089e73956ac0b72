"""Count a model's data again after `update` or `forget`. A large log's item graphs are patched where it changed."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nextlike.api.parts import Parts
from nextlike.api.problem import Problem
from nextlike.api.training_data import TrainingData
from nextlike.data import events as event_store
from nextlike.data.cooccurrence import join_relations
from nextlike.data.events import Events, Kind
from nextlike.data.fields import Array
from nextlike.data.graph_changes import Backlog, GraphChange
from nextlike.data.histories import EventView
from nextlike.data.recounting import patch_ease_weights, patch_neighbours
from nextlike.models.base import Model
from nextlike.models.sequence import SequenceModel
from nextlike.signals.base import Signal
from nextlike.signals.cooccurrence import Cooccurrence
from nextlike.signals.ease import Ease


def recount(parts: Parts, problem: Problem) -> TrainingData:
    """The statistics and the signals of the model of `parts`, on all events of `problem`."""
    view = EventView(problem.histories)
    model_class = type(parts.ranker.model.members[0])
    earlier = parts.ranker.signals or {}
    cooccurrence, ease = earlier.get(Cooccurrence.name), earlier.get(Ease.name)
    if not isinstance(cooccurrence, Cooccurrence) or len(problem.histories.events) <= event_store.BLOCK:
        return TrainingData.of(problem, view, model_class, earlier)
    counts = view.counts(lambda block: block.taken, "item", len(problem.item_fields))
    change = _find_change(parts, cooccurrence.backlog, view, counts)
    if change is None:
        return TrainingData.of(problem, view, model_class, earlier)

    neighbours = patch_neighbours(cooccurrence.neighbours, view, counts, change, ordered=problem.ordered)
    patched: dict[str, Signal] = {
        Cooccurrence.name: replace(cooccurrence, neighbours=neighbours, backlog=change.backlog)
    }
    if isinstance(ease, Ease):
        patched[Ease.name] = replace(ease, weights=patch_ease_weights(ease.weights, view, neighbours["around"], change))
    others = {name: signal for name, signal in earlier.items() if name not in patched}
    data = TrainingData.of(problem, view, model_class, others, neighbours=neighbours)
    signals = {name: patched.get(name) or data.signals[name] for name in earlier}
    return data._replace(signals=signals)


def show_recounted(data: TrainingData, model: Model, earlier_counts: Array, rng: np.random.Generator) -> None:
    """`data.show`. After a patch, a network that reads only the new items' neighbours is spared the others'."""
    reads_whole_graph = type(model.members[0]).observe is not SequenceModel.observe
    cooccurrence = data.signals.get(Cooccurrence.name)
    is_patched = isinstance(cooccurrence, Cooccurrence) and cooccurrence.backlog is not None
    if data.events is None or not is_patched or reads_whole_graph:
        data.show(model, rng)
        return
    is_new = np.pad(earlier_counts == 0, (0, data.events.items - len(earlier_counts)), constant_values=True)
    rows = np.flatnonzero(is_new).astype(np.int32)
    selection = sparse.csr_array((np.ones(len(rows), np.float32), (rows, rows)), shape=(len(is_new), len(is_new)))
    graph = join_relations({name: selection @ graph for name, graph in data.events.neighbours.items()})
    model.observe(data.statistics, graph, rng)


def _find_change(parts: Parts, backlog: Backlog | None, view: EventView, counts: Array) -> GraphChange | None:
    statistics = parts.ranker.statistics
    undone = view.counts(_is_undone, "item", len(counts))
    undone_before = EventView(parts.histories).counts(_is_undone, "item", len(counts))
    backlog = backlog or Backlog(statistics.item_counts, events=0)
    return GraphChange.find(backlog, statistics.item_counts, counts, has_lost=undone > undone_before)


def _is_undone(events: Events) -> Array:
    """Later purchases of the item could hide these in its count."""
    return events.kind >= Kind.CANCELLED.value
