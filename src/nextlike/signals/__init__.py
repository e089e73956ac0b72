"""Signals: counts that retrieve and describe items beside the network. One file each."""

from collections.abc import Iterable, Mapping

from nextlike.signals.base import Signal, TrainingEvents
from nextlike.signals.buyers import Buyers
from nextlike.signals.content import Content
from nextlike.signals.cooccurrence import Cooccurrence
from nextlike.signals.cycles import Cycles
from nextlike.signals.ease import Ease
from nextlike.signals.event_types import EventTypes
from nextlike.signals.placement import Placement
from nextlike.signals.repeats import Repeats
from nextlike.signals.trend import Trend

# A new fit uses those that its model and its log call for. A saved model keeps those that it was fitted with.
SIGNALS: list[type[Signal]] = [
    Cooccurrence,
    Ease,
    Content,
    Trend,
    Placement,
    Repeats,
    Cycles,
    EventTypes,
    Buyers,
]

Signals = Mapping[str, Signal]  # fitted ones, by name


def fit_signals(events: TrainingEvents, kinds: Iterable[type[Signal]] = SIGNALS) -> Signals:
    return {kind.name: kind.fit(events) for kind in kinds if kind.suits(events)}


def update_signals(signals: Signals, events: TrainingEvents) -> Signals:
    return {name: signal.update(events) for name, signal in signals.items()}
