"""The rival of `search_gain.py`: Optuna chooses a fixed activation and its scalars.

It trains on PyTorch, or on JAX for `speed_job.py`.

It has the job's ranges and initial design, with the nearest fixed function for each shape.
One single-threaded process per core runs multivariate TPE with a constant liar. Successive halving
prunes three trials in four at 1/16 of the final steps, and again at 1/4.

With `restart`, each of those lengths is a training of its own, with a complete cosine schedule.
Without it, one full-length training is pruned on its intermediate losses. That saves the repeated
steps, but it penalises high learning rates, whose loss falls only as the schedule ends.
"""

import functools
import math
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from multiprocessing.managers import SyncManager
from threading import Barrier, Event

import numpy as np
import optuna
import torch
from harness import WORKER_COUNT, Record, create_pool
from optuna.storages.journal import JournalFileBackend, JournalStorage
from tasks import prepare_task
from torch.nn import functional
lazy import rival_jax

from minibfo.datasets import Dataset
from minibfo.experiment.design import INITIAL_DESIGN, get_ranges, list_initial_values
from minibfo.mlp import MLP
from minibfo.training import Recipe, iterate_minibatches, train
from minibfo.training.population import _draw_biases

ACTIVATIONS = {"relu": torch.relu, "gelu": functional.gelu, "tanh": torch.tanh, "sine": torch.sin}
REDUCTION_FACTOR, MIN_STEPS = 4, 250
FIXED_COUNTERPARTS = {
    "GELU": "gelu",
    "bowl": "relu",
    "tilted bowl": "gelu",
    "tanh": "tanh",
    "shrinkage": "gelu",
    "sine": "sine",
    "harmonics": "sine",
}

optuna.logging.set_verbosity(optuna.logging.ERROR)


