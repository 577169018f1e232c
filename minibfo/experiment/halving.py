"""Stage 3: successive halving. Fewer candidates get longer trainings.

A short trial favours whatever learns fastest, and underestimates how much regularisation a long
training needs. So between the trials and the finals, at an intermediate length:

1. The best trials are trained again, on another seed. The best one is also trained jointly with its
   function, which refines that by gradient descent (the thesis's §6.2).
2. The winner of step 1 competes with variants of itself, and with the refined function.

Even that length can favour what overfits in the end. So where trials are much shorter than a full
training, the fit of GELU with standard settings is a finalist too. If the best candidate derives
from that fit, a copy of it with the standard dropout is that finalist instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from minibfo.experiment.design import (
    get_gelu_trial_index,
    get_ranges,
    get_searched_ranges,
    get_standard_values,
)
from minibfo.experiment.job import Job
from minibfo.experiment.measurements import Configuration, measure_tasks
from minibfo.experiment.settings import Settings
from minibfo.optimize.history import Record
from minibfo.search.parameters import Real
from minibfo.sog import SoG
from minibfo.space import FunctionSpace
from minibfo.training import Recipe
from minibfo.training.task import Task

MIN_REFERENCE_STEP_RATIO = 10  # of a full training to a trial
REFINEMENT_LEARNING_RATE = 1e-3  # of the SoG; the network's rate would destroy its shape
# Steps as fractions of each range. A change of rate keeps its product with the decay constant.
VARIANTS = {
    "more regularised": {"weight_decay": 0.07, "dropout": 0.25},
    "lower rate": {"learning_rate": -0.1, "weight_decay": 0.07},
    "higher rate": {"learning_rate": 0.1, "weight_decay": -0.07},
}
type Ranking = list[Configuration]  # best first


def select_finalists(job: Job, stage: str, rankings: Sequence[Ranking]) -> list[Ranking]:
    """Return the configurations to train in full, for each of several searches.

    Parameters
    ----------
    job : Job
    stage : str
        The name under which progress is reported.
    rankings : sequence of lists of Configuration
        The trials of each search, best first. The searches' trainings share populations.

    Returns
    -------
    list of lists of Configuration
    """
    settings, feature_count = job.settings, job.data.train[0].shape[1]
    ranges = get_searched_ranges(settings, feature_count)
    promoted = rankings
    if settings.promotions and (ranges or settings.trial_count or settings.refine != "none"):
        promoted = _run_promotions(job, stage, rankings, ranges)
    finalists = []
    for (best, *others), trials in zip(promoted, rankings):
        reference = _create_reference(settings, ranges, trials, best)
        # What regularisation is worth shows only at the full length, so it is tested there too.
        names = [name for name in ["more regularised"] if name not in best.changes]
        variants = _create_variants(best, ranges, names)
        finalists.append(
            _remove_duplicates([best, *reference, *variants, *others])[: settings.finalists]
        )
        dropout = get_ranges(settings.hidden, feature_count).get("dropout")
        if dropout and settings.dropout is None and "dropout" not in ranges:
            rate = round(0.75 * dropout.high, 2)
            finalists[-1].append(best.apply_change("with dropout", dropout=rate))
    return finalists


def list_variants(settings: Settings) -> list[str]:
    """Return the names of the variants in step 2: fewer where promotions are long, and few."""
    return list(VARIANTS)[: settings.promotions // 2 if _has_short_trials(settings) else None]


def create_joint_recipe(
    recipe: Recipe, mode: Literal["shared", "per-layer", "per-neuron"]
) -> Recipe:
    """Return `recipe` with the function trained too, in the `mode` of `Recipe.joint`."""
    return replace(recipe, joint=mode, joint_learning_rate=REFINEMENT_LEARNING_RATE)


def _run_promotions(
    job: Job, stage: str, rankings: Sequence[Ranking], ranges: dict[str, Real]
) -> list[Ranking]:
    settings = job.settings

    def create_task(configuration: Configuration) -> Task:
        recipe = settings.create_recipe("promotion", configuration.values)
        return Task(configuration.function, recipe)

    def rank(groups: Sequence[Ranking], extra_tasks: Sequence[Task] = ()) -> list[Ranking]:
        tasks = [create_task(configuration) for group in groups for configuration in group]
        records = iter(measure_tasks(job, stage, [*extra_tasks, *tasks])[len(extra_tasks) :])
        losses = [[next(records)["loss"] for _ in group] for group in groups]
        return [[g[i] for i in np.argsort(a, kind="stable")] for g, a in zip(groups, losses)]

    joint_tasks = {}
    for index, (best, *_) in enumerate(rankings):
        if settings.refine != "none" and isinstance(best.function, SoG):
            recipe = create_joint_recipe(create_task(best).recipe, "shared")
            joint_tasks[index] = Task(best.function, recipe)
    groups = rank([r[: settings.promotions] for r in rankings], [*joint_tasks.values()])  # 1.

    for group in groups:
        group += _create_variants(group[0], ranges, list_variants(settings))
    for index, record in zip(joint_tasks, measure_tasks(job, stage, [*joint_tasks.values()])):
        if "function" in record:
            refined = rankings[index][0].apply_change("refined")
            groups[index].append(refined._replace(function=_project(settings, record)))
    groups = rank(groups)  # 2. The history holds the losses of step 1.
    return [group + ranking[settings.promotions :] for group, ranking in zip(groups, rankings)]


def _has_short_trials(settings: Settings) -> bool:
    return settings.final_steps >= MIN_REFERENCE_STEP_RATIO * settings.trial_steps


def _apply_standard_dropout(base: Configuration, ranges: dict[str, Real]) -> Configuration:
    """Return `base` with at least the standard dropout. Its noise calls for a lower rate."""
    [base] = _create_variants(base, ranges, ["lower rate"]) or [base]
    dropout = max(base.values["dropout"], get_standard_values(ranges)["dropout"])
    return base.apply_change("standard dropout", dropout=dropout)


def _create_reference(
    settings: Settings, ranges: dict[str, Real], trials: Ranking, best: Configuration
) -> Ranking:
    """Return the finalist with standard settings, if trials are too short to be trusted."""
    if not (ranges and _has_short_trials(settings)):
        return []
    if settings.trial_count:
        if settings.random_starts:
            return []
        origin = f"trial-{get_gelu_trial_index(settings)}"
        if best.origin == origin and "dropout" in ranges:
            return [_apply_standard_dropout(best, ranges)]
        trials = [c for c in trials if c.origin == origin]
    return [c.apply_change("standard settings", **get_standard_values(ranges)) for c in trials[:1]]


def _create_variants(base: Configuration, ranges: dict[str, Real], names: list[str]) -> Ranking:
    variants = []
    for name in names:
        values = {
            key: ranges[key].from_unit(ranges[key].to_unit(base.values[key]) + step)
            for key, step in VARIANTS[name].items()
            if key in ranges
        }
        variants.append(base.apply_change(name, **values))
    return [variant for variant in variants if variant.values != base.values]


def _remove_duplicates(configurations: Ranking) -> Ranking:
    keys = [(c.function, dict(c.values)) for c in configurations]
    return [c for index, c in enumerate(configurations) if keys.index(keys[index]) == index]


def _project(settings: Settings, record: Record) -> SoG:
    """Return the refined function of `record`, within the bounds of the search."""
    h, space = SoG(**record["function"]), FunctionSpace(**settings.get_space_arguments())
    if settings.trial_count:
        h.centers = h.centers.clip(*space.interval)
        h.weights = h.weights.clip(-space.max_weight, space.max_weight)
        space.limit_gain(h)
    return h
