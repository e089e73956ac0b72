"""Put a call's notes in the frame that it returns, as `frame.attrs["notes"]`."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import ParamSpec

import pandas as pd

from nextlike.runtime.notes import collect_notes

P = ParamSpec("P")


def with_notes(function: Callable[P, pd.DataFrame]) -> Callable[P, pd.DataFrame]:
    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> pd.DataFrame:
        with collect_notes() as notes:
            frame = function(*args, **kwargs)
        frame.attrs["notes"] = notes
        return frame

    return call


def with_stream_notes(function: Callable[P, Iterator[pd.DataFrame]]) -> Callable[P, Iterator[pd.DataFrame]]:
    """All frames of a stream share one list of notes, which is complete once the stream has ended."""

    @wraps(function)
    def stream(*args: P.args, **kwargs: P.kwargs) -> Iterator[pd.DataFrame]:
        frames = function(*args, **kwargs)
        notes: list[str] = []
        while True:
            with collect_notes() as new_notes:  # not around the yield, where the caller's own code runs
                frame = next(frames, None)
            notes.extend(new_notes)
            if frame is None:
                return
            frame.attrs["notes"] = notes
            yield frame

    return stream
