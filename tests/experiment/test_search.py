"""What the job searches, and how candidates are promoted."""

from collections import Counter

import numpy as np
import pytest
from helpers import TINY, make_images, make_table, run_job

from minibfo import SoG
from minibfo.activations import gelu
from minibfo.datasets import prepare
from minibfo.experiment.settings import HYPERPARAMETERS
from minibfo.search.base import Search
from minibfo.training import Recipe, train


@pytest.fixture(scope="module")
def ripple():
    x = np.random.default_rng(0).uniform(-1, 1, (600, 1))
    return x[:500], np.sin(25 * x[:500, 0]), x[500:], np.sin(25 * x[500:, 0])


def test_the_search_beats_relu_on_a_high_frequency_target(ripple):
    options = {"trial_steps": 150, "final_steps": 300, "hidden": (24,)}
    found = run_job(ripple, **options).result
    relu = min(
        run_job(ripple, method="relu", learning_rate=r, **options).result["test_loss"]
        for r in (0.01, 0.03, 0.1)
    )
    assert found["test_loss"] < 0.1 * relu and found["hyperparameters"]["input_scale"] > 5
    assert found["searched"] == ["learning_rate", "weight_decay", "input_scale"]


def test_tuning_a_fixed_function_finds_its_input_scale(ripple):
    options = {"trial_steps": 150, "final_steps": 300, "hidden": (24,), "method": "sine"}
    tuned = run_job(ripple, tune=True, trials=16, **options)
    assert tuned.activation == "sine" and not tuned.result["trials"]
    assert tuned.result["test_loss"] < 0.1 * run_job(ripple, **options).result["test_loss"]


def test_the_first_trials_hold_both_families_and_flags_fix_their_values():
    trials = run_job().result["trials"]
    assert {trial["function"].get("period") for trial in trials[:2]} == {None, 2 * np.pi}
    assert all(trial["parameters"].keys() == HYPERPARAMETERS.keys() for trial in trials)
    given = {"learning_rate": 0.02, "input_scale": 2.0, "dropout": 0.0}
    result = run_job(trials=12, sigma=1.5, period=7, **given).result
    assert given.items() <= result["hyperparameters"].items() and result["searched"] == [
        "weight_decay"
    ]
    assert {(t["function"]["sigma"], t["function"]["period"]) for t in result["trials"]} == {
        (1.5, 7)
    }


def test_the_reported_settings_reproduce_the_model():
    run, data = run_job(), prepare(*make_table())
    steps = run.result["steps"]
    recipe = Recipe(
        (12,),
        steps,
        200,
        calibrate=True,
        validate_every=steps // 8,
        **run.result["hyperparameters"],
    )
    [network] = train([run.activation], data.train, data.validation, 3, recipe)
    assert network.val_loss == pytest.approx(run.result["val_loss"], rel=1e-4)


def test_fewer_candidates_get_longer_trainings_and_the_refined_function_competes(trained_tasks):
    result = run_job(trials=12, promotions=3, final_steps=80).result
    counts = Counter(task.recipe.steps for task in trained_tasks)
    assert (
        list(counts) == [20, 40, 80] and counts[20] > counts[40] > counts[80] == TINY["finalists"]
    )
    tried = [SoG(**trial["function"]) for trial in result["trials"]]
    [joint] = [task for task in trained_tasks if task.recipe.joint]
    [refined] = {task.function for task in trained_tasks if task.function not in tried}
    assert joint.function in tried and 0 < abs(refined.weights - joint.function.weights).max() < 0.5


def test_the_lowest_trial_is_promoted_even_if_the_gp_ranks_it_last(trained_tasks, monkeypatch):
    monkeypatch.setattr(Search, "rank_trials", lambda s, noisy: np.argsort(s.losses)[::-1].tolist())
    trials = run_job(promotions=2, final_steps=80).result["trials"]
    lowest = SoG(**min(trials, key=lambda trial: trial["loss"])["function"])
    assert lowest in [task.function for task in trained_tasks if task.recipe.steps == 40]


@pytest.mark.parametrize("activation", [None, SoG([-1, 1], [-1, 1], 2)])
def test_after_short_trials_the_fit_of_gelu_with_standard_settings_is_a_finalist(
    trained_tasks, activation
):
    run_job(trials=16, hidden=(64,), final_steps=200, method="bfo", activation=activation)
    _, (h, recipe, _) = [task for task in trained_tasks if task.recipe.steps == 200]
    x = np.linspace(-2, 2, 9)
    np.testing.assert_allclose(h(x), gelu(x)[0], atol=0.1)
    assert (recipe.learning_rate, recipe.weight_decay) == pytest.approx((0.016, 0.12))


def test_a_best_candidate_from_gelu_trains_in_full_with_and_without_dropout(trained_tasks):
    run_job(make_images(), trials=1, promotions=0, final_steps=200)
    best, copy = [task for task in trained_tasks if task.recipe.steps == 200]
    assert (best.recipe.dropout, copy.recipe.dropout) == pytest.approx((0, 0.3))
    assert copy.function == best.function and copy.recipe.learning_rate < best.recipe.learning_rate


def test_the_thesis_protocol_searches_the_function_alone(trained_tasks):
    result = run_job(protocol="thesis", trials=5, finalists=1).result
    assert not result["searched"] and len(trained_tasks) <= 7
    assert {
        (t.recipe.learning_rate, t.recipe.input_scale, t.recipe.joint) for t in trained_tasks
    } == {(1e-3, 1, None)}
    assert all(
        task.function.period is None and task.function.sigma == 3.5 for task in trained_tasks
    )


def test_compare_tunes_the_same_hyperparameters_for_every_baseline(trained_tasks):
    run_job(compare=True, trials=4, promotions=1, finalists=1)
    for name in ("relu", "gelu", "tanh", "sigmoid", "sine"):
        recipes = [task.recipe for task in trained_tasks if task.function == name]
        assert sum(recipe.steps == TINY["trial_steps"] for recipe in recipes) == 4
        assert all(len({getattr(r, key) for r in recipes}) > 1 for key in HYPERPARAMETERS)
