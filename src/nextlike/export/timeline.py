"""`Timeline` for one user's future, in tensor operations."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates, History, Tokens
from nextlike.data.events import Kind
from nextlike.data.fields import Fields
from nextlike.data.histories import Histories
from nextlike.data.statistics import ITEM_STATISTICS
from nextlike.data.timeline import FIRST_BASKET, GAPS, LOOK_BACK, NO_GAP, START, Timeline
from nextlike.export.events import Past
from nextlike.ranking.ranker import Ranker


class Future(NamedTuple):
    """What is known of the user at the step that predicts their future."""

    history: History
    statistics: Tensor  # [USER_STATISTICS]
    activity: Tensor  # [1]


class TensorTimeline(nn.Module):
    """The window is always of full length, padded on the right, so that the network's shapes are fixed."""

    def __init__(self, ranker: Ranker, visitor: Histories) -> None:
        super().__init__()
        statistics, sizes = ranker.statistics, ranker.model.sizes
        self.window, self.ordered = ranker.model.settings.window, sizes.ordered
        self.mean, self.spread, self.like_rate = map(float, statistics.typical)
        item, zeros = np.arange(sizes.items), np.zeros(sizes.items, np.int64)
        every = Timeline(visitor, statistics).candidates(zeros, zeros, zeros, item, Fields.blank(sizes.items))
        self.target_encoding = nn.Buffer(every.statistics[:, :ITEM_STATISTICS].clone())
        self.popularity = nn.Buffer(every.aging[:, 1].clone())
        self.activity = nn.Buffer(torch.from_numpy(statistics.activity(np.arange(statistics.user_counts.max() + 2))))
        self.look_back = nn.Buffer(torch.tensor(LOOK_BACK))
        self.gap_edges = nn.Buffer(2 ** torch.arange(1, GAPS - FIRST_BASKET - 1, dtype=torch.float64) - 1)

    def forward(self, past: Past, user_fields: Tokens) -> Future:
        past = past if self.ordered else past.in_canonical_order()
        read = past.kind <= int(Kind.FOLLOW_UP)
        step, last = past.baskets_before(read)
        start = (last + 1 - self.window).clamp(min=0)

        graded = ~past.grade.isnan()
        grade = torch.where(graded, ((past.grade - self.mean) / self.spread).clamp(-6.0, 6.0), 0)
        surprise = torch.where(graded, grade - self.target_encoding.index_select(0, past.item)[:, 0], 0)
        liking = torch.where(graded, (past.liked - self.like_rate) * 2, 0)
        values = torch.stack([surprise, past.strength.clamp(1.0, 1e6).log() / 4], dim=1)
        share = past.per_basket(read.float()).clamp(min=1.0).rsqrt().index_select(0, past.basket)

        # With nothing to read, the skipped events go to the last step, which is then padding.
        inside = read & (step + 1 >= start)
        kept = (inside | (last == 0)).nonzero()[:, 0]
        torch._check(kept.shape[0] > 0)
        events = past.at(kept)
        history = History(
            gap=self._gaps(past.time, (step + 1) * read, (start + torch.arange(self.window)).minimum(last))[None],
            length=(last + 1 - start)[None],
            user_fields=user_fields,
            slot=torch.where(inside, step + 1 - start, self.window - 1).index_select(0, kept),
            vector=events.item,
            level=events.level,
            values=values.index_select(0, kept),
            share=share.index_select(0, kept),
            details=Tokens(events.detail_tokens, events.detail_weights),
        )
        spans = (step >= last - self.look_back[:, None]) & (step < last)
        sums = spans.float() @ torch.stack([graded.float(), surprise, grade, liking, grade * grade], dim=1)
        activity = self.activity.index_select(0, last.clamp(max=len(self.activity) - 1)[None])
        return Future(history, _user_statistics(sums), activity)

    def _gaps(self, time: Tensor, reader: Tensor, steps: Tensor) -> Tensor:
        """`reader` is the step that reads each event, or 0."""
        read_at = time.scatter(0, reader, time)
        now = read_at.index_select(0, steps)
        seconds = now - read_at.index_select(0, (steps - 1).clamp(min=0))
        bucket = (GAPS - 1 - (seconds[:, None] < self.gap_edges).sum(1)).masked_fill(steps == 1, FIRST_BASKET)
        return bucket.masked_fill(now.isnan(), NO_GAP).masked_fill(steps == 0, START)

    def candidates(self, future: Future, item: Tensor, context: Tokens) -> Candidates:
        rows = item.shape[0]
        return Candidates(
            slot=(future.history.length - 1).expand(rows),
            item=item,
            vector=item,
            user=torch.zeros_like(item),
            user_fields=Tokens(*(part.expand(rows, -1) for part in future.history.user_fields)),
            context=context,
            statistics=torch.cat(
                [self.target_encoding.index_select(0, item), future.statistics.expand(rows, -1)], dim=1
            ),
            aging=torch.stack([future.activity.expand(rows), self.popularity.index_select(0, item)], dim=1),
        )


def _user_statistics(sums: Tensor) -> Tensor:
    """From [spans, 5]."""
    means = sums[:, 1:] / (sums[:, :1] + 1.5)
    spread = ((means[0, 3:] - means[0, 1:2].square()).clamp(min=0.0) + 0.01).sqrt() - 0.1
    return torch.cat([means[:, :3].flatten(), spread, sums[0, :1].log1p() / 4])
