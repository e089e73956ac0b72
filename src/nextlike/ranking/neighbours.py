"""Similar items: lists by the cosine of the item vectors, through the same filters and rules as any list."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from nextlike.data.events import Events, spans
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories
from nextlike.ranking.chunking import choose_chunk_size
from nextlike.ranking.columns import Candidates
from nextlike.ranking.pipeline import Ranked, Request, rank
from nextlike.ranking.ranker import Ranker
from nextlike.ranking.scorer import Scorer
from nextlike.signals.cooccurrence import Cooccurrence
from nextlike.signals.query import Query

# Rules read the scores as log probabilities, so doubling an item is worth log(2) / 16 = 0.04 of cosine. A power of two
# rounds nothing.
LOGITS_PER_COSINE = 16
INDEX_CANDIDATES = 2048
ITEMS_A_CANDIDATE = 300  # a very large catalogue needs more


@torch.inference_mode()
def find_neighbours(ranker: Ranker, items: Array, request: Request) -> Ranked:
    """A list for each of the `items`, whose indices stand for the users. The scores are cosines."""
    size = choose_chunk_size(len(ranker.vectors), indexed=ranker.clusters is not None)
    parts = []
    for start in range(0, max(len(items), 1), size):
        chunk = items[start : start + size]
        scorer = Scorer(partial(_score, ranker, chunk), ranker.statistics.item_counts, repeats=True)
        if ranker.clusters is not None and len(chunk):
            scorer = scorer._replace(score_candidates=partial(_score_candidates, ranker, chunk))
        ranked = rank(scorer, _make_empty_histories(len(chunk)), request)
        parts.append(ranked._replace(user=start + ranked.user, score=ranked.score / LOGITS_PER_COSINE))
    return Ranked._make(np.concatenate(column) for column in zip(*parts, strict=True))


def _score(ranker: Ranker, items: Array, query: Query) -> Tensor:
    vectors, lengths = ranker.vectors, ranker.vector_lengths
    directions = vectors[items] / lengths[items, None]
    scores = (directions @ vectors.T).div_(lengths).mul_(LOGITS_PER_COSINE)
    scores.masked_fill_(torch.from_numpy(~ranker.recommendable), -torch.inf)
    scores[np.arange(len(items)), items] = -torch.inf
    return scores


def _score_candidates(ranker: Ranker, items: Array, query: Query, joined: Array) -> tuple[Candidates, Tensor]:
    """The candidates are the index's, and the items' neighbours by co-occurrence, from which the vectors started."""
    search, lengths = ranker.direction_search, ranker.vector_lengths.numpy()
    directions = torch.from_numpy(ranker.vectors.numpy()[items] * (LOGITS_PER_COSINE / lengths[items, None]))
    near, far = search.find(directions, max(INDEX_CANDIDATES, len(lengths) // ITEMS_A_CANDIDATE))
    pairs = [joined, near]
    cooccurrence = (ranker.signals or {}).get(Cooccurrence.name)
    if isinstance(cooccurrence, Cooccurrence):
        graph = cooccurrence.neighbours["around"]
        entries, row = spans(graph.indptr[items], graph.indptr[items + 1])
        pairs.append(row * len(lengths) + graph.indices[entries])
    columns = Candidates(pairs, far, len(items), len(lengths), sample=None)

    scores = search.multiply(directions, columns.items)
    values = scores.numpy()
    values /= columns.select(lengths)
    columns.mask_others(values)
    values[:, ~columns.select(ranker.recommendable)] = -np.inf
    values[np.arange(len(items)), columns.locate(items)] = -np.inf
    return columns, scores


def _make_empty_histories(count: int) -> Histories:
    nothing = np.zeros(0, np.int32)
    return Histories(Events.build(count, nothing, nothing), Fields.blank(count), np.zeros(count, np.int32))
