"""What the job searches: the ranges of the hyperparameters, and the first trials.

A function is good only together with its learning rate and input scale, and a short search from
random points may miss the good combinations. So it starts from known shapes, periodic ones
included, each with settings that suit it. Nothing here depends on the values in the data.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minibfo.activations import gelu
from minibfo.experiment.settings import HYPERPARAMETERS, Settings
from minibfo.search.parameters import Candidate, Real
from minibfo.sog import SoG
from minibfo.space import FunctionSpace

SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "GELU": lambda x: gelu(x)[0],
    "bowl": lambda x: 1.5 - 2.25 * np.exp(-(x**2) / 4.5),  # of mean about 0 on a neuron's inputs
    "tilted bowl": lambda x: np.sqrt(1 + (x + 0.8) ** 2) - np.sqrt(1.64),
    "tanh": np.tanh,
    "shrinkage": lambda x: 2 * (x - 1.3 * np.tanh(x / 1.3)),  # ignores small inputs, such as noise
}
PERIODIC_SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sine": np.sin,
    "harmonics": lambda x: 0.7 * np.sin(x) + 0.35 * np.sin(2 * x + 0.5) + 0.15 * np.sin(3 * x),
}
# The ranges for layers of 64 neurons, in the order of HYPERPARAMETERS. `get_ranges` adapts them.
REFERENCE_RANGES = (
    Real(1e-3, 0.15, log=True),
    Real(1e-3, 1, log=True),
    Real(0.3, 80, log=True),
    Real(0, 0.4),
)
# A shape and its hyperparameters within REFERENCE_RANGES. A short search takes the first rows.
INITIAL_DESIGN = [
    ("GELU", 0.015, 0.1, 1, 0),
    ("sine", 0.01, 0.03, 3, 0),
    ("tilted bowl", 0.015, 0.12, 1, 0.25),
    ("harmonics", 0.005, 0.03, 25, 0),
    ("tilted bowl", 0.03, 0.05, 2, 0),
    ("GELU", 0.04, 0.2, 1, 0.1),
    ("tanh", 0.015, 0.05, 3, 0),
    ("shrinkage", 0.04, 0.03, 0.7, 0.1),
    ("bowl", 0.02, 0.03, 8, 0),
    ("sine", 0.03, 0.05, 2, 0),
    ("GELU", 0.01, 0.01, 15, 0),
    ("harmonics", 0.03, 0.03, 1.5, 0),
]
STANDARD_VALUES = (0.016, 0.12, 1, 0.3)  # for GELU in a long training
MIN_DROPOUT_FEATURES = 10  # with fewer, no feature is redundant enough to drop
FULL_DROPOUT_FEATURES = 50  # with fewer, the range of dropout shrinks in proportion


def get_ranges(hidden: tuple[int, ...], feature_count: int) -> dict[str, Real]:
    """Return the range of each hyperparameter that can matter to a network of this shape."""
    rate, decay, scale, dropout = REFERENCE_RANGES
    # Adam moves every weight by about the rate, so a neuron's input moves by the width times that.
    factor = min(64 / max(hidden), 2)
    # High frequencies can be resolved only where the rows are dense: in few dimensions.
    max_scale = min(max(240 / feature_count, 4), scale.high)
    ranges = {
        "learning_rate": Real(factor * rate.low, factor * rate.high, log=True),
        "weight_decay": decay,
        "input_scale": Real(scale.low, max_scale, log=True),
    }
    if feature_count >= MIN_DROPOUT_FEATURES:
        ranges["dropout"] = Real(0, dropout.high * min(feature_count / FULL_DROPOUT_FEATURES, 1))
    return ranges


def get_searched_ranges(settings: Settings, feature_count: int) -> dict[str, Real]:
    """Return the ranges of the hyperparameters that `settings` neither fix nor exempt."""
    ranges = get_ranges(settings.hidden, feature_count) if settings.tune else {}
    return {name: real for name, real in ranges.items() if getattr(settings, name) is None}


def get_standard_values(ranges: dict[str, Real]) -> dict[str, float]:
    """Return STANDARD_VALUES, mapped into `ranges`."""
    return _map_values(STANDARD_VALUES, ranges)


def list_initial_values(ranges: dict[str, Real]) -> list[dict[str, float]]:
    """Return the hyperparameters of each row of INITIAL_DESIGN, mapped into `ranges`."""
    return [_map_values(values, ranges) for _, *values in INITIAL_DESIGN]


def _map_values(values: Sequence[float], ranges: dict[str, Real]) -> dict[str, float]:
    row: dict[str, float] = {}
    for name, reference, value in zip(HYPERPARAMETERS, REFERENCE_RANGES, values):
        if name == "input_scale" and name in ranges:  # a scale of 1 stays 1
            row[name] = value ** math.log(ranges[name].high, reference.high)
        elif name in ranges:
            row[name] = ranges[name].from_unit(reference.to_unit(value))
    return row


def list_initial_candidates(settings: Settings, ranges: dict[str, Real]) -> list[Candidate]:
    """Return the first trials: the user's function, if any, and then INITIAL_DESIGN."""
    arguments, values = settings.get_space_arguments(), list_initial_values(ranges)
    candidates = []
    if isinstance(h := settings.activation, SoG):
        space = FunctionSpace(**arguments)
        h = h if space.is_compatible(h) else space.fit(h, space.get_kernel(h))
        candidates.append(Candidate(h, values[0]))
    if not settings.random_starts:
        shapes = _fit_shapes(**arguments)
        rows = zip(INITIAL_DESIGN, values)
        candidates += [Candidate(shapes[name], row) for (name, *_), row in rows if name in shapes]
    return candidates


def get_gelu_trial_index(settings: Settings) -> int:
    """Return the index of the first row of INITIAL_DESIGN, which is GELU's, among the trials."""
    return int(isinstance(settings.activation, SoG))


@functools.lru_cache(maxsize=8)  # cross-validation runs many jobs with the same space
def _fit_shapes(**arguments: Any) -> dict[str, SoG]:
    """Return the fit of each shape that suits `FunctionSpace(**arguments)`."""
    space = FunctionSpace(**arguments)
    fit = functools.partial(space.fit, iterations=60)  # more change a fit by under 0.02
    shapes = {name: fit(shape) for name, shape in SHAPES.items()}
    if space.other_kernels or space.period:
        kernel = next(iter(space.other_kernels), None)
        shapes |= {name: fit(shape, kernel) for name, shape in PERIODIC_SHAPES.items()}
    return shapes
