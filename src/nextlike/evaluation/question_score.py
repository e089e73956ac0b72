"""How the model and a simple method did on one question, such as completing carts."""

from typing import Any, NamedTuple


class QuestionScore(NamedTuple):
    metric: str  # higher is better
    model: float
    baseline: str  # the simple method's name
    baseline_value: float
    n: int  # the cases that were scored

    def to_json(self) -> dict[str, Any]:
        numbers = {"model": float(self.model), "baseline_value": float(self.baseline_value), "n": int(self.n)}
        return self._asdict() | numbers
