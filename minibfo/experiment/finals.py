"""Stage 4: the finals. Each finalist is trained in full, and validation chooses the winner."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from minibfo._common.files import write_atomically
from minibfo.experiment import storage
from minibfo.experiment.halving import create_joint_recipe
from minibfo.experiment.job import DIVERGENCE_MESSAGE, Job
from minibfo.experiment.measurements import Configuration, compute_digest
from minibfo.experiment.search import compute_time_penalty
from minibfo.experiment.settings import Settings
from minibfo.model import Model
from minibfo.optimize.history import Record
from minibfo.optimize.trials import SearchFailed, deserialize_candidate
from minibfo.training.task import Task


class Finalist(NamedTuple):
    """A trained configuration.

    Attributes
    ----------
    configuration : Configuration
    task : Task
        The training that gave `model`.
    model : Model
        The best of its seeds.
    mean_loss : float
        The validation loss averaged over its seeds, in the units of the training loss.
    """

    configuration: Configuration
    task: Task
    model: Model
    mean_loss: float


def run_finals(
    job: Job, configurations: Sequence[Configuration], trials: list[Record]
) -> list[Finalist]:
    """Train the configurations in full.

    Parameters
    ----------
    job : Job
    configurations : sequence of Configuration
    trials : list of dict
        The search's records. On little data, a short trial can beat every full training.

    Returns
    -------
    list of Finalist
        Those that did not diverge, with the winner first.
    """
    settings = job.settings
    tasks = [
        (c, Task(c.function, settings.create_recipe("final", c.values))) for c in configurations
    ]
    finalists = _train_finalists(job, tasks, settings.final_seeds)
    if finalists and settings.refine in ("per-layer", "per-neuron"):
        best, (h, recipe, _), *_ = min(finalists, key=lambda finalist: finalist.mean_loss)
        task = Task(h, create_joint_recipe(replace(recipe, seed=settings.seed), settings.refine))
        finalists += _train_finalists(
            job, [(best.apply_change(settings.refine), task)], settings.final_seeds
        )
    finalists.sort(key=lambda finalist: finalist.mean_loss)

    if trial_losses := _get_validation_losses(settings, trials):
        index = min(trial_losses, key=trial_losses.__getitem__)
        best_loss = finalists[0].model.network.val_loss if finalists else math.inf
        if trial_losses[index] < best_loss * job.data.loss_unit:
            # The trial kept no weights, but training is deterministic: repeat it.
            h, values = deserialize_candidate(trials[index])
            task = Task(h, settings.create_recipe("trial", values))
            trial = Configuration(f"trial-{index}", h, values, ("short training",))
            finalists[:0] = _train_finalists(job, [(trial, task)], 1)
    if not finalists:
        raise SearchFailed(f"the final {DIVERGENCE_MESSAGE}")
    return finalists


def list_seed_tasks(task: Task, seed_count: int) -> list[Task]:
    """Return `task` with its own seed and with `seed_count` − 1 others."""
    h, recipe, _ = task
    return [Task(h, replace(recipe, seed=recipe.seed + 2 * i)) for i in range(seed_count)]


def _get_validation_losses(settings: Settings, trials: list[Record]) -> dict[int, float]:
    return {
        index: trial["loss"] - compute_time_penalty(settings, trial["steps"])
        for index, trial in enumerate(trials)
        if trial["loss"] is not None
    }


def _train_finalists(
    job: Job, entries: list[tuple[Configuration, Task]], seed_count: int
) -> list[Finalist]:
    """Each network is stored as it finishes, and reused if it is intact."""
    trainings = [(c, t) for c, task in entries for t in list_seed_tasks(task, seed_count)]
    paths = [_get_path(job, *training) for training in trainings]
    models = [storage.load_intact_model(path) if path else None for path in paths]
    pending = [index for index, model in enumerate(models) if model is None]
    for index, network in job.train("finals", [trainings[i][1] for i in pending]):
        if math.isfinite(network.val_loss):
            model = models[pending[index]] = Model.from_dataset(network, job.data)
            if path := paths[pending[index]]:
                write_atomically(path, model.to_bytes())

    finalists = []
    for first in range(0, len(trainings), seed_count):
        seeds = [(m, trainings[i]) for i in range(first, first + seed_count) if (m := models[i])]
        if len(seeds) == seed_count:  # a configuration that can diverge is no winner
            model, (configuration, task) = min(seeds, key=lambda seed: seed[0].network.val_loss)
            mean_loss = fmean(m.network.val_loss for m, _ in seeds)
            finalists.append(Finalist(configuration, task, model, mean_loss))
    return finalists


def _get_path(job: Job, configuration: Configuration, task: Task) -> Path | None:
    if job.directory is None:
        return None
    # Format 1 had one training for each name, and no hash in the file's name.
    has_plain_name = job.data.format_version == 1 and not configuration.changes
    suffix = "" if has_plain_name else f"-{compute_digest(task)}"
    return job.directory / storage.FINALISTS / f"{configuration.origin}{suffix}.npz"
