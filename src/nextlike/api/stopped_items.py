"""Keep the items that stopped selling out of `similar` and carts."""

from dataclasses import replace

import numpy as np

from nextlike.api.parts import Parts
from nextlike.data.events import LATEST, NO_TIME
from nextlike.data.fields import Array
from nextlike.options import Options
from nextlike.ranking.pipeline import Request
from nextlike.ranking.stopped import find_stopped


def leave_out_stopped(request: Request, parts: Parts, options: Options, at: Array | None = None) -> Request:
    """The request without those items, unless `include_stopped`, `among` or a pin asks for them.

    Args:
        request: As the options describe it.
        parts: The model.
        options: Those of the call.
        at: The times that the call names, if any. An item must have stopped at both the first and the last of them.
    """
    if options["include_stopped"] or options["among"] is not None:
        return request
    if parts.preprocessor.schema.has_ratings:  # a film that nobody rates any more can still be watched
        return request
    ranker = parts.ranker
    stopped = ranker.stopped
    if at is not None and len(at):
        times = np.where(at == NO_TIME, LATEST, at)
        ends = {int(times.min()), int(times.max())}
        stopped = np.logical_and.reduce([find_stopped(ranker.time_counts, len(stopped), now) for now in ends])
    if not stopped.any():
        return request
    allowed = ~stopped if request.pinned is None else ~stopped | request.pinned
    if request.filters.allowed is not None:
        allowed &= request.filters.allowed
    return replace(request, filters=replace(request.filters, allowed=allowed))
