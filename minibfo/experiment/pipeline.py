"""`find_activation`: the stages of a job, in order."""

import math
import os
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import loky
from threadpoolctl import threadpool_limits

from minibfo import comparison
from minibfo._common.validation import validate_choice, validate_integer
from minibfo.backend import Array
from minibfo.backend import load as load_backend
from minibfo.datasets import Dataset, prepare
from minibfo.experiment import migrations, storage
from minibfo.experiment.declarations import declare_keywords
from minibfo.experiment.executors import BackendName, LocalTrainer, Trainer
from minibfo.experiment.finals import run_finals
from minibfo.experiment.halving import list_variants, select_finalists
from minibfo.experiment.job import Job, ProgressCallback
from minibfo.experiment.processes import ProcessTrainer
from minibfo.experiment.result import compare_winner, create_run
from minibfo.experiment.resume import open_history, read_finished_result
from minibfo.experiment.search import run_search
from minibfo.experiment.settings import Settings, Stage, resolve_settings
from minibfo.experiment.storage import Run
from minibfo.optimize.trials import get_trial_records


@declare_keywords(Settings)
def find_activation(
    x_train: Array,
    y_train: Array,
    x_test: Array | None = None,
    y_test: Array | None = None,
    *,
    hold_out_test: bool = True,
    quick: bool = False,
    compare: bool = False,
    out: str | os.PathLike[str] | None = None,
    backend: BackendName = "numpy",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = lambda stage, completed, total, best_loss: None,
    **keywords: Any,
) -> Run:
    """Search for an activation on this data, and return it with the network trained on it.

    Parameters
    ----------
    x_train, x_test : arrays or DataFrames of shape (rows, ...)
        The features. Validation rows are taken from `x_train`; `x_test` chooses nothing.
    y_train, y_test : arrays of shape (rows,) or (rows, outputs)
        Class labels, or the values of a regression.
    hold_out_test : bool
        Without `x_test`: whether to hold out test rows from `x_train`, or to report no test loss.
    quick : bool
        Use a small budget. This and `protocol` change the defaults below; explicit keywords
        override both.
    compare : bool
        Also train the found function and the fixed ones on fresh seeds.
    out : path, optional
        The run's directory. The same call resumes it, and a larger `trials` extends it.
    backend : {"numpy", "cupy"}
    workers : int, optional
        The number of training processes. The default is one per core.
    scheduler : str, optional
        The address of a Dask scheduler to train on.
    progress : callable
        Called as `progress(stage, completed, total, best_loss)`, with costs in arbitrary units.

    Returns
    -------
    Run
        Its `activation`, `model` and `result`.
    """
    if unknown := sorted(keywords.keys() - {field.name for field in fields(Settings)}):
        raise TypeError(f"find_activation() got an unexpected keyword argument {unknown[0]!r}")
    workers = validate_integer("workers", loky.cpu_count() if workers is None else workers, 1)
    validate_choice("backend", backend, get_args(BackendName))
    if scheduler is None:
        load_backend(backend)  # without a GPU, fail before anything is written

    directory = None if out is None else Path(out).expanduser()
    stored_settings, format_version = storage.read_stored_settings(directory)
    defaults: dict[str, Any] = {"batch": _select_batch(backend, workers, scheduler)}
    defaults |= {"budget": "gpu" if backend == "cupy" else "cpu"}
    defaults |= migrations.get_stored_defaults(stored_settings, format_version)
    data = prepare(
        x_train,
        y_train,
        x_test,
        y_test,
        task=keywords.get("task") or defaults.get("task"),
        format_version=format_version,
        hold_out_test=hold_out_test,
    )
    if compare and not len(data.test[0]):
        raise ValueError("compare needs test rows: give x_test, or leave hold_out_test on")
    settings = resolve_settings(
        keywords,
        len(data.train[0]),
        quick,
        defaults | {"task": data.task},
        feature_count=data.train[0].shape[1],
        settings_class=migrations.Format1Settings if format_version == 1 else Settings,
    )

    with open_history(directory, settings, data) as history:
        if directory and (result := read_finished_result(directory, settings.trial_count, compare)):
            if model := storage.load_intact_model(directory / storage.MODEL):
                return Run(model, result)
            compare = "compare" in result  # the rebuilt result keeps its comparison

        with (
            threadpool_limits(1),  # rounding, and so the trials, depend on the number of threads
            closing(_create_trainer(data, backend, workers, scheduler)) as trainer,
        ):
            job = Job(settings, data, history, directory, trainer, progress)
            run = _run_stages(job, compare)
            run.result["settings"] = history.settings | {
                "trials": settings.trial_count,
                "backend": backend,
            }
            if directory:
                storage.save_run(directory, run)
            return run


def _run_stages(job: Job, compare: bool) -> Run:
    settings = job.settings
    costs = _estimate_costs(settings)
    full_cost = settings.create_recipe("final").estimated_cost
    baseline_cost = sum(costs) + comparison.SEED_COUNT * full_cost
    tuning_cost = len(comparison.BASELINES) * baseline_cost * bool(settings.tune)
    compare_cost = compare * (tuning_cost + comparison.MIN_TRAINING_COUNT * full_cost)
    stored_trials = get_trial_records(job.history)
    job.best_loss = min(
        (t["loss"] for t in stored_trials if t["loss"] is not None), default=math.nan
    )

    job.total_cost = sum(costs) - costs[0] * len(stored_trials) / settings.trials + compare_cost
    trials, ranking = run_search(job)
    [configurations] = select_finalists(job, "promote", [ranking])
    job.total_cost = job.completed_cost + compare_cost
    job.total_cost += len(configurations) * settings.final_seeds * full_cost
    finalists = run_finals(job, configurations, trials)
    run = create_run(job, finalists, trials)
    if compare:
        run.result["compare"] = compare_winner(job, finalists[0])
    return run


def _select_batch(backend: BackendName, workers: int, scheduler: str | None) -> int:
    # Up to four workers get the same batches, and so the same trials. Beyond eight, a search of
    # the default length would have too few rounds to learn from.
    return 16 if backend == "cupy" else 4 if scheduler else min(max(workers, 4), 8)


def _create_trainer(
    data: Dataset, backend: BackendName, workers: int, scheduler: str | None
) -> Trainer:
    arguments = data.train, data.validation, data.n_outputs
    if scheduler is not None:
        # A `lazy` import would make help() on this module require Dask.
        from minibfo.experiment.cluster import ClusterTrainer

        return ClusterTrainer(*arguments, backend, scheduler)
    if backend == "cupy" or workers == 1:
        return LocalTrainer(*arguments, backend)
    return ProcessTrainer(*arguments, workers)


def _estimate_costs(settings: Settings) -> list[float]:
    """Return the approximate cost of the trials, of the promotions and of the finals."""
    is_tuned = bool(settings.tune or settings.trial_count)
    promotion_count = settings.promotions and settings.promotions + len(list_variants(settings)) + 2
    counts = (
        settings.trials * is_tuned,
        promotion_count * is_tuned,
        settings.finalists * settings.final_seeds,
    )
    recipes = map(settings.create_recipe, get_args(Stage))
    return [count * recipe.estimated_cost for count, recipe in zip(counts, recipes)]
