"""The scale of a column of ratings, and whether a later file's labels are still on the training data's."""

import numpy as np

from nextlike.data.events import Events, pack_pairs
from nextlike.errors import NextlikeError
from nextlike.ingest.labels.rules import LikeRule, RatingRule
from nextlike.parsing import names

# The top of a scale, and the lowest like on it: about 70% of the way up, as 3.5 is on five stars.
USUAL_SCALES = {1: 0.7, 2: 2, 3: 3, 5: 3.5, 7: 5, 10: 7, 20: 14, 100: 70}
_TOO_UNLIKELY = 1e-6
_RATINGS_A_USER = 3  # so many count as evidence, since one harsh user proves nothing
_MIN_RATINGS = 10
_MANY_ZEROS = 0.02


def scale_top(highest: float) -> int | None:
    """The top of the smallest usual scale that holds this rating."""
    return next((top for top in USUAL_SCALES if highest <= top), None)


def rating_scale(column: str, operands: list[float], lowest: float, highest: float) -> list[float] | None:
    """The bounds of the ratings. None for an amount that is cut at a threshold, such as minutes watched."""
    top = scale_top(max(highest, -lowest))
    if top is None:
        return None
    usual_rules = [[0.0 if lowest < 0 else USUAL_SCALES[top]]]
    if lowest >= 0 and top == 1:
        usual_rules.append([1])
    rank = names.RATING.rank(column)
    is_named_rating = (rank is not None and rank[0] < 2) or column in names.YES_NO  # a score may be of any size
    if not (operands in usual_rules or is_named_rating):
        return None
    return [-top if lowest < 0 else 0, top]


def require_same_labels(rule: LikeRule | None, stored: Events, later: Events, file: str) -> None:
    """Refuse labels that are within the rule's bounds and yet plainly mean something else."""
    if isinstance(rule, RatingRule) and rule.scale is not None:
        _require_same_scale(rule, stored, later, f"Column {rule.column} of {file}")
    elif rule is not None and rule.form == "events":
        typed = np.count_nonzero(later.liked >= 0)
        unknown = np.count_nonzero((later.liked >= 0) & (later.level == 0))
        if unknown > typed / 2:
            raise NextlikeError(
                f"Most event types in column {rule.column} of {file} are none that training had. "
                f"Write them as {', '.join(rule.values)}, or fit the model again."
            )


def _require_same_scale(rule: RatingRule, stored: Events, later: Events, where: str) -> None:
    rated = np.isfinite(later.grade)
    grades = stored.grade[stored.sampled_rows()]
    before = grades[np.isfinite(grades)]
    after = later.grade[rated]
    if not len(before) or not len(after):
        return
    top = scale_top(after.max()) or np.inf
    if after.min() == after.max():  # ratings that were all changed to the worst are no sign of thumbs
        own = stored[np.isin(stored.user, later.user, kind="table")]
        rated &= ~np.isin(pack_pairs(later.user, later.item), pack_pairs(own.user, own.item))
    evidence = np.bincount(later.user[rated]).clip(max=_RATINGS_A_USER).sum()
    chance_all_so_low = np.mean(before <= top) ** evidence
    is_lower_scale = chance_all_so_low < _TOO_UNLIKELY and top < before.max()
    has_new_zeros = before.min() > 0 and 1 < before.max() <= 10 and np.mean(after == 0) > _MANY_ZEROS
    if (is_lower_scale and evidence >= _MIN_RATINGS) or has_new_zeros:
        raise NextlikeError(
            f"{where} runs from {after.min():g} to {after.max():g}, and the model's ratings from {before.min():g} to "
            f"{before.max():g}: that looks like another scale. Convert the ratings, and leave a missing one blank; "
            "or fit the model again."
        )
