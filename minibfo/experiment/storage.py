"""A run's directory.

history.jsonl    the settings, and each trial as it finishes (see optimize/history.py)
finalists/       each full training as it finishes
model.npz        the chosen network
result.json      the summary. It is written last, so it marks a finished run.
"""

import itertools
import json
import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from minibfo._common.files import write_atomically
from minibfo._common.validation import validate_format_version
from minibfo.comparison import HYPERPARAMETERS, LOSS_NAMES
from minibfo.model import Model, deserialize_activation
from minibfo.optimize import history
from minibfo.training import Function
lazy from minibfo.experiment import plots
lazy from minibfo.optimize.plots import render_png

FORMAT = 2
HISTORY, FINALISTS, MODEL, RESULT = "history.jsonl", "finalists", "model.npz", "result.json"
PLOTS = "activation.png", "progress.png", "compare.png"

# The keys that readers of a result rely on. A dict is an object, a list is an array of its item,
# and a tuple holds alternatives.
_NUMBER = int | float
_SOG = {"centers": list, "weights": list, "sigma": _NUMBER}
_SETTINGS = {"interval": [_NUMBER], "protocol": str, "hidden": [int], "batch_size": int}
_RESULT = dict.fromkeys(("test_loss", "test_error"), _NUMBER | None) | {
    "val_loss": _NUMBER,
    "activation": (_SOG, [_SOG], str),
    "finalists": dict,
    "settings": _SETTINGS,
    "trials": [{"loss": _NUMBER | None, "function": (_SOG, str)}],
}
_FORMAT_1_SETTINGS = ("learning_rate", "weight_decay", "dropout", "final_steps")
_FORMAT_1_RESULT = {"settings": _SETTINGS | dict.fromkeys(_FORMAT_1_SETTINGS, _NUMBER)}
_FORMAT_2_RESULT = {
    "task": tuple(LOSS_NAMES),
    "hyperparameters": dict.fromkeys(HYPERPARAMETERS, _NUMBER),
    "steps": int,
    "searched": [str],
    "winner": str,
}
_COMPARISON_ROW = {"learning_rate": _NUMBER} | dict.fromkeys(
    ("test_loss", "test_error"), [_NUMBER | None]
)


