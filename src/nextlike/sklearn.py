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

_INTERNAL_NAME = re.compile(r"\bx(\d+)(?:_code)?\b")


class NextlikeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of two classes. Columns may hold numbers, categories, lists, dates, text and missing values.

    Every column is a feature, typed by its values and never by its name. Whole numbers are amounts, unless their
    column is a pandas category.

    Args:
        model: A model of tables, as `nextlike models` lists them.
        settings: The model's settings, as in `nextlike.fit`.
        minutes: The most time that a fit may take.
        random_state: A seed, or where to draw one from.

    Attributes:
        model_: The fitted `nextlike.Recommender`.
        classes_: The two classes.
        feature_importances_: For each column, the rise in validation log loss when it is shuffled.

    Example:
        NextlikeClassifier(model="deepfm").fit(X_train, y_train).predict_proba(X_test)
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
        """Train the classifier.

        Args:
            X: A frame or an array of features.
            y: Each row's class.

        Example:
            classifier.fit(X_train, y_train)
        """
        rows = self._to_frame(X, reset=True)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(rows, y)
        check_classification_targets(y)
        classes, label = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            found = "1 class" if len(classes) == 1 else f"{len(classes)} classes: use OneVsRestClassifier"
            raise ValueError(f"Only binary classification is supported, and y has {found}.")
        names = [_name_column(position, dtype) for position, dtype in enumerate(rows.dtypes)]
        with self._use_given_names():
            self.model_ = fit(
                rows.set_axis(names, axis=1).assign(y=label),
                label_col="y",
                context=names,
                model=self.model,
                settings=self.settings,
                minutes=self.minutes,
                seed=self._choose_seed(),
                quiet=True,
            )
        importance = self.model_.inspect().get("importance", {})
        self.classes_ = classes
        self._names = names
        self.feature_importances_ = np.array([importance.get(name, 0.0) for name in names])
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probabilities of the two classes, in the order of `classes_`.

        Args:
            X: Rows with the columns that `fit` saw.

        Example:
            classifier.predict_proba(X_test)[:, 1]
        """
        check_is_fitted(self, "model_")
        rows = self._to_frame(X, reset=False).set_axis(self._names, axis=1)
        with self._use_given_names():
            like = self.model_.predict(rows)["like"].to_numpy(np.float64)
        return np.column_stack([1 - like, like])

    def predict(self, X: Any) -> Array:
        """Return each row's likelier class.

        Args:
            X: Rows with the columns that `fit` saw.

        Example:
            classifier.predict(X_test)
        """
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _to_frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            rows = X
        elif hasattr(X, "to_pandas"):
            rows = X.to_pandas()
        else:
            rows = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False, estimator=self, input_name="X"))
        validate_data(self, rows, reset=reset, skip_check_array=True)
        return rows.reset_index(drop=True)

    def _choose_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    @contextmanager
    def _use_given_names(self) -> Iterator[None]:
        """Put the user's column names in the block's error messages."""
        given = {str(position): name for position, name in enumerate(getattr(self, "feature_names_in_", ()))}
        try:
            yield
        except NextlikeError as error:
            message = _INTERNAL_NAME.sub(lambda match: given.get(match[1], match[0]), str(error))
            raise NextlikeError(message) from None


def _name_column(position: int, dtype: object) -> str:
    """nextlike guesses from column names, so it gets neutral ones. A name that ends in _code means categories."""
    return f"x{position}_code" if isinstance(dtype, pd.CategoricalDtype) else f"x{position}"
