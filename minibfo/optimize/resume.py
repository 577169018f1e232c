"""What `minimize` checks before it continues a stored history."""

import math
from pathlib import Path

import numpy as np

from minibfo.optimize.history import Record, read_history
from minibfo.optimize.trials import Evaluator, SearchFailed, deserialize_candidate

MAX_REPEATS = 6
# Format 1 stored only the options that the caller passed. These were the others.
FORMAT_1_DEFAULTS: Record = {
    "initial": [],
    "noisy": None,
    "parameters": None,
    "max_weight": 3.0,
    "metric": "l2",
    "focus": None,
    "max_gain": None,
    "period": None,
    "n_initial": 4,
    "acquisition": "ucb",
    "beta": 1.0,
    "dome": True,
    "polish": True,
    "spacing": 0.0,
}


def migrate_settings(path: Path | None, settings: Record) -> tuple[Record, Record]:
    """Reconcile a call's settings with a history of format 1.

    Parameters
    ----------
    path : Path or None
        The history file, which need not exist.
    settings : Record
        The call's settings.

    Returns
    -------
    settings : Record
        With the stored values where None now means "search it", and format 1 had a fixed default.
    implied : Record
        The value of each setting that the file's header leaves out.
    """
    if path is None:
        return settings, {}
    header, records, _, format_version = read_history(path)
    if format_version != 1 or not records:
        return settings, {}
    implied = {name: FORMAT_1_DEFAULTS.get(name, value) for name, value in settings.items()}
    stored = implied | (header or {})
    fixed = ("sigma", "max_weight", "metric")
    return settings | {name: stored[name] for name in fixed if settings[name] is None}, implied


def verify_loss(evaluate: Evaluator, trials: list[Record], path: Path | None) -> None:
    """Evaluate the best stored trial again, and refuse a difference that noise does not explain.

    A deterministic, unchanged loss costs one evaluation. Otherwise the repeats estimate the noise.
    If they rule out the best trial's loss, which may be an outlier, the second best decides.

    Raises
    ------
    ValueError
        If the loss differs from the one that made `trials`.
    SearchFailed
        If every repeat fails.
    """
    trials = sorted((t for t in trials if t["loss"] is not None), key=lambda t: t["loss"])
    for trial in trials[:2]:
        expected, values = trial["loss"], []
        spread = trials[-1]["loss"] - trials[0]["loss"] or math.inf
        tolerance = 1e-4 * min(abs(expected), spread) + 1e-14 * abs(expected)
        for _ in range(MAX_REPEATS):
            [(_, record)] = evaluate([deserialize_candidate(trial)])
            if record["loss"] is None:
                continue
            values.append(record["loss"])
            noise = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
            if min(abs(value - expected) for value in values) <= tolerance + 3 * noise:
                return
            if len(values) > 1 and noise <= tolerance:
                raise _create_mismatch_error(path, trial, values)
        if not values:
            raise SearchFailed(f"the loss now fails on {trial['key']} of {path}: {record['error']}")
    if trials:
        raise _create_mismatch_error(path, trial, values)


def _create_mismatch_error(path: Path | None, trial: Record, values: list[float]) -> ValueError:
    return ValueError(
        f"{path} was made with another loss: {trial['key']} gave {trial['loss']:.6g} there and "
        f"gives {np.median(values):.6g} now. Use another path, or pass its functions as `initial`."
    )
