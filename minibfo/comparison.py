"""Compare the found function with the fixed ones, on training seeds that chose nothing.

The job tuned scalars together with its function, so each fixed function is a baseline twice:

    "relu"          only its learning rate is tuned, which is what most users would run
    "tuned relu"    the job's scalars are tuned by the job's procedure

A difference in test loss is uncertain for two independent reasons: other seeds train other
networks, and other test rows score them differently. With dᵢ the difference on row i of n, averaged
over the seeds, and s² a function's variance over its m seeds,

    standard error² = (s²_found + s²_baseline) / m + var(d) / n                       (1)
"""

import json
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import numpy as np

from minibfo.datasets import Dataset
from minibfo.datasets.targets import TaskName
from minibfo.model import evaluate_split, serialize_activation
from minibfo.optimize.history import History, Record
from minibfo.training import Recipe, TrainingResult
from minibfo.training.task import Task

BASELINES = ("relu", "gelu", "tanh", "sigmoid", "sine")
HYPERPARAMETERS = ("learning_rate", "weight_decay", "input_scale", "dropout")
LOSS_NAMES = {"classification": "cross-entropy", "regression": "mean squared error"}
SEED_COUNT = 5
COARSE_RATE_BOUNDS = (5e-5, 0.3)  # with these, tuning reaches every rate from 1e-4 to 0.15
MIN_TRAINING_COUNT = SEED_COUNT + len(BASELINES) * (SEED_COUNT + 7)  # without "tuned" baselines
MAX_ROW_GROUPS = 1000  # bounds the size of a history record

type TrainFunction = Callable[[list[Task]], Iterator[tuple[int, TrainingResult]]]


def compare_with_baselines(
    found: Task,
    tuned: dict[str, Task],
    recipe: Recipe,
    train: TrainFunction,
    data: Dataset,
    history: History,
) -> dict[str, Record]:
    """Train the found function and every baseline on `SEED_COUNT` fresh seeds.

    Parameters
    ----------
    found : Task
    tuned : dict of Task
        Each of `BASELINES` with the job's scalars tuned. Empty if the job tuned none.
    recipe : Recipe
        The recipe of the other baselines, whose learning rates are tuned here.
    train : callable
        Yields `(index, result)` for each task of a list.
    data : Dataset
    history : History
        Stores each training's metrics, so that a comparison can resume.

    Returns
    -------
    dict
        For "found", each NAME of `BASELINES` and each "tuned NAME": the `HYPERPARAMETERS`, `steps`,
        `seeds`, and for each seed `val_loss`, `test_loss` and `test_error` in the user's units,
        None where training diverged. A baseline's `test_sample_error` is √(var(d) / n) of (1).
    """
    if not len(data.test[0]):
        raise ValueError("compare needs test rows: give x_test, or keep hold_out_test=True")
    entries = {"found": found} | _tune_learning_rates(recipe, train, history)
    entries |= {f"tuned {name}": task for name, task in tuned.items()}
    seeds = [recipe.seed + 1000 + i for i in range(SEED_COUNT)]
    tasks = [Task(h, replace(r, seed=seed)) for h, r, _ in entries.values() for seed in seeds]
    all_records = iter(_measure_tasks(tasks, train, history, data))
    table: dict[str, Record] = {}
    group_losses = {}
    for name, task in entries.items():
        records = [next(all_records) for _ in seeds]
        table[name] = {key: getattr(task.recipe, key) for key in (*HYPERPARAMETERS, "steps")}
        table[name] |= {"seeds": seeds} | {
            metric: [record.get(metric) for record in records]
            for metric in ("val_loss", "test_loss", "test_error")
        }
        if all("group_losses" in record for record in records):
            group_losses[name] = np.mean([record["group_losses"] for record in records], axis=0)
        if name != "found" and {name, "found"} <= group_losses.keys():
            differences = group_losses[name] - group_losses["found"]
            error = mean_and_error(differences.tolist())[1] if len(differences) > 1 else None
            table[name]["test_sample_error"] = error
    return table


def mean_and_error(values: list[float | None]) -> tuple[float, float]:
    """Return the mean of `values` and its standard error; both are nan if any value is None."""
    array = np.array(values, dtype=float)
    return float(array.mean()), float(array.std(ddof=1) / math.sqrt(len(array)))


def format_number(value: float, digit_count: int = 4) -> str:
    """Round to significant digits, with an exponent only below 1e-4 and from 1e6."""
    return f"{float(f'{value:.{digit_count}g}'):zg}"


