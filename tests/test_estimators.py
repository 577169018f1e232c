import inspect
import pickle
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from helpers import assert_allclose
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from minibfo import SoG, find_activation, load_run
from minibfo.estimators import BFOClassifier, BFORegressor
from minibfo.experiment.settings import Settings

QUICK = {
    "hidden": (16,),
    "trials": 1,
    "promotions": 0,
    "finalists": 1,
    "refits": 1,
    "trial_steps": 5,
    "final_steps": 40,
}


@pytest.fixture
def table(rng):
    """A table with text and missing values, and a target that needs both columns."""
    frame = pd.DataFrame({"size": rng.normal(size=150), "group": rng.choice(["u", "v"], 150)})
    y = frame["size"] + 2 * (frame["group"] == "u")
    frame.loc[::50, "size"] = frame.loc[1::50, "group"] = None
    return frame, y


@pytest.mark.parametrize("estimator_class", [BFOClassifier, BFORegressor])
def test_passes_check_estimator(estimator_class):
    check_estimator(estimator_class(**QUICK), on_skip=None)


def test_every_setting_except_the_task_is_a_parameter():
    names = inspect.signature(BFORegressor).parameters.keys()
    assert {field.name for field in fields(Settings)} - names == {"task"}
    assert names - inspect.signature(find_activation).parameters.keys() == {"refits"}


def test_without_refits_it_is_the_model_of_find_activation(table, tmp_path):
    keywords = {name: value for name, value in QUICK.items() if name != "refits"} | {"seed": 3}
    run = find_activation(*table, hold_out_test=False, workers=1, **keywords)
    estimator = BFORegressor(refits=0, out=tmp_path, **keywords).fit(*table)
    assert isinstance(estimator.activation_, SoG) and estimator.activation_ == run.activation
    assert all(map(np.array_equal, estimator.models_[0].network.weights, run.model.network.weights))
    # The estimator computes in float64, and the run's model in float32.
    assert_allclose(estimator.predict(table[0]), run.model.predict(table[0]), atol=1e-5)
    np.testing.assert_array_equal(
        estimator.run_.model.predict(table[0]), load_run(tmp_path).model.predict(table[0])
    )
    assert load_run(tmp_path).activation == estimator.run_.activation


def test_refits_share_the_function_but_not_the_training_rows(table):
    estimator = BFORegressor(**QUICK | {"refits": 2}).fit(*table)
    assert [model.activation for model in estimator.models_] == 3 * [estimator.activation_]
    assert len({float(model.target_scaling.mean) for model in estimator.models_}) == 3


@pytest.mark.parametrize(
    "keywords",
    [
        {"method": "relu"},
        {"method": "joint"},
        {"method": "joint", "per_neuron": True},
        {"protocol": "thesis"},
    ],
)
def test_other_methods_predict(table, keywords):
    assert BFORegressor(**QUICK, **keywords, learning_rate=0.03).fit(*table).score(*table) > 0.5


def test_classifies_a_table_with_text_labels_and_survives_pickling(table):
    frame, labels = table[0], pd.Series(np.where(table[1] > 1, "high", "low"))
    estimator = pickle.loads(pickle.dumps(BFOClassifier(**QUICK).fit(frame, labels)))
    assert estimator.classes_.tolist() == ["high", "low"]
    assert estimator.feature_names_in_.tolist() == ["size", "group"]
    assert estimator.score(frame, labels) > 0.9
    new_rows = pd.DataFrame({"size": [3, -3, None], "group": ["u", "v", "unseen"]})
    assert estimator.predict(new_rows)[:2].tolist() == ["high", "low"]


def test_cross_validation_gives_the_same_scores_in_parallel(table):
    serial, parallel = (
        cross_val_score(BFORegressor(**QUICK), *table, cv=2, n_jobs=n_jobs) for n_jobs in (1, 2)
    )
    assert serial.min() > 0.7
    assert_allclose(parallel, serial)


def test_grid_search_over_a_pipeline_with_several_outputs(rng):
    X = rng.normal(size=(100, 2))
    y = np.column_stack([X[:, 0], 100 * X.sum(axis=1)])
    pipeline = make_pipeline(StandardScaler(), BFORegressor(**QUICK))
    search = GridSearchCV(pipeline, {"bforegressor__learning_rate": [1e-6, 0.03]}, cv=2).fit(X, y)
    assert search.best_params_ == {"bforegressor__learning_rate": 0.03}
    assert search.predict(X).shape == (100, 2) and search.best_score_ > 0.8


@pytest.mark.parametrize("name, value", [("refits", -1), ("trials", 0), ("method", "grid")])
def test_fit_names_an_invalid_parameter(table, name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        BFORegressor(**QUICK | {name: value}).fit(*table)


def test_without_scikit_learn_the_import_names_the_extra():
    program = "import sys; sys.modules['sklearn'] = None; import minibfo.estimators"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.stderr.endswith('directory, pip install ".[sklearn]"\n')


def test_a_prediction_does_not_depend_on_the_other_rows(table):
    frame, y = table
    estimator = BFORegressor(**QUICK).fit(frame, y)
    separate = [estimator.predict(frame[i : i + 1])[0] for i in range(20)]
    assert_allclose(estimator.predict(frame)[:20], separate, rtol=1e-11, atol=1e-11)
