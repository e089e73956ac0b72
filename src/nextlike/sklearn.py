"""The table models as a scikit-learn classifier."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.experiments.fitting import fit

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("nextlike.sklearn needs scikit-learn 1.6 or later: pip install 'nextlike[sklearn]'") from error

_OWN_NAME = re.compile(r"\bx(\d+)(?:_code)?\b")


class NextlikeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of two classes. Columns may hold numbers, categories, lists, dates, text and missing values.

    Every column is a feature, typed by its values and never by its name. Whole numbers are amounts, unless their
    column is a pandas category. `model` and `settings` are as in `nextlike.fit`, and `model_` is what that returns.
    """

    def __init__(
        self,
        model: str = "arfm",
        settings: Mapping[str, object] | None = None,
        minutes: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.settings = settings
        self.minutes = minutes
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        rows = self._rows(X, reset=True)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(rows, y)
        check_classification_targets(y)
        classes, label = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            found = "1 class" if len(classes) == 1 else f"{len(classes)} classes: use OneVsRestClassifier"
            raise ValueError(f"Only binary classification is supported, and y has {found}.")
        # nextlike reads meaning into names, so it sees only these. One that ends in _code holds categories.
        names = [f"x{at}{'_code' * isinstance(kind, pd.CategoricalDtype)}" for at, kind in enumerate(rows.dtypes)]
        with self._naming_columns():
            self.model_ = fit(
                rows.set_axis(names, axis=1).assign(y=label),
                label_col="y",
                context=names,
                model=self.model,
                settings=self.settings,
                minutes=self.minutes,
                seed=self._seed(),
                quiet=True,
            )
        importance = self.model_.inspect().get("importance", {})
        self.classes_, self._names = classes, names
        self.feature_importances_ = np.array([importance.get(name, 0.0) for name in names])
        return self

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        rows = self._rows(X, reset=False).set_axis(self._names, axis=1)
        with self._naming_columns():
            like = self.model_.predict(rows)["like"].to_numpy(np.float64)
        return np.column_stack([1 - like, like])

    def predict(self, X: Any) -> Array:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _rows(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame) or hasattr(X, "to_pandas"):
            rows = X if isinstance(X, pd.DataFrame) else X.to_pandas()
        else:
            rows = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False, estimator=self, input_name="X"))
        validate_data(self, rows, reset=reset, skip_check_array=True)
        return rows.reset_index(drop=True)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    @contextmanager
    def _naming_columns(self) -> Iterator[None]:
        """Messages call the columns what the user calls them."""
        given = {str(at): name for at, name in enumerate(getattr(self, "feature_names_in_", ()))}
        try:
            yield
        except NextlikeError as error:
            raise NextlikeError(_OWN_NAME.sub(lambda own: given.get(own[1], own[0]), str(error))) from None
