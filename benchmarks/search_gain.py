"""Does the search give a better model than tuned fixed activations do?

    python benchmarks/search_gain.py                        the four tables, with --hidden 64 64
    python benchmarks/search_gain.py --tasks mnist fashion-mnist        the default network
    python benchmarks/search_gain.py --parts optuna --tasks letter      replace one row
    python benchmarks/search_gain.py --parts                only print results/search_gain.json

The parts:

    minibfo             `find_activation` with its defaults. The other parts take the final steps
                        and the batch size from its row in the summary, so it runs first.
    baseline            ReLU or GELU (on images, GELU), with the learning rate tuned at full length
                        and, for classification, dropout on or off.
    optuna              `rival_optuna.py`, for the wall time of minibfo's search on the same seed.
    optuna-no-restart   The same, pruning on intermediate losses. It runs only on request.
    ablation            minibfo tunes the scalars alone, for the baseline's function and for sine.

Validation makes every choice. Each winner is then retrained on fresh seeds by the same trainer.
Wall times are compared, so run this on idle cores.
"""

import argparse
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from harness import WORKER_COUNT, Record, map_cached, print_table, read_summary, update_summary
from tasks import DEFAULT_PATHS, LOADERS, load_task, prepare_task
lazy import rival_optuna

from minibfo import find_activation
from minibfo.experiment.job import Job
from minibfo.experiment.storage import Run
from minibfo.model import deserialize_activation, evaluate_split, serialize_activation
from minibfo.training import Recipe, train

NAME = "search_gain"
TABLE_TASKS, IMAGE_TASKS = ("mnist1d", "letter", "diamonds", "terrain"), ("mnist", "fashion-mnist")
PARTS = ("minibfo", "baseline", "optuna", "optuna-no-restart", "ablation")
HIDDEN, SEARCH_COUNT = (64, 64), 3
BASELINE_WEIGHT_DECAY, BASELINE_DROPOUT = 0.12, 0.3


def describe_winner(run: Run) -> Record:
    """Return the arguments with which `train_network` repeats a run's final training."""
    settings = run.result["settings"]
    return {
        "function": serialize_activation(run.activation),
        "scalars": run.result["hyperparameters"],
        "final_steps": settings["final_steps"],
        "training": {
            "hidden": list(settings["hidden"]),
            "steps": run.result["steps"],
            "batch_size": settings["batch_size"],
        },
    }


def get_full_training(search: Record) -> Record:
    """Return the training that a search's rivals get: full length, even if its own was short."""
    return search["training"] | {"steps": search["final_steps"]}


