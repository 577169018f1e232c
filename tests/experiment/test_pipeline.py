"""find_activation, from the data to the model."""

import re
import warnings

import helpers
import numpy as np
import pytest
from helpers import (
    FORMAT_1_RUN,
    assert_allclose,
    make_images,
    make_table,
    read_strict_json,
    run_job,
)

from minibfo import SoG, load_activation, load_run


@pytest.mark.parametrize("method", ["bfo", "pbo", "random", "joint", "gelu"])
def test_learns_an_unscaled_table_and_predicts_the_original_labels(xp, tmp_path, method):
    x, y, x_test, y_test = make_table()
    names, backend = np.array(["cat", "dog", "éft"]), "numpy" if xp is np else "cupy"
    run = run_job(
        (x, names[y], x_test, names[y_test]),
        method=method,
        out=tmp_path,
        backend=backend,
        learning_rate=0.03,
        promotions=2,
        final_seeds=1,
    )
    stored = load_run(tmp_path)
    assert stored.result == run.result == read_strict_json(tmp_path / "result.json")
    assert stored.activation == run.activation == load_activation(tmp_path)
    assert np.mean(stored.model.predict(x_test) != names[y_test]) == run.result["test_error"] < 0.1
    p = stored.model.predict_proba(x_test)
    assert_allclose(-np.log(p[np.arange(100), y_test]).mean(), run.result["test_loss"], rtol=1e-3)


def test_the_search_does_not_depend_on_the_units_of_a_column():
    x, y, x_test, y_test = make_table()
    units = 2.0 ** np.arange(-30, 30, 3)  # exact in floating point, so the trials are equal too
    expected, actual = (
        run_job(trials=14),
        run_job((x * units, y, x_test * units, y_test), trials=14),
    )
    assert actual.result["trials"] == expected.result["trials"]
    assert_allclose(
        actual.model.predict_proba(x_test * units), expected.model.predict_proba(x_test)
    )


def test_the_test_set_chooses_nothing():
    x, y, x_test, y_test = make_table()
    one, other = run_job(), run_job((x, y, x_test[::-1], y_test))
    assert one.result["trials"] == other.result["trials"] and one.activation == other.activation
    assert one.model.to_bytes() == other.model.to_bytes()
    assert one.result["val_loss"] == min(one.result["finalists"].values())


@pytest.mark.parametrize("output_shape", [(), (1,), (2,)])
def test_regression_reports_and_predicts_in_the_targets_units(xp, tmp_path, rng, output_shape):
    x = rng.uniform(-2, 2, (500, 2))
    y = np.stack([500 + 100 * np.sin(x[:, 0]), 0.01 * x.prod(axis=1)], axis=1)
    y = y if output_shape == (2,) else y[:, 0].reshape(-1, *output_shape)
    backend = "numpy" if xp is np else "cupy"
    data = x[:400], y[:400], x[400:], y[400:]
    run_job(data, out=tmp_path, final_steps=300, backend=backend, budget="cpu")
    run = load_run(tmp_path)
    predictions = run.model.predict(x[400:])
    assert predictions.shape == y[400:].shape and run.result["test_error"] is None
    assert_allclose(run.result["test_loss"], np.mean((predictions - y[400:]) ** 2), rtol=1e-3)
    assert (np.mean((predictions - y[400:]) ** 2, axis=0) < 0.05 * y.var(axis=0)).all()
    assert 0.2 < run.result["val_loss"] / run.result["test_loss"] < 5
    assert min(trial["loss"] for trial in run.result["trials"]) > 1


def test_integer_targets_need_a_task_and_a_resume_remembers_it(tmp_path, rng):
    x = rng.normal(size=(300, 2))
    y = np.rint(50 * x[:, 0]).astype(int)
    with pytest.raises(ValueError, match="--task"):
        run_job((x, y))
    run = run_job((x, y), task="regression", out=tmp_path)
    assert (
        run.result["test_loss"] < 0.1 * y.var()
        and run_job((x, y), out=tmp_path).result == run.result
    )


def test_without_held_out_test_rows_there_is_no_test_loss():
    x, y, *_ = make_table()
    assert run_job((x, y), hold_out_test=False).result["test_loss"] is None
    with pytest.raises(ValueError, match="compare needs test rows"):
        run_job((x, y), hold_out_test=False, compare=True)


def test_an_image_model_takes_images_or_rows_and_rejects_other_widths():
    model, x = run_job(make_images(), method="relu").model, make_images()[2]
    assert_allclose(model.predict_proba(x.reshape(30, 64).astype(float)), model.predict_proba(x))
    with pytest.raises(ValueError, match="64 features"):
        model.predict(x[0])


def test_a_found_function_trains_on_other_data_and_starts_other_methods(tmp_path, trained_tasks):
    h = load_activation(FORMAT_1_RUN / "result.json")
    assert run_job(activation=h, tune=False).activation == h
    assert len(trained_tasks) == 2  # one for each dropout
    first_trial = run_job(activation=h, method="bfo", terms=3).result["trials"][0]
    assert SoG(**first_trial["function"]) == h
    [layer] = run_job(activation=h, method="joint", per_neuron=True, out=tmp_path).activation
    assert load_run(tmp_path).activation == [layer] and layer.centers.shape == (3, 12)
    assert_allclose(layer.centers, np.tile(h.centers[:, None], 12), atol=0.3)


def test_divergence_is_reported():
    with pytest.raises(RuntimeError, match="diverged"):
        run_job(learning_rate=1e30)


def test_progress_increases_through_the_stages_to_the_total():
    calls = []
    run_job(progress=lambda *arguments: calls.append(arguments))
    stages, completed, totals, _ = zip(*calls)
    assert list(dict.fromkeys(stages)) == ["search", "promote", "finals"]
    assert list(completed) == sorted(completed) and completed[-1] == totals[-1] > 0


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_warns_only_if_the_network_is_no_better_than_a_constant(rng, task):
    x = rng.normal(size=(1000, 2))
    y = 1000 + 50 * x[:, 0] if task == "regression" else (x[:, 0] > 1).astype(int)
    options = {"method": "relu", "learning_rate": 0.03, "final_steps": 200}
    with warnings.catch_warnings(action="error"):
        run_job((x, y), **options)
    with pytest.warns(UserWarning, match="learned little or nothing") as caught:
        run_job((x, rng.permutation(y)), **options)
    assert caught[0].filename == helpers.__file__
    # The variance of y, or the entropy of classes with probabilities 0.16 and 0.84.
    reported = re.search(r"prediction's is ([\d,.]*\d)", str(caught[0].message))[1]
    assert_allclose(float(reported), 50**2 if task == "regression" else 0.44, rtol=0.15)
