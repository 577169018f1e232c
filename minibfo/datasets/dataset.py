"""`prepare`: from a user's arrays to a validated, split and scaled `Dataset`."""

import hashlib
import zlib
from dataclasses import dataclass, replace

import numpy as np

from minibfo._common.validation import validate_choice, validate_integer
from minibfo.backend import Array
from minibfo.datasets import format1, preprocessing
from minibfo.datasets.arrays import (
    validate_features,
    validate_labels,
    validate_values,
)
from minibfo.datasets.encoding import Encoding, encode_features, is_table
from minibfo.datasets.preprocessing import Scaling
from minibfo.datasets.splits import compute_quantile_strata, select_held_out_rows
from minibfo.datasets.targets import TASK_HINT, TASKS, TargetScaling, TaskName, infer_task

MAX_CLASSES = 1000


@dataclass
class Dataset:
    """The scaled rows of a data set, split three ways.

    Attributes
    ----------
    train, validation, test : pairs of arrays
        float32 inputs of shape (rows, features), and their targets: class indices of shape
        (rows,), or standardised float32 values of shape (rows, outputs).
    classes : array of shape (classes,)
        The user's label for each class index. Empty for regression.
    scaling : Scaling
        The map from the user's rows to these inputs.
    format_version : int
    target_scaling : TargetScaling, or None for classification
    """

    train: tuple[np.ndarray, np.ndarray]
    validation: tuple[np.ndarray, np.ndarray]
    test: tuple[np.ndarray, np.ndarray]
    classes: np.ndarray
    scaling: Scaling
    format_version: int = 2
    target_scaling: TargetScaling | None = None

    @property
    def task(self) -> TaskName:
        """Either "classification" or "regression"."""
        return "classification" if self.target_scaling is None else "regression"

    @property
    def n_outputs(self) -> int:
        """The width of a network's output layer."""
        return len(self.classes) if self.target_scaling is None else self.target_scaling.std.size

    @property
    def loss_unit(self) -> float:
        """The factor from a training loss to cross-entropy, or to the MSE in the target's units.

        It is exact unless several outputs have different variances. Then it assumes equal relative
        errors, and the exact figure needs the network: see `model.evaluate_split`.
        """
        if self.target_scaling is None:
            return 1.0
        return float(2 * np.mean(self.target_scaling.std**2) / self.n_outputs)

    def fingerprint(self) -> str:
        """Return a hash of the values, units and column names, but not of the dtype or shape."""
        digest = hashlib.sha256(repr(self.classes.tolist()).encode())
        arrays = [*self.train, *self.validation, *self.test]
        if self.format_version > 1:  # a stored model fits only its own units and column names
            arrays += [self.scaling.minimum, self.scaling.maximum]
            digest.update(repr(self.scaling.encoding).encode())
        if self.target_scaling is not None:
            arrays += [self.target_scaling.mean, self.target_scaling.std]
        for array in arrays:
            digest.update(f"{array.shape} {zlib.crc32(np.ascontiguousarray(array).data)}".encode())
        return digest.hexdigest()[:16]