def create_recipe(task: str, training: Record, seed: int, **scalars: float) -> Recipe:
    """Return the recipe of a full-length training: the same for every part."""
    return Recipe(
        **training | {"hidden": tuple(training["hidden"])},
        **scalars,
        validate_every=max(training["steps"] // 8, 1),
        calibrate=prepare_task(task).task == "classification",
        seed=seed,
    )


def train_network(
    task: str, function: dict | str, scalars: Record, training: Record, seed: int
) -> Record:
    """Train one network at full length. `test_loss` is in the target's units."""
    data, recipe = prepare_task(task), create_recipe(task, training, seed, **scalars)
    h = deserialize_activation(function)
    [network] = train([h], data.train, data.validation, data.n_outputs, recipe)
    if not math.isfinite(network.val_loss):
        return {"val_loss": math.inf, "test_loss": math.inf, "test_error": None}
    test = evaluate_split(network, data, "test")
    return {"val_loss": network.val_loss, "test_loss": test.loss, "test_error": test.error_rate}


def retrain_winners(task: str, winners: list[Record], seed_count: int) -> list[Record]:
    """Add to each of `winners` its `test_losses` and `test_errors` on fresh seeds."""
    seeds = range(1000, 1000 + seed_count)
    jobs = [
        (task, winner["function"], winner["scalars"], winner["training"], seed)
        for winner in winners
        for seed in seeds
    ]
    outputs = iter(map_cached(NAME, train_network, jobs))
    for winner in winners:
        networks = [next(outputs) for _ in seeds]
        winner["test_losses"] = [network["test_loss"] for network in networks]
        winner["test_errors"] = [network["test_error"] for network in networks]
    return winners


def compute_curve(observations: list[tuple[float, float]]) -> Record:
    """Return the lowest validation loss, and each time at which it fell."""
    seconds, losses = [], [math.inf]
    for elapsed, loss in sorted(observations):
        if loss < losses[-1]:
            seconds.append(elapsed)
            losses.append(loss)
    return {"val_loss": losses[-1], "curve_seconds": seconds, "curve_losses": losses[1:]}


def run_minibfo(task: str, seed: int, options: Record) -> Record:
    """Time `find_activation`, and record the validation loss of each network that it trains."""
    arrays, observations, original_train = load_task(task), [], Job.train

    def train_and_record(*arguments: Any, **keywords: Any) -> Iterator:
        for index, network in original_train(*arguments, **keywords):
            observations.append((time.perf_counter() - start, network.val_loss))
            yield index, network

    options = options if task in IMAGE_TASKS else options | {"hidden": HIDDEN}
    with mock.patch.object(Job, "train", train_and_record):
        start = time.perf_counter()
        run = find_activation(*arrays, seed=seed, workers=WORKER_COUNT, **options)
        seconds = time.perf_counter() - start
    assert observations, "find_activation trained nothing through Job.train"
    metrics = {key: run.result.get(key) for key in ("test_loss", "test_error")}
    return describe_winner(run) | {"seconds": seconds} | metrics | compute_curve(observations)


def run_optuna(task: str, seed: int, training: Record, timeout: float, restart: bool) -> Record:
    """Return the winner of one of Optuna's searches."""
    winner = rival_optuna.run_search(task, create_recipe(task, training, seed), timeout, restart)
    curve = compute_curve(winner.pop("observations"))
    return winner | {"training": training, "timeout": timeout} | curve


def tune_baseline(task: str, function: str, training: Record) -> Record:
    """Halve and double the learning rate until neither helps. The first round also sets dropout."""
    rate, dropout = (0.002, BASELINE_DROPOUT) if task in IMAGE_TASKS else (0.016, 0.0)
    points, losses = [(rate / 2, dropout), (rate, dropout), (rate * 2, dropout)], {}
    if prepare_task(task).task == "classification":
        points.append((rate, BASELINE_DROPOUT - dropout))

    def create_scalars(rate: float, dropout: float) -> Record:
        return {"learning_rate": rate, "weight_decay": BASELINE_WEIGHT_DECAY, "dropout": dropout}

    while points:
        jobs = [(task, function, create_scalars(*point), training, 0) for point in points]
        for point, network in zip(points, map_cached(NAME, train_network, jobs)):
            losses[point] = network["val_loss"]
        rate, dropout = best = min(losses, key=losses.get)
        points = [p for p in ((rate / 2, dropout), (rate * 2, dropout)) if p not in losses]
    winner = {"function": function, "scalars": create_scalars(*best), "training": training}
    return winner | {"val_loss": losses[best]}


def find_winners(part: str, task: str, search_count: int) -> list[Record]:
    """Run one part on one task, and return its winners: one for each search or function."""
    if part == "minibfo":
        jobs = [(task, seed, {}) for seed in range(1 if task in IMAGE_TASKS else search_count)]
        return map_cached(NAME, run_minibfo, jobs, worker_count=1)
    searches = read_winners(task, "minibfo")
    training = get_full_training(searches[0])
    if part == "baseline":
        functions = ["gelu"] if task in IMAGE_TASKS else ["relu", "gelu"]
        tuned = [tune_baseline(task, function, training) for function in functions]
        return [min(tuned, key=lambda winner: winner["val_loss"])]
    if part == "ablation":
        functions = [read_winners(task, "baseline")[0]["function"], "sine"]
        jobs = [(task, 0, {"method": function, "tune": True}) for function in functions]
        return map_cached(NAME, run_minibfo, jobs, worker_count=1)
    jobs = [
        (task, seed, training, search["seconds"], part == "optuna")
        for seed, search in enumerate(searches)
    ]
    return map_cached(NAME, run_optuna, jobs, worker_count=1)


def read_winners(task: str, part: str) -> list[Record]:
    """Return a part's winners from the summary."""
    if (row := read_summary(NAME).get(f"{task} {part}")) is None:
        raise SystemExit(f"{task} has no {part} row yet: run --parts {part} --tasks {task}")
    return row["winners"]


def compute_mean_losses(winners: list[Record]) -> np.ndarray:
    """Return each winner's mean test loss over the fresh seeds; nan if one diverged."""
    return np.array([winner["test_losses"] for winner in winners], dtype=float).mean(axis=1)


def format_mean(values: list[float | None], specification: str) -> str:
    """Return "mean ± standard error"."""
    array = np.array(values, dtype=float)
    error = array.std(ddof=1) / math.sqrt(len(array))
    return f"{array.mean():{specification}} ± {error:{specification}}"


def print_winners(summary: dict[str, Record]) -> None:
    """Print every winner, with its test metrics over the fresh seeds."""
    rows = [
        [
            name,
            winner["function"] if isinstance(winner["function"], str) else "SoG",
            ", ".join(f"{key} {value:.2g}" for key, value in winner["scalars"].items()),
            winner["training"]["steps"],
            f"{winner['seconds']:.0f}" if "seconds" in winner else "",
            format_mean(winner["test_losses"], ".4g"),
            format_mean(winner["test_errors"], ".2%") if None not in winner["test_errors"] else "",
            row["provenance"]["commit"],
        ]
        for name, row in sorted(summary.items())
        for winner in row["winners"]
    ]
    header = ["row", "function", "scalars", "steps", "seconds", "test loss", "test error", "commit"]
    print_table(header, rows)


def print_ratios(summary: dict[str, Record]) -> None:
    """Print minibfo's test loss over each other part's, and its time to Optuna's final loss."""
    ratios: dict[str, dict[str, np.ndarray]] = {}
    time_rows = []
    for name, row in summary.items():
        task, part = name.split()
        searches, winners = summary[f"{task} minibfo"]["winners"], row["winners"]
        if part.startswith("optuna"):
            searches, winners = zip(*zip(searches, winners))  # pairs of equal seed
            time_rows.append([name, ", ".join(map(format_time_fraction, searches, winners))])
        rivals = {} if part == "minibfo" else {part: winners}
        if part == "ablation":
            rivals = {"baseline, scalars tuned": winners[:1], "sine, scalars tuned": winners[1:]}
        for label, selected in rivals.items():
            values = compute_mean_losses(searches) / compute_mean_losses(selected)
            ratios.setdefault(label, {})[task] = values
    tasks = [task for task in LOADERS if any(task in by_task for by_task in ratios.values())]
    rows = []
    for label, by_task in ratios.items():
        means = {task: np.exp(np.log(values).mean()) for task, values in by_task.items()}
        cells = {t: f"{means[t]:.3f} ({v.min():.3f} to {v.max():.3f})" for t, v in by_task.items()}
        overall = np.exp(np.log([means.get(task, math.nan) for task in TABLE_TASKS]).mean())
        rows.append([label, *(cells.get(task, "") for task in tasks), f"{overall:.3f}"])
    print("minibfo's test loss over the rival's: the geometric mean (range) over the searches\n")
    print_table(["rival", *tasks, "geometric mean of the four tables"], rows)
    print_table(["row", "fraction of its time in which minibfo reaches its final loss"], time_rows)


def format_time_fraction(search: Record, rival: Record) -> str:
    """Return the fraction of the rival's timeout in which `search` reached its validation loss."""
    for seconds, loss in zip(search["curve_seconds"], search["curve_losses"]):
        if loss <= rival["val_loss"]:
            return f"{seconds / rival['timeout']:.2f}"
    return "never"


def main() -> None:
    """Run the chosen parts on the chosen tasks, then print the whole summary."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default_parts = [part for part in PARTS if part != "optuna-no-restart"]
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=default_parts)
    parser.add_argument("--tasks", nargs="+", choices=LOADERS, default=TABLE_TASKS)
    parser.add_argument("--searches", type=int, default=SEARCH_COUNT, help="for each table")
    parser.add_argument("--seeds", type=int, default=5, help="fresh seeds for each winner")
    for task, path in DEFAULT_PATHS.items():
        parser.add_argument(f"--{task}-path", dest=task, type=Path, help=f"default: {path}")
    arguments = parser.parse_args()
    for part in sorted(arguments.parts, key=PARTS.index):
        for task in arguments.tasks:
            if task not in IMAGE_TASKS or part in ("minibfo", "baseline"):
                load_task(task, vars(arguments).get(task))
                winners = find_winners(part, task, arguments.searches)
                winners = retrain_winners(task, winners, arguments.seeds)
                update_summary(NAME, {f"{task} {part}": {"winners": winners}})
                print(f"{task} {part}: test losses", compute_mean_losses(winners), flush=True)
    print_winners(read_summary(NAME))
    print_ratios(read_summary(NAME))


if __name__ == "__main__":
    main()
