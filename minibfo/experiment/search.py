"""Stage 2: the search. Each trial is a short training, scored by its validation loss."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from minibfo.experiment.design import (
    get_searched_ranges,
    list_initial_candidates,
    list_initial_values,
)
from minibfo.experiment.job import DIVERGENCE_MESSAGE, Job
from minibfo.experiment.measurements import Configuration, measure_tasks
from minibfo.experiment.settings import Settings
from minibfo.optimize.history import Record
from minibfo.optimize.trials import run_trials
from minibfo.search.base import Search
from minibfo.search.methods import METHODS, ScalarSearch
from minibfo.search.parameters import Candidate
from minibfo.training import Function
from minibfo.training.task import Task


def run_search(job: Job) -> tuple[list[Record], list[Configuration]]:
    """Run the trials that the history lacks.

    Returns
    -------
    trials : list of dict
        The record of every trial of a function. Empty under a method that searches none.
    ranking : list of Configuration
        Best first.
    """
    settings = job.settings
    if not settings.trial_count:
        return [], search_hyperparameters(job, "search", [settings.create_single_function()])[0]
    search = create_search(settings, job.data.train[0].shape[1])
    evaluate = partial(_evaluate_candidates, job)
    trials = run_trials(search, evaluate, settings.trials, settings.batch, job.history)
    ranking = search.rank_trials(noisy=settings.preset.noisy)
    if settings.promotions > 1:
        # The GP takes a good trial without neighbours for noise. A promotion tests that.
        lowest = min(ranking, key=search.losses.__getitem__)
        ranking = list(dict.fromkeys([ranking[0], lowest, *ranking]))
    return trials, [Configuration(f"trial-{i}", *search.candidates[i]) for i in ranking]


def create_search(settings: Settings, feature_count: int) -> Search:
    """Return the search of `settings.method`, with its initial candidates."""
    ranges = get_searched_ranges(settings, feature_count)
    arguments: dict[str, Any] = settings.get_space_arguments()
    arguments |= {"parameters": ranges, "initial": list_initial_candidates(settings, ranges)}
    if settings.method != "random":
        arguments |= {"dome": settings.preset.dome, "restarts": False}
    if settings.method == "bfo":
        arguments |= {"polish": settings.preset.polish, "spacing": settings.spacing}
    return METHODS[settings.method](seed=settings.seed, **arguments)


def search_hyperparameters(
    job: Job, stage: str, functions: Sequence[Function]
) -> list[list[Configuration]]:
    """Search the hyperparameters of each fixed function, with as many trials as the job has.

    The searches advance together, so that their trials can train as one population.

    Returns
    -------
    list of lists of Configuration
        For each function its successful trials, best first. Without a search, only the function.
    """
    settings = job.settings
    if not (ranges := get_searched_ranges(settings, job.data.train[0].shape[1])):
        return [[Configuration("only", h, {})] for h in functions]
    initial = [Candidate(ScalarSearch.PLACEHOLDER, row) for row in list_initial_values(ranges)]
    options: dict[str, Any] = {
        "parameters": ranges,
        "max_weight": 1,
        "metric": "l2",
        "restarts": False,
    }
    searches = [ScalarSearch(1, (-1, 1), 1, settings.seed, initial, **options) for _ in functions]
    for first in range(0, settings.trials, settings.batch):
        size = min(settings.batch, settings.trials - first)
        batch = [
            (s, h, s.ask_candidate()) for s, h in zip(searches, functions) for _ in range(size)
        ]
        tasks = [Task(h, settings.create_recipe("trial", c.parameters)) for _, h, c in batch]
        for (search, _, candidate), record in zip(batch, measure_tasks(job, stage, tasks)):
            search.tell(candidate, record["loss"])
    rankings = [s.rank_trials() if any(map(math.isfinite, s.losses)) else [0] for s in searches]
    return [
        [Configuration("only", h, search.candidates[i].parameters) for i in ranking]
        for h, search, ranking in zip(functions, searches, rankings)
    ]


def compute_time_penalty(settings: Settings, steps: int) -> float:
    """Return what `time_cost` adds to the loss of a trial of `steps` steps."""
    return settings.time_cost * steps / 1000


def _evaluate_candidates(job: Job, candidates: Sequence[Candidate]) -> Iterator[tuple[int, Record]]:
    create_recipe = partial(job.settings.create_recipe, "trial")
    tasks = [Task(h, create_recipe(values), keep_weights=False) for h, values in candidates]
    for index, result in job.train("search", tasks):
        loss = result.val_loss * job.data.loss_unit + compute_time_penalty(
            job.settings, result.steps
        )
        if math.isfinite(loss):
            yield index, {"loss": loss, "steps": result.steps}
        else:
            yield index, {"loss": None, "error": DIVERGENCE_MESSAGE}