def prepare(
    x_train: Array,
    y_train: Array,
    x_test: Array | None = None,
    y_test: Array | None = None,
    *,
    task: TaskName | None = None,
    format_version: int = 2,
    hold_out_test: bool = True,
) -> Dataset:
    """Validate the data, hold out validation rows, and scale.

    A held-out split is a fifth of the rows, or 5,000 if that is less, stratified by class or by
    the target's quantile.

    Parameters
    ----------
    x_train : array of shape (rows, ...), or DataFrame
        A DataFrame may hold text and missing values: see `datasets/encoding.py`.
    y_train : array of shape (rows,) or (rows, outputs)
        Labels, one-hot rows or values.
    x_test, y_test : as `x_train` and `y_train`, optional
    task : {"classification", "regression"}, optional
        By default it follows from `y_train`, by the rule in `datasets/targets.py`.
    format_version : {1, 2}
        1 gives the arrays and the fingerprint that a stored run of format 1 needs.
    hold_out_test : bool
        Without `x_test`: whether to hold out test rows, or to leave the test split empty.

    Returns
    -------
    Dataset
    """
    validate_integer("format_version", format_version, 1, 2)
    if (x_test is None) != (y_test is None):
        raise ValueError("give both x_test and y_test, or neither")
    if task is not None:
        validate_choice("task", task, TASKS)
    if format_version == 1 and task == "regression":
        raise ValueError("a run of format 1 is a classification: use a new output directory")
    needs_encoding = is_table(x_train) and format_version > 1
    x = x_train if needs_encoding else validate_features("x_train", x_train)
    is_inferred = task is None and format_version > 1
    column = getattr(y_train, "name", None)  # a Series, such as a CSV file's target
    y_name = f"column {column!r}" if isinstance(column, str) else "y_train"
    is_regression = (infer_task(y_name, y_train) if is_inferred else task) == "regression"
    if is_regression:
        classes, y = np.empty(0), validate_values(y_name, y_train, len(x))
    else:
        classes, y = _index_training_labels(y_name, y_train, len(x), is_inferred)
    strata = compute_quantile_strata(y) if is_regression else y
    masks = _split_rows(strata, hold_out_test and x_test is None)
    encoding = Encoding.fit(x, masks[0]) if needs_encoding else None
    x = x if encoding is None else encoding(x, "x_train")

    inputs, targets = [x[mask] for mask in masks], [y[mask] for mask in masks]
    if x_test is not None and y_test is not None:
        inputs.append(encode_features("x_test", x_test, encoding))
        row_count, width = inputs[2].shape
        if width != x.shape[1]:
            raise ValueError(f"x_train has {x.shape[1]} features, but x_test {width}")
        if is_regression:
            targets.append(validate_values("y_test", y_test, row_count, y[0].size))
        else:
            targets.append(_index_test_labels(y_test, row_count, classes))

    scale_splits = preprocessing.scale_splits if format_version > 1 else format1.scale_splits
    scaling, inputs = scale_splits(inputs)
    target_scaling = TargetScaling.fit(targets[0]) if is_regression else None
    if target_scaling is not None:
        targets = [target_scaling(values) for values in targets]
    train, validation, *rest = zip(inputs, targets)
    test = rest[0] if rest else (train[0][:0], train[1][:0])
    scaling = replace(scaling, encoding=encoding)
    return Dataset(train, validation, test, classes, scaling, format_version, target_scaling)


def _split_rows(strata: np.ndarray, hold_out_test: bool) -> list[np.ndarray]:
    """Return the masks of the training and validation rows, then of any test rows."""
    test, validation = np.zeros((2, len(strata)), dtype=bool)
    if hold_out_test:
        test = select_held_out_rows(strata, min_remaining=2)
    validation[~test] = select_held_out_rows(strata[~test])
    masks = [~test & ~validation, validation, test][: 3 if hold_out_test else 2]
    if not all(mask.any() for mask in masks):
        raise ValueError(
            f"x_train has {len(strata)} sample(s): too few to hold out validation or test rows"
        )
    return masks


def _index_training_labels(
    name: str, y_train: Array, row_count: int, is_inferred: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and each row's class index."""
    classes, y = np.unique(_convert_labels(name, y_train, row_count), return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"{name} must hold 2 to {MAX_CLASSES} classes, not {len(classes)}")
    counts = np.bincount(y)
    if is_inferred and counts.min() < 2:  # more often a typing error or a quantity than a class
        raise ValueError(
            f"class {classes[counts.argmin()].item()!r} has one row in {name}, so it cannot be "
            f"validated: correct or drop that row, or {TASK_HINT}"
        )
    return classes, y


def _index_test_labels(y_test: Array, row_count: int, classes: np.ndarray) -> np.ndarray:
    labels = _convert_labels("y_test", y_test, row_count)
    if unseen := set(labels.tolist()) - set(classes.tolist()):
        raise ValueError(f"y_test has labels that y_train lacks: {sorted(unseen)[:5]}")
    return np.asarray(classes.searchsorted(labels))


def _convert_labels(name: str, y: Array, row_count: int) -> np.ndarray:
    labels = validate_labels(name, y, row_count)
    return labels if labels.dtype.kind == "U" else labels.astype(np.int64)
