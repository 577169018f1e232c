"""scikit-learn estimators on `find_activation`.

A search on a small table overfits its few validation rows, and its network never trains on them.
So the estimators train the winner again on other splits, and average those networks' predictions.
"""

import os
from dataclasses import dataclass, fields, make_dataclass, replace
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.utils import shuffle
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError:
    raise ImportError(
        'the estimators need scikit-learn: in minibfo\'s directory, pip install ".[sklearn]"'
    ) from None

from minibfo._common.validation import validate_integer
from minibfo.backend import Array
from minibfo.datasets.encoding import is_table
from minibfo.datasets.targets import TaskName
from minibfo.experiment.executors import BackendName
from minibfo.experiment.job import ProgressCallback
from minibfo.experiment.pipeline import find_activation
from minibfo.experiment.settings import Settings
from minibfo.model import Model

# The keywords that a refit shares with the search.
REFIT_KEYWORDS = ("protocol", "hidden", "batch_size", "weight_std", "backend", "scheduler")

# scikit-learn reads the parameters from the signature of `__init__`, which a dataclass generates.
_SettingKeywords: Any = make_dataclass(
    "_SettingKeywords",
    [(field.name, Any, None) for field in fields(Settings) if field.name != "task"],
    kw_only=True,
    repr=False,
    eq=False,
)


def _convert_to_float64(model: Model) -> Model:
    """Return a copy in float64: float32 rounding makes a prediction depend on the row count."""
    weights = [W.astype(np.float64) for W in model.network.weights]
    return replace(model, network=replace(model.network, weights=weights))


@dataclass(kw_only=True, repr=False, eq=False)
class _BFOEstimator(_SettingKeywords, BaseEstimator):
    hidden: tuple[int, ...] | None = (64, 64)
    trials: int | None = 16
    promotions: int | None = 3
    finalists: int | None = 2
    refits: int = 5
    quick: bool = False
    out: str | os.PathLike[str] | None = None
    backend: BackendName = "numpy"
    workers: int | None = 1  # the caller's `n_jobs` has the cores
    scheduler: str | None = None
    progress: ProgressCallback | None = None

    def _fit_models(self, X: Array, y: np.ndarray, task: TaskName) -> None:
        X = validate_data(self, X, skip_check_array=is_table(X), ensure_min_samples=2)
        keywords = {k: v for k, v in self.get_params(deep=False).items() if v is not None}
        refit_count = validate_integer("refits", keywords.pop("refits", None), 0)
        self.run_ = find_activation(X, y, task=task, hold_out_test=False, **keywords)
        self.activation_ = self.run_.activation
        models = [self.run_.model]
        if not isinstance(self.activation_, list):  # a job accepts no function for each layer
            seeds = [(self.seed or 0) + 1 + index for index in range(refit_count)]
            models += [self._refit_winner(X, y, seed) for seed in seeds]
        self.models_ = [_convert_to_float64(model) for model in models]

    def _refit_winner(self, X: Array, y: np.ndarray, seed: int) -> Model:
        """Train the winner on shuffled rows, of which the job holds out a different fifth."""
        result, (X, y) = self.run_.result, shuffle(X, y, random_state=seed)
        return find_activation(
            X,
            y,
            task=result["task"],
            hold_out_test=False,
            workers=1,
            seed=seed,
            activation=self.activation_,
            tune=False,
            final_steps=result["steps"],
            **result["hyperparameters"],
            **{name: getattr(self, name) for name in REFIT_KEYWORDS},
        ).model

    def _validate_features(self, X: Array) -> Array:
        check_is_fitted(self, "models_")
        return validate_data(self, X, reset=False, skip_check_array=is_table(X))


class BFOClassifier(ClassifierMixin, _BFOEstimator):
    """A neural network classifier that searches for its activation function.

    Parameters
    ----------
    hidden : tuple of int, default (64, 64)
    trials : int, default 16
    promotions : int, default 3
    finalists : int, default 2
    workers : int, default 1
        These and all other keywords are those of `find_activation`, except `task`,
        `hold_out_test` and `compare`. None selects that function's default.
    refits : int, default 5
        The number of further networks with the winner's function and hyperparameters, each with
        other validation rows. There are none if each layer or neuron has its own function.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    activation_ : SoG, str, or a list with one for each hidden layer
    run_ : Run
        The search. Its model predicts indices into `classes_`.
    models_ : list of Model
        The networks whose predictions are averaged.
    """

    def fit(self, X: Array, y: Array) -> Self:
        """Search and train.

        Parameters
        ----------
        X : array of shape (rows, features), or DataFrame
            A DataFrame may hold text and missing values. Features need no scaling.
        y : array of shape (rows,)
            Class labels.

        Returns
        -------
        self
        """
        y = validate_data(self, y=y)
        check_classification_targets(y)
        classes, class_indices = np.unique(y, return_inverse=True)
        self._fit_models(X, class_indices, "classification")
        self.classes_ = classes
        return self

    def predict_proba(self, X: Array) -> np.ndarray:
        """Return the probabilities of `classes_` for the rows of `X`, shaped (rows, classes)."""
        X = self._validate_features(X)
        return np.mean([model.predict_proba(X) for model in self.models_], axis=0)

    def predict(self, X: Array) -> np.ndarray:
        """Return the most probable label for each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class BFORegressor(MultiOutputMixin, RegressorMixin, _BFOEstimator):
    """A neural network regressor that searches for its activation function.

    Its parameters and attributes are those of `BFOClassifier`, except `classes_`.
    """

    def fit(self, X: Array, y: Array) -> Self:
        """Search and train.

        Parameters
        ----------
        X : array of shape (rows, features), or DataFrame
            A DataFrame may hold text and missing values. Features need no scaling.
        y : array of shape (rows,) or (rows, outputs)

        Returns
        -------
        self
        """
        y = validate_data(self, y=y, multi_output=True, y_numeric=True)
        self._fit_models(X, y, "regression")
        return self

    def predict(self, X: Array) -> np.ndarray:
        """Return the values for the rows of `X`, shaped as the y of `fit`."""
        X = self._validate_features(X)
        return np.mean([model.predict(X) for model in self.models_], axis=0)
