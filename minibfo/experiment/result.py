"""Stage 5: evaluate the winner on the test set, and compare it with the fixed functions."""

import math
import warnings
from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np

from minibfo.comparison import BASELINES, compare_with_baselines, format_number
from minibfo.datasets import Dataset
from minibfo.experiment import storage
from minibfo.experiment.design import get_searched_ranges
from minibfo.experiment.finals import Finalist, list_seed_tasks
from minibfo.experiment.halving import select_finalists
from minibfo.experiment.job import Job
from minibfo.experiment.measurements import measure_tasks
from minibfo.experiment.search import search_hyperparameters
from minibfo.experiment.settings import HYPERPARAMETERS
from minibfo.model import evaluate_split, serialize_activation
from minibfo.optimize.history import Record
from minibfo.training import TrainingResult
from minibfo.training.task import Task

MIN_RELATIVE_GAIN = 0.01  # over a constant prediction; selection alone can give less


def create_run(job: Job, finalists: list[Finalist], trials: list[Record]) -> storage.Run:
    """Return the first of `finalists`, with the contents of result.json that describe it."""
    winner, (_, recipe, _), model, _ = finalists[0]
    test_loss = test_error = None
    if len(job.data.test[0]):
        test_loss, test_error, _ = evaluate_split(model.network, job.data, "test")
        if not math.isfinite(test_loss):
            raise ValueError("the network overflows on x_test: is it in the units of x_train?")
    val_loss = _compute_val_loss(job, model.network)
    _warn_if_not_learned(val_loss, job.data)
    val_losses: dict[str, float] = {}
    for finalist in finalists:  # the best variant of each trial stands for it
        val_losses.setdefault(
            finalist.configuration.origin, _compute_val_loss(job, finalist.model.network)
        )
    searched = list(get_searched_ranges(job.settings, job.data.train[0].shape[1]))
    searched += {key for f in finalists for key in f.configuration.values} - {*searched}
    h = model.activation
    result = {
        "format": storage.FORMAT,
        "task": job.data.task,
        "val_loss": val_loss,
        "test_loss": test_loss,
        "test_error": test_error,
        "activation": [*map(serialize_activation, h)]
        if isinstance(h, list)
        else serialize_activation(h),
        "hyperparameters": {key: getattr(recipe, key) for key in HYPERPARAMETERS},
        "steps": recipe.steps,
        "searched": searched,
        "winner": winner.name,
        "finalists": val_losses,
        "trials": [{k: v for k, v in trial.items() if k != "key"} for trial in trials],
    }
    return storage.Run(model, result)


def compare_winner(job: Job, winner: Finalist) -> dict[str, Record]:
    """Tune each baseline as the winner was tuned, and return the table of the comparison."""
    settings, (h, recipe, _) = job.settings, winner.task
    tuned = {}
    if get_searched_ranges(settings, job.data.train[0].shape[1]):
        groups = select_finalists(job, "compare", search_hyperparameters(job, "compare", BASELINES))
        finals = [
            [
                Task(c.function, replace(settings.create_recipe("final", c.values), joint=None))
                for c in group
            ]
            for group in groups
        ]
        tasks = [
            t
            for group in finals
            for task in group
            for t in list_seed_tasks(task, settings.final_seeds)
        ]
        records = iter(measure_tasks(job, "compare", tasks))
        for name, group in zip(BASELINES, finals):
            losses = [
                fmean(next(records)["loss"] for _ in range(settings.final_seeds)) for _ in group
            ]
            tuned[name] = group[losses.index(min(losses))]
    # Without tuning, the baselines share the winner's dropout. They never get fewer steps.
    plain = settings.create_recipe("final", {} if tuned else {"dropout": recipe.dropout})
    found = Task(h, replace(recipe, seed=settings.seed))
    train = partial(job.train, "compare")
    plain = replace(plain, steps=max(plain.steps, recipe.steps))
    return compare_with_baselines(found, tuned, plain, train, job.data, job.history)


def _warn_if_not_learned(val_loss: float, data: Dataset) -> None:
    """Compare `val_loss` with that of the training rows' class frequencies, or of their mean."""
    y_train, y = data.train[1], data.validation[1]
    if data.target_scaling is None:
        constant_loss = -np.log(np.bincount(y_train)[y] / len(y_train)).mean()
    else:
        constant_loss = np.mean((y * data.target_scaling.std.ravel()) ** 2)  # the mean is 0
    if val_loss > (1 - MIN_RELATIVE_GAIN) * constant_loss > 0:
        warnings.warn(
            f"the network has learned little or nothing: its validation loss is "
            f"{format_number(val_loss)}, and a constant prediction's is "
            f"{format_number(constant_loss)}. Check that the features determine the target, and "
            "try the default for each setting that you gave.",
            stacklevel=5,
        )


def _compute_val_loss(job: Job, network: TrainingResult) -> float:
    if job.data.n_outputs > 1 and job.data.task == "regression":  # `loss_unit` is approximate
        return evaluate_split(network, job.data, "validation").loss
    return network.val_loss * job.data.loss_unit
