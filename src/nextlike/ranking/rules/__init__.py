"""The re-rank stage. One file a rule."""

from collections.abc import Mapping
from typing import Any

from nextlike.ranking.rules.base import Reranker, Rule, RuleContext
from nextlike.ranking.rules.boost import Boost
from nextlike.ranking.rules.layout import Layout
from nextlike.ranking.rules.rank_by import RankByLike, RankByProduct
from nextlike.ranking.rules.tail import Tail

# In the order in which they are applied.
RULES: list[type[Rule]] = [
    RankByLike,
    Tail,
    RankByProduct,
]


def make_rules(options: Mapping[str, Any], context: RuleContext) -> tuple[Rule, ...]:
    """The rules that these options of `recommend` or `evaluate` switch on."""
    given = [kind for kind in RULES if options.get(kind.option) is not None]
    rules = [kind.from_option(options[kind.option], context) for kind in given]
    return tuple(rule for rule in rules if rule is not None)


def order_rules(rules: tuple[Rule, ...], boost: Boost | None, layout: Layout | None) -> tuple[Reranker, ...]:
    """Add those of a rules file. A boost comes early, so that a boosted item can be a candidate of `RankByProduct`."""
    ordered: list[Reranker] = list(rules)
    if boost is not None:
        replaces_keys = bool(rules) and isinstance(rules[0], RankByLike)
        ordered.insert(1 if replaces_keys else 0, boost)
    if layout is not None:
        ordered.append(layout)
    return tuple(ordered)