@dataclass(repr=False)
class Run:
    """A finished job.

    Attributes
    ----------
    model : Model
        The chosen network.
    result : dict
        The contents of result.json.
    """

    model: Model
    result: dict[str, Any]

    @property
    def activation(self) -> Function | list[Function]:
        """The activation, or one for each hidden layer if layers or neurons have their own."""
        return self.model.activation

    @property
    def trials(self) -> list[dict[str, Any]]:
        """One flat record for each trial, as `pandas.DataFrame` accepts.

        The keys are `trial`, `loss` (nan if it failed), `error`, `steps`, `function`, and the name
        of each searched hyperparameter.
        """
        return [
            {
                "trial": index,
                "loss": math.nan if trial["loss"] is None else trial["loss"],
                "error": trial.get("error"),
                "steps": trial.get("steps"),
                "function": deserialize_activation(trial["function"]),
            }
            | trial.get("parameters", {})
            for index, trial in enumerate(self.result["trials"])
        ]

    def plot(self) -> Figure:
        """Return a figure of the functions tried and of the loss by trial."""
        return plots.plot_run(self.result)

    def __repr__(self) -> str:
        names = [n for n in ("val_loss", "test_loss", "test_error") if self.result[n] is not None]
        metrics = ", ".join(f"{name}={self.result[name]:.4g}" for name in names)
        return f"<Run: {self.model.task}, {metrics}, {len(self.result['trials'])} trials>"


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Load a finished run.

    Parameters
    ----------
    folder : path
        The run's directory.

    Returns
    -------
    Run
    """
    directory = Path(folder).expanduser()
    result = read_complete_result(directory)
    return Run(Model.load(directory / MODEL), result)


def load_activation(path: str | os.PathLike[str]) -> Function:
    """Load the activation of a finished run.

    Parameters
    ----------
    path : path
        The run's directory, or its result.json alone.

    Returns
    -------
    SoG or str
        A string names a fixed function.
    """
    stored = read_result(Path(path).expanduser())["activation"]
    if isinstance(stored, list):
        raise ValueError(f"{path} has a function for each layer or neuron, not one; see load_run")
    try:
        return deserialize_activation(stored)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the activation in {path} is damaged: {error}") from None


def read_result(path: Path) -> dict[str, Any]:
    """Return the result at `path`, a directory or a file, after checking its format version."""
    path = path / RESULT if path.is_dir() else path
    if not path.is_file():
        raise ValueError(f"there is no {path}: give the directory of a finished run")
    if path.stat().st_size > history.MAX_BYTES:
        raise ValueError(f"{path} is over {history.MAX_BYTES >> 20} MB: too large to be a result")
    try:
        result = json.loads(path.read_bytes())
        version, _ = result["format"], result["activation"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a minibfo result: {error!r}") from None
    validate_format_version(path, version, FORMAT)
    return result


def read_complete_result(path: Path) -> dict[str, Any]:
    """Return the result at `path`, after checking every key that its readers use."""
    result = read_result(path)
    schema = _RESULT | (_FORMAT_2_RESULT if result["format"] >= 2 else _FORMAT_1_RESULT)
    if "compare" in result:
        names = result["compare"] if isinstance(result["compare"], dict) else ()
        schema["compare"] = dict.fromkeys(("found", "relu", *names), _COMPARISON_ROW)
    if key := next(_find_invalid_keys(result, schema, "result"), None):
        raise ValueError(
            f"{path / RESULT if path.is_dir() else path} is damaged: {key} is missing or has the "
            "wrong type. Delete the file and resume the run to write it again."
        )
    return result


def _find_invalid_keys(value: Any, schema: Any, path: str) -> Iterator[str]:
    expected_type: Any = type(schema) if isinstance(schema, dict | list) else schema
    if isinstance(schema, tuple):
        invalid_keys = [list(_find_invalid_keys(value, option, path)) for option in schema]
        if all(invalid_keys):
            yield max((keys[0] for keys in invalid_keys), key=len)  # the most specific
    elif isinstance(schema, str):
        if value != schema:
            yield path
    elif not isinstance(value, expected_type):
        yield path
    elif isinstance(schema, dict):
        for key in schema:
            yield from _find_invalid_keys(value.get(key, ...), schema[key], f"{path}[{key!r}]")
    elif isinstance(schema, list):
        for index, item in enumerate(value):
            yield from _find_invalid_keys(item, schema[0], f"{path}[{index}]")


def load_intact_model(path: Path) -> Model | None:
    """Return the model at `path`, or None if the file is missing or damaged."""
    try:
        return Model.load(path)
    except FileNotFoundError, ValueError:
        return None


def has_networks(directory: Path) -> bool:
    """Return whether `directory` holds results that its history does not list."""
    paths = [directory / RESULT, directory / MODEL, *(directory / FINALISTS).glob("*.npz")]
    return any(path.exists() for path in paths)


def save_run(directory: Path, run: Run) -> None:
    """Write the model and then the result of `run` into `directory`."""
    write_atomically(directory / MODEL, run.model.to_bytes())
    write_atomically(directory / RESULT, json.dumps(run.result, indent=1, allow_nan=False).encode())


def save_plots(directory: Path, result: dict[str, Any]) -> None:
    """Write each plot of `result` that is missing from `directory` or older than result.json."""
    result_time = (directory / RESULT).stat().st_mtime_ns
    plot_functions = plots.plot_activation, plots.plot_search, plots.plot_comparison
    has_content = True, bool(result["trials"]), bool(result.get("compare"))
    for name, plot, is_applicable in zip(PLOTS, plot_functions, has_content):
        path = directory / name
        if not is_applicable:
            path.unlink(missing_ok=True)  # it would show an earlier, shorter run
        elif not path.exists() or path.stat().st_mtime_ns < result_time:
            write_atomically(path, render_png(plot(result)))


def read_stored_settings(directory: Path | None) -> tuple[dict[str, Any], int]:
    """Return the settings and format version of the run in `directory`, if it has finished work.

    Raises ValueError if a run would overwrite files there that belong to no run.
    """
    if directory is None:
        return {}, FORMAT
    if directory.exists() and not directory.is_dir():
        raise ValueError(f"{directory} is a file, and a run needs a directory")
    settings, records, _, format_version = history.read_history(directory / HISTORY)
    run_files = (RESULT, MODEL, FINALISTS, *PLOTS)
    if settings is None and (found := [name for name in run_files if (directory / name).exists()]):
        raise ValueError(
            f"{directory} has {found[0]} but no {HISTORY} to resume. Use another path."
        )
    if settings is None or not (records or has_networks(directory)):
        return {}, FORMAT
    return settings, format_version


def create_run_directory() -> Path:
    """Create a directory under runs/ that is unique, even among runs of the same second."""
    parent, timestamp = Path("runs"), time.strftime("%Y%m%d-%H%M%S")
    parent.mkdir(exist_ok=True)
    for n in itertools.count(1):
        directory = parent / (timestamp if n == 1 else f"{timestamp}-{n}")
        try:
            directory.mkdir()
            break
        except FileExistsError:
            continue
    return directory