def format_verdict(table: dict[str, Record], task: TaskName = "classification") -> str:
    """Return the verdict in test loss against the best baseline, and the best rate-only one."""

    def select_best(names: list[str]) -> str:
        means = [mean_and_error(table[name]["test_loss"])[0] for name in names]
        return names[np.argmin(np.nan_to_num(means, nan=np.inf))]

    best = select_best([name for name in table if name != "found"])
    best_rate_only = select_best([name for name in table if name in BASELINES])
    lines = [_format_difference(table, best, "the best baseline", task)]
    if best_rate_only != best:
        lines.append(_format_difference(table, best_rate_only, "the best rate-only baseline", task))
    return "\n".join(lines)


def _format_difference(table: dict[str, Record], name: str, role: str, task: TaskName) -> str:
    found, baseline = (mean_and_error(table[key]["test_loss"]) for key in ("found", name))
    gap = baseline[0] - found[0]
    if math.isnan(gap):
        return f"No verdict against {role}: some trainings diverged."
    if (sample_error := table[name].get("test_sample_error")) is None:
        return (
            "No verdict: the test sample's standard error is unknown. It needs two test rows; "
            "for a result of format 1, delete result.json and resume with --compare."
        )
    error = math.hypot(baseline[1], found[1], sample_error)  # (1)
    outcome = "beats" if gap > 2 * error else "loses to" if gap < -2 * error else "is level with"
    return (
        f"The found function {outcome} {role}, {name}: its test {LOSS_NAMES[task]} is "
        f"{format_number(abs(gap), 3)} {'lower' if gap > 0 else 'higher'}, "
        f"and two standard errors, over seeds and test rows, are {format_number(2 * error, 3)}."
    )


def _tune_learning_rates(recipe: Recipe, train: TrainFunction, history: History) -> dict[str, Task]:
    """Return each baseline's task at the rate that validates best.

    There are three rounds, because a GPU trains each as one population: rates 16 times apart, then
    the best one times and divided by 4, then by 2.
    """

    def create_task(name: str, rate: float) -> Task:
        plain_recipe = replace(recipe, learning_rate=rate, joint=None, joint_learning_rate=None)
        return Task(name, plain_recipe, keep_weights=False)

    def select_rates(candidates: dict[str, list[float]]) -> dict[str, float]:
        tasks = [create_task(name, rate) for name in BASELINES for rate in candidates[name]]
        losses = (r.get("val_loss", math.inf) for r in _measure_tasks(tasks, train, history))
        return {name: min((next(losses), r) for r in candidates[name])[1] for name in BASELINES}

    low, high = COARSE_RATE_BOUNDS
    rates = [recipe.learning_rate * 16.0**k for k in range(-30, 30)]
    rates = [rate for rate in rates if low <= rate <= high or rate == recipe.learning_rate]
    best = select_rates(dict.fromkeys(BASELINES, rates))
    for factor in (4, 2):
        best = select_rates({name: [r / factor, r, r * factor] for name, r in best.items()})
    return {name: create_task(name, rate) for name, rate in best.items()}


def _measure_tasks(
    tasks: list[Task], train: TrainFunction, history: History, data: Dataset | None = None
) -> list[Record]:
    """Return each task's finite metrics, training once each task that `history` lacks.

    Without `data`, the only metric is the validation loss that training minimises.
    """

    def compute_records(missing: list[Task]) -> Iterator[tuple[int, Record]]:
        for index, network in train(missing):
            metrics: Record = {"val_loss": network.val_loss}
            if data is not None and network.weights:
                metrics |= _evaluate_network(network, data)
            yield index, {name: v for name, v in metrics.items() if np.isfinite(v).all()}

    texts = [json.dumps([serialize_activation(t.function), asdict(t.recipe)]) for t in tasks]
    keys = [f"compare {zlib.crc32(text.encode()):08x}" for text in texts]
    return history.get_or_compute(keys, tasks, compute_records)


def _evaluate_network(network: TrainingResult, data: Dataset) -> Record:
    """Return the metrics in the user's units. Beyond MAX_ROW_GROUPS, test rows are grouped.

    The means of fixed random groups estimate the same standard error as the rows do.
    """
    loss, error_rate, row_losses = evaluate_split(network, data, "test")
    shuffled = np.random.default_rng(0).permutation(row_losses)
    groups = np.array_split(shuffled, min(len(shuffled), MAX_ROW_GROUPS))
    metrics = {"test_loss": loss, "group_losses": [float(group.mean()) for group in groups]}
    if error_rate is None:
        return metrics | {"val_loss": evaluate_split(network, data, "validation").loss}
    return metrics | {"test_error": error_rate}
