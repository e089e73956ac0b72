"""How much work a fit does around its network. A small `--minutes` lowers it."""

from dataclasses import dataclass, replace
from typing import Self

from nextlike.data.baskets import MAX_DISTANCE
from nextlike.specs.base import Sizes

EASE_FEWEST_STEPS = 20  # in ordered histories of fewer baskets, EASE adds nothing to the co-occurrence

# The cases of one held-out part that the blend and the ranker learn from.
MOST_CASES = 8_000
USUAL_FEWEST_CASES = 2_000
MOST_SCORES = 200_000_000  # cases times items
FEWEST_CASES = 300  # at the least effort


@dataclass(frozen=True)
class Effort:
    """The default is that of a fit with no limit on its time."""

    case_share: float = 1.0  # of the usual number of held-out cases, which the blend and the rankers learn from
    tested_users: int | None = None  # the most, if that is fewer than usual
    learns_ranker: bool = True
    learns_from_test: bool = True  # whether the rankers learn from the test events too, once those are scored
    other_questions: bool = True  # whether carts and new items get rankers, and the further questions are scored
    counts_for_test: bool = True  # if not, the test uses the item graphs of the training events
    counts_at_end: bool = True  # if not, so does the finished model
    reach: int = MAX_DISTANCE  # the baskets within which items co-occur
    ease: bool = True
    content: bool = True  # whether items are compared by their features

    def scale_cases(self, usual: int) -> int:
        return max(round(self.case_share * usual), min(usual, FEWEST_CASES))

    def lower_to(self, other: Self, *, has_learned: bool) -> Self:
        """Lower what can still change once a fit has trained, and perhaps learned its blend and rankers."""
        lowered = replace(
            self,
            learns_from_test=self.learns_from_test and other.learns_from_test,
            counts_for_test=self.counts_for_test and other.counts_for_test,
        )
        if has_learned:
            return lowered
        return replace(
            lowered,
            case_share=min(self.case_share, other.case_share),
            learns_ranker=self.learns_ranker and other.learns_ranker,
            other_questions=self.other_questions and other.other_questions,
        )

    def describe(self) -> list[str]:
        """What it leaves out."""
        savings = {
            f"at most {self.tested_users or 0:,} users are tested": self.tested_users is not None,
            "no learned ranker": not self.learns_ranker,
            "the ranker learns from fewer events": self.learns_ranker and not self.learns_from_test,
            "no ranker for carts or new items": not self.other_questions,
            f"co-occurrence within {self.reach} baskets": self.reach < MAX_DISTANCE,
            "no EASE": not self.ease,
            "no similarity of features": not self.content,
            "the held-out events are not in the co-occurrence": not self.counts_at_end,
        }
        return [saving for saving, applies in savings.items() if applies]


# From the most to the least. Each gives up what costs most for what it adds.
FULL_EFFORT = Effort()
HIGH_EFFORT = replace(FULL_EFFORT, tested_users=2_000, learns_from_test=False, counts_for_test=False)
MEDIUM_EFFORT = replace(HIGH_EFFORT, case_share=0.5, tested_users=1_000)
LOW_EFFORT = replace(MEDIUM_EFFORT, other_questions=False, tested_users=500)
LOWER_EFFORT = replace(LOW_EFFORT, case_share=0.25, tested_users=200, reach=20)
BLEND_ONLY = replace(LOWER_EFFORT, case_share=0.1, learns_ranker=False, reach=10)
ONE_COUNT = replace(BLEND_ONLY, case_share=0.0, tested_users=100, counts_at_end=False)
LEAST_EFFORT = replace(ONE_COUNT, ease=False, content=False)
EFFORTS = [FULL_EFFORT, HIGH_EFFORT, MEDIUM_EFFORT, LOW_EFFORT, LOWER_EFFORT, BLEND_ONLY, ONE_COUNT, LEAST_EFFORT]


def wants_ease(sizes: Sizes) -> bool:
    return not sizes.ordered or sizes.typical_steps >= EASE_FEWEST_STEPS


def count_usual_cases(items: int) -> int:
    return min(max(MOST_SCORES // items, USUAL_FEWEST_CASES), MOST_CASES)