def iterate_training(
    data: Dataset, function: str, recipe: Recipe, checkpoints: Collection[int]
) -> Iterator[tuple[int, float]]:
    """Train as minibfo does, and yield `(step, validation loss)` at each step in `checkpoints`."""
    rng, activation = np.random.default_rng(recipe.seed), ACTIVATIONS[function]
    net = MLP([data.train[0].shape[1], *recipe.hidden, data.n_outputs], [], rng)
    if recipe.input_scale > 1:
        net.b[0][...] = _draw_biases(net.W[0], recipe)
    W, b = ([torch.tensor(a, requires_grad=True) for a in part] for part in (net.W, net.b))
    adam = torch.optim.AdamW(W + b, weight_decay=recipe.weight_decay, fused=True)
    x_val, y_val = map(torch.from_numpy, data.validation)
    scales = np.geomspace(0.3, 1.5, 20).tolist() if recipe.calibrate else [1.0]

    def forward(x: torch.Tensor) -> torch.Tensor:
        z = torch.addmm(b[0], x, W[0], beta=recipe.input_scale, alpha=recipe.input_scale)
        for weights, biases in zip(W[1:], b[1:]):
            z = torch.addmm(biases, activation(z), weights)
        return z

    def compute_loss(z: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if y.is_floating_point():
            return functional.mse_loss(z, y) * (data.n_outputs / 2)
        return functional.cross_entropy(z, y)

    for step, batch in zip(
        range(1, recipe.steps + 1), iterate_minibatches(data.train, recipe, rng)
    ):
        x, y = map(torch.from_numpy, batch)
        adam.param_groups[0]["lr"] = recipe.get_learning_rate(step)
        adam.zero_grad()
        compute_loss(forward(x), y).backward()
        adam.step()
        if step in checkpoints:
            with torch.no_grad():
                z = forward(x_val)
            loss = min(float(compute_loss(z * scale, y_val)) for scale in scales)
            yield step, loss if math.isfinite(loss) else math.inf


def verify_trainer(task: str, recipe: Recipe, iterate: Callable = iterate_training) -> None:
    """Assert that `iterate` reaches minibfo's loss, since minibfo's trainer retrains the winner."""
    data = prepare_task(task)
    scalars = {"learning_rate": 0.005, "weight_decay": 0.5, "input_scale": 3.0}
    for function, dropout in product(ACTIVATIONS, (0.0, 0.1)):  # JAX compiles each pair
        recipe = replace(recipe, steps=60, validate_every=None, dropout=dropout, **scalars)
        [(_, actual)] = iterate(data, function, recipe, [recipe.steps])
        [expected] = train([function], data.train, data.validation, data.n_outputs, recipe)
        np.testing.assert_allclose(actual, expected.val_loss, rtol=0.01, err_msg=function)


def run_search(
    task: str,
    recipe: Recipe,
    timeout: float,
    restart: bool,
    library: str = "torch",
    target_loss: float | None = None,
) -> Record:
    """Search for `timeout` seconds, not counting start-up. A training in progress may finish.

    Parameters
    ----------
    task, recipe, timeout, restart
    library : {"torch", "jax"}
        JAX needs Linux, to pin each worker to a core.
    target_loss : float, optional
        Stop at the first validation that reaches this loss or exceeds `timeout`.

    Returns
    -------
    dict
        The winner's `function` and `scalars`, `trial_count`, `seconds`, and `observations`: the
        time and the loss of every validation.
    """
    pool, manager = _start_workers()
    barrier = manager.Barrier(WORKER_COUNT, timeout=300)
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/journal.log"
        storage = JournalStorage(JournalFileBackend(path))
        study = optuna.create_study(storage=storage, study_name="rival")
        ranges = get_ranges(recipe.hidden, prepare_task(task).train[0].shape[1])
        for (shape, *_), values in zip(INITIAL_DESIGN, list_initial_values(ranges)):
            study.enqueue_trial({"function": FIXED_COUNTERPARTS[shape]} | values)
        arguments = (
            task,
            recipe,
            timeout,
            restart,
            library,
            target_loss,
            path,
            barrier,
            manager.Event(),
        )
        futures = [pool.submit(_run_worker, *arguments, index) for index in range(WORKER_COUNT)]
        observations = [*future.result() for future in futures]
        trial_count = sum(bool(trial.params) for trial in study.trials)
    scalars = dict(min(observations, key=lambda observation: observation[1])[2])
    return {
        "function": scalars.pop("function"),
        "scalars": scalars,
        "trial_count": trial_count,
        "seconds": max(seconds for seconds, _, _ in observations),
        "observations": [observation[:2] for observation in observations],
    }


@functools.cache
def _start_workers() -> tuple[ProcessPoolExecutor, SyncManager]:
    return create_pool(), multiprocessing.get_context("spawn").Manager()


def _run_worker(
    task: str,
    recipe: Recipe,
    timeout: float,
    restart: bool,
    library: str,
    target_loss: float | None,
    path: str,
    barrier: Barrier,
    is_finished: Event,
    index: int,
) -> list[tuple[float, float, Record]]:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    if library == "jax" and len(cores := sorted(os.sched_getaffinity(0))) > 1:
        os.sched_setaffinity(0, [cores[index]])  # XLA starts a thread for each available core
    iterate = rival_jax.iterate_training if library == "jax" else iterate_training
    verify_trainer(task, recipe, iterate)  # also the warm-up
    data, observations = prepare_task(task), []
    rungs = [recipe.steps // REDUCTION_FACTOR**power for power in (2, 1)]
    rungs = [steps for steps in rungs if steps >= MIN_STEPS]
    final_checkpoints = {*range(0, recipe.steps, recipe.validate_every), recipe.steps}
    if restart:
        trainings = [*((steps, {steps}) for steps in rungs), (recipe.steps, final_checkpoints)]
    else:
        trainings = [(recipe.steps, final_checkpoints | set(rungs))]

    def evaluate_trial(trial: optuna.Trial) -> float:
        function, losses = trial.suggest_categorical("function", list(ACTIVATIONS)), []
        ranges = get_ranges(recipe.hidden, data.train[0].shape[1])
        scalars = {k: trial.suggest_float(k, r.low, r.high, log=r.log) for k, r in ranges.items()}
        for steps, checkpoints in trainings:
            if time.perf_counter() - start > timeout:
                raise optuna.TrialPruned
            trial_recipe = replace(recipe, steps=steps, **scalars)
            for step, loss in iterate(data, function, trial_recipe, checkpoints):
                losses.append(loss)
                observations.append((time.perf_counter() - start, loss, trial.params))
                if target_loss is not None:
                    if loss <= target_loss or observations[-1][0] > timeout:
                        is_finished.set()
                    if is_finished.is_set():
                        study.stop()
                        raise optuna.TrialPruned
                if step in rungs and (step == steps or not restart):
                    trial.report(loss, REDUCTION_FACTOR ** rungs.index(step))
                    if trial.should_prune():
                        raise optuna.TrialPruned
        return min(losses)

    study = optuna.load_study(
        study_name="rival",
        storage=JournalStorage(JournalFileBackend(path)),
        sampler=optuna.samplers.TPESampler(
            n_startup_trials=len(INITIAL_DESIGN) - WORKER_COUNT + 1,  # counts finished trials only
            seed=WORKER_COUNT * recipe.seed + index,
            multivariate=True,
            constant_liar=True,
        ),
        pruner=optuna.pruners.SuccessiveHalvingPruner(
            min_resource=1, reduction_factor=REDUCTION_FACTOR
        ),
    )
    barrier.wait()
    start = time.perf_counter()
    study.optimize(evaluate_trial, timeout=timeout)
    return observations
