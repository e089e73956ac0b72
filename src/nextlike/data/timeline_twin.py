"""The tensor twin of `Timeline`, for the step that predicts one user's future. An ONNX export traces it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates, History, Tokens
from nextlike.data.fields import Fields
from nextlike.data.histories import Histories
from nextlike.data.statistics import ITEM_STATISTICS, Statistics
from nextlike.data.tensor_events import TensorEvents
from nextlike.data.timeline import FIRST_BASKET, GAPS, LOOK_BACK, NO_GAP, START, Timeline


class LastStep(NamedTuple):
    """What is known of the user at the step that predicts their future."""

    history: History
    statistics: Tensor  # [USER_STATISTICS]
    activity: Tensor  # [1]


class TimelineTwin(nn.Module):
    """The window is always of full length, padded on the right, so that the network's shapes are fixed."""

    def __init__(self, statistics: Statistics, visitor: Histories, *, window: int, ordered: bool) -> None:
        """`visitor` is one user with no events."""
        super().__init__()
        self.window, self.ordered = window, ordered
        self.mean, self.spread, self.like_rate = map(float, statistics.typical)

        items = len(statistics.item_counts)
        zeros = np.zeros(items, np.int64)
        timeline = Timeline(visitor, statistics)
        every_item = timeline.candidates(zeros, zeros, zeros, np.arange(items), Fields.blank(items))
        self.item_statistics = nn.Buffer(every_item.statistics[:, :ITEM_STATISTICS].clone())
        self.popularity = nn.Buffer(every_item.aging[:, 1].clone())

        every_count = np.arange(statistics.user_counts.max() + 2)
        self.activity = nn.Buffer(torch.from_numpy(statistics.activity(every_count)))
        self.look_back = nn.Buffer(torch.tensor(LOOK_BACK))
        self.gap_edges = nn.Buffer(2 ** torch.arange(1, GAPS - FIRST_BASKET - 1, dtype=torch.float64) - 1)

    def forward(self, events: TensorEvents, user_fields: Tokens) -> LastStep:
        if not self.ordered:
            events = events.in_canonical_order()
        is_read = events.in_history
        step, last_step = events.count_baskets(is_read)
        first_step = (last_step + 1 - self.window).clamp(min=0)

        graded = ~events.grade.isnan()
        grade = torch.where(graded, ((events.grade - self.mean) / self.spread).clamp(-6.0, 6.0), 0)
        item_mean = self.item_statistics.index_select(0, events.item)[:, 0]
        surprise = torch.where(graded, grade - item_mean, 0)
        liking = torch.where(graded, (events.liked - self.like_rate) * 2, 0)
        values = torch.stack([surprise, events.strength.clamp(1.0, 1e6).log() / 4], dim=1)
        basket_size = events.sum_by_basket(is_read.float()).clamp(min=1.0)
        share = basket_size.rsqrt().index_select(0, events.basket)

        # With nothing to read, the skipped events go to the last step, which is then padding.
        in_window = is_read & (step + 1 >= first_step)
        kept = (in_window | (last_step == 0)).nonzero()[:, 0]
        torch._check(kept.shape[0] > 0)
        kept_events = events.select(kept)
        slot = torch.where(in_window, step + 1 - first_step, self.window - 1)
        steps = (first_step + torch.arange(self.window)).minimum(last_step)
        history = History(
            gap=self._bucket_gaps(events.time, (step + 1) * is_read, steps)[None],
            length=(last_step + 1 - first_step)[None],
            user_fields=user_fields,
            slot=slot.index_select(0, kept),
            vector=kept_events.item,
            level=kept_events.level,
            values=values.index_select(0, kept),
            share=share.index_select(0, kept),
            details=Tokens(kept_events.detail_tokens, kept_events.detail_weights),
        )

        in_span = (step >= last_step - self.look_back[:, None]) & (step < last_step)
        sums = in_span.float() @ torch.stack([graded.float(), surprise, grade, liking, grade * grade], dim=1)
        activity = self.activity.index_select(0, last_step.clamp(max=len(self.activity) - 1)[None])
        return LastStep(history, _compute_user_statistics(sums), activity)

    def _bucket_gaps(self, time: Tensor, reading_step: Tensor, steps: Tensor) -> Tensor:
        """The gap of each of the `steps`. `reading_step` is the step that reads each event, or 0."""
        time_of_step = time.scatter(0, reading_step, time)
        now = time_of_step.index_select(0, steps)
        seconds = now - time_of_step.index_select(0, (steps - 1).clamp(min=0))
        bucket = GAPS - 1 - (seconds[:, None] < self.gap_edges).sum(1)
        bucket = bucket.masked_fill(steps == 1, FIRST_BASKET)
        bucket = bucket.masked_fill(now.isnan(), NO_GAP)
        return bucket.masked_fill(steps == 0, START)

    def candidates(self, last_step: LastStep, item: Tensor, context: Tokens) -> Candidates:
        """As `Timeline.candidates`."""
        rows, user_fields = item.shape[0], last_step.history.user_fields
        statistics = [self.item_statistics.index_select(0, item), last_step.statistics.expand(rows, -1)]
        aging = [last_step.activity.expand(rows), self.popularity.index_select(0, item)]
        return Candidates(
            slot=(last_step.history.length - 1).expand(rows),
            item=item,
            vector=item,
            user=torch.zeros_like(item),
            user_fields=Tokens(user_fields.tokens.expand(rows, -1), user_fields.weights.expand(rows, -1)),
            context=context,
            statistics=torch.cat(statistics, dim=1),
            aging=torch.stack(aging, dim=1),
        )


def _compute_user_statistics(sums: Tensor) -> Tensor:
    """`sums` has a row for each span of `LOOK_BACK`: the count, surprise, grade, liking and squared grade."""
    counts = sums[:, :1]
    means = sums[:, 1:] / (counts + 1.5)
    variance = means[0, 3:] - means[0, 1:2].square()
    spread = (variance.clamp(min=0.0) + 0.01).sqrt() - 0.1
    return torch.cat([means[:, :3].flatten(), spread, counts[0].log1p() / 4])
