"""The re-rank stage. One file a rule."""

from collections.abc import Mapping
from typing import Any

from nextlike.ranking.rules.base import Rule, RuleContext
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
