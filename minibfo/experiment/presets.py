"""The defaults that `protocol`, `budget` and `quick` select."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

Budget = Literal["cpu", "gpu"]
MAX_SMALL_STEP_COST = 18e6  # that of 64-64 neurons on a minibatch of 200 rows is about 5e6


def compute_budget(
    budget: Budget, row_count: int, layer_sizes: Sequence[int], batch_size: int
) -> dict[str, int]:
    """Return the default numbers of trials, candidates and steps.

    Parameters
    ----------
    budget : {"cpu", "gpu"}
        A GPU trains dozens of networks at the cost of a few. On a CPU, a larger network gets fewer
        and shorter trials.
    row_count : int
        The number of training rows. A full training takes about 80 epochs of 200-row minibatches.
    layer_sizes : sequence of int
        The widths of the input and of the hidden layers.
    batch_size : int

    Returns
    -------
    dict
        Values of `Settings` by field name.
    """
    steps = min(max(2 * row_count // 5, 300), 20_000)
    # A neuron's activation takes as long as about 130 weights.
    row_cost = sum((n + 130) * m for n, m in pairwise(layer_sizes))
    is_small = row_cost * min(batch_size, row_count) < MAX_SMALL_STEP_COST
    if budget == "gpu":
        counts = {"trials": 96, "promotions": 15, "finalists": 4, "final_seeds": 4}
        max_trial_steps = 2000
    elif is_small:
        counts, max_trial_steps = {"trials": 48, "promotions": 7, "finalists": 4}, 1000
    else:
        counts, max_trial_steps = {"trials": 24, "promotions": 3, "finalists": 2}, 500
    counts["trial_steps"] = min(steps, max_trial_steps)
    # Adam needs about a thousand steps to converge, however few the rows.
    return counts | {"final_steps": max(steps, 1200) if is_small or budget == "gpu" else steps}


@dataclass(frozen=True)
class Preset:
    """What a protocol determines.

    Attributes
    ----------
    defaults : dict
        Replace the defaults of `Settings`. The other attributes have no flag.
    metric, focus
        The geometry of `FunctionSpace`.
    dome, polish : bool
        The search's quadratic prior mean, and BFO's refinement of each proposal.
    noisy : bool or None
        False ranks trials by their observed loss. None lets the surrogate detect noise.
    trial_patience, final_patience : int or None
        Early stopping at a constant learning rate. None is a cosine schedule of fixed length.
    validate_every : int or None
        Steps between validations. None validates a trial once and a finalist eight times.
    calibrate : bool
        Temperature scaling of the outputs.
    periodic : bool
        Whether functions of period 2π are searched beside the non-periodic ones.
    transfer_exponents : dict
        A training that is r times shorter than a full one multiplies each hyperparameter by r to
        this power. It needs a higher rate and decay to get as far, and has less time to overfit.
    trial_rate_factor : float
        Multiplies the learning rate of a trial besides.
    trial_checkpoints : bool
        Whether a trial of about the full length is validated as often as a finalist.
    compute_budget : callable or None
        As the function of that name. With None, `defaults` holds the budget.
    """

    defaults: dict[str, Any] = field(default_factory=dict)
    metric: Literal["l2", "rkhs"] = "l2"
    focus: float | None = 1.5
    dome: bool = True
    polish: bool = True
    noisy: bool | None = None
    trial_patience: int | None = None
    final_patience: int | None = None
    validate_every: int | None = None
    calibrate: bool = True
    periodic: bool = True
    transfer_exponents: dict[str, float] = field(
        default_factory=lambda: {"learning_rate": 0.25, "weight_decay": 0.2, "dropout": -0.25}
    )
    trial_rate_factor: float = 1
    trial_checkpoints: bool = True
    compute_budget: Callable[[Budget, int, Sequence[int], int], dict[str, int]] | None = (
        compute_budget
    )


THESIS = Preset(
    defaults={
        "terms": 3,
        "sigma": 3.5,
        "tune": False,
        "promotions": 0,
        "refine": "none",
        "max_weight": 3.0,
        "max_gain": 0.0,
        "trials": 100,
        "batch": 1,
        "random_starts": True,
        "finalists": 1,
        "trial_steps": 50_000,
        "final_steps": 50_000,
        "batch_size": 100,
        "learning_rate": 1e-3,
        "weight_decay": 0.0,
        "dropout": 0.0,
    },
    metric="rkhs",
    focus=None,
    dome=False,
    polish=False,
    noisy=False,
    trial_patience=500,
    final_patience=2000,
    validate_every=250,
    calibrate=False,
    periodic=False,
    transfer_exponents={},
    compute_budget=None,
)
PRESETS = {"default": Preset(), "thesis": THESIS}
# Upper limits on the protocol's values.
QUICK_DEFAULTS = {
    "trials": 12,
    "trial_steps": 300,
    "final_steps": 1500,
    "finalists": 1,
    "promotions": 0,
    "final_seeds": 1,
}
