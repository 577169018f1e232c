"""The settings of a job. Flags and keywords derive from the declarations in `Settings`."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

import numpy as np

from minibfo._common.validation import validate_choice, validate_integer, validate_positive
from minibfo.activations import FIXED
from minibfo.experiment.declarations import Option, iterate_options
from minibfo.experiment.presets import PRESETS, QUICK_DEFAULTS, Budget, Preset
from minibfo.model import serialize_activation
from minibfo.optimize.trials import MAX_TRIALS
from minibfo.search.methods import METHODS
from minibfo.sog import SoG
from minibfo.space import FunctionSpace, Kernel
from minibfo.training import Function, Recipe

Method = Literal[
    "bfo", "pbo", "random", "joint", "given", "relu", "gelu", "tanh", "sigmoid", "sine"
]
Stage = Literal["trial", "promotion", "final"]
JOB, FUNCTIONS, SEARCH, TRAINING = "the job", "the functions", "the search", "the training"
# The training's scalars, with the values that they have if they are neither given nor searched.
HYPERPARAMETERS = {"learning_rate": 2e-3, "weight_decay": 0.12, "input_scale": 1.0, "dropout": 0.0}
DEFAULT_SIGMA, DEFAULT_PERIODIC_SIGMA = 2.0, 0.7
MAX_PROMOTION_STEP_RATIO = 4  # to a trial; longer promotions would cost more than all the trials
MIN_SLOPE = 0.01  # an activation that is flatter around 0 passes almost no signal or gradient


@dataclass(frozen=True)
class Settings:
    """Everything that determines a job's result, except the data.

    The fields are stored with a run and compared on resumption, so a new field or a changed
    default needs a migration. A value outside its `bounds` overflows or underflows float32.
    """

    method: Annotated[
        Method,
        Option(JOB, "a search, or one training", default_text="bfo; with an activation, given"),
    ] = "bfo"
    protocol: Annotated[
        Literal["default", "thesis"], Option(JOB, "thesis selects the thesis's method and defaults")
    ] = "default"
    task: Annotated[
        Literal["classification", "regression"],
        Option(JOB, "what the targets are", default_text="inferred from the targets"),
    ] = "classification"
    seed: Annotated[int, Option(JOB, "the seed of the search and of every training", "S")] = 0
    activation: Annotated[
        Function | None,
        Option(JOB, "an earlier run's function, to train with or to start from", "RUN"),
    ] = None

    terms: Annotated[int, Option(FUNCTIONS, "the number of Gaussians", "N")] = 5
    sigma: Annotated[
        float | None,
        Option(FUNCTIONS, "the Gaussians' width", "S", default_text="2; if periodic, 0.7"),
    ] = None
    interval: Annotated[
        tuple[float, float], Option(FUNCTIONS, "the range of the centres", ("LOW", "HIGH"))
    ] = (-5.0, 5.0)
    max_weight: Annotated[
        float, Option(FUNCTIONS, "the bound on the weights' magnitude", "W", (1e-6, 1e6))
    ] = 6.0
    # A steep function learns fast, so a short trial overestimates it.
    max_gain: Annotated[
        float, Option(FUNCTIONS, "the bound on the RMS slope; 0 is no bound", "G")
    ] = 1.0
    period: Annotated[
        float | None,
        Option(
            FUNCTIONS, "search only functions of this period", "P", (0, 1e15), "both none and 2 pi"
        ),
    ] = None

    budget: Annotated[
        Budget,
        Option(
            SEARCH, "selects the default numbers of trials and steps", default_text="by the backend"
        ),
    ] = "cpu"
    tune: Annotated[
        bool | None,
        Option(
            SEARCH,
            "search the learning rate, weight decay, input scale and dropout, except those given",
            default_text="on for a search or a given activation",
        ),
    ] = None
    trials: Annotated[
        int,
        Option(
            SEARCH, "the number of short trainings", "N", default_text="24 to 96, by the budget"
        ),
    ] = 24
    batch: Annotated[
        int,
        Option(SEARCH, "trials proposed at a time", "N", default_text="4 to 16, by the hardware"),
    ] = 4
    random_starts: Annotated[
        bool, Option(SEARCH, "omit the known shapes from the first trials")
    ] = False
    spacing: Annotated[
        float, Option(SEARCH, "keep new centres spacing/t from those of t trials", "D", (0, 1e6))
    ] = 0.0
    time_cost: Annotated[
        float, Option(SEARCH, "added to a trial's loss per 1,000 steps", "C", (0, 1e6))
    ] = 0.0
    promotions: Annotated[
        int,
        Option(
            SEARCH, "trials that get a longer training", "N", default_text="3 to 15, by the budget"
        ),
    ] = 3
    refine: Annotated[
        Literal["none", "shared", "per-layer", "per-neuron"],
        Option(
            SEARCH,
            "refine the best function by gradient descent, and keep that if it validates better",
            default_text="shared for a search",
        ),
    ] = "none"
    finalists: Annotated[
        int,
        Option(
            SEARCH, "candidates that get a full training", "N", default_text="2 or 4, by the budget"
        ),
    ] = 2
    final_seeds: Annotated[
        int, Option(SEARCH, "full trainings of each finalist", "N", default_text="1; on a GPU, 4")
    ] = 1

    hidden: Annotated[tuple[int, ...], Option(TRAINING, "the hidden layers", "WIDTH")] = (500, 300)
    trial_steps: Annotated[
        int,
        Option(
            TRAINING, "steps of a trial's training", "N", default_text="300 to 2,000, by the budget"
        ),
    ] = 500
    final_steps: Annotated[
        int,
        Option(
            TRAINING,
            "steps of a full training",
            "N",
            default_text="80 epochs, within 300 to 20,000",
        ),
    ] = 20_000
    batch_size: Annotated[int, Option(TRAINING, "rows in a minibatch", "N")] = 200
    learning_rate: Annotated[
        float | None,
        Option(TRAINING, "Adam's initial learning rate", "R", (1e-9, 1e30), "searched, or 0.002"),
    ] = None
    weight_decay: Annotated[
        float | None, Option(TRAINING, "Adam's weight decay", "L", (0, 1e6), "searched, or 0.12")
    ] = None
    input_scale: Annotated[
        float | None,
        Option(
            TRAINING,
            "multiplies the first layer's pre-activations",
            "S",
            (1e-6, 1e6),
            "searched, or 1",
        ),
    ] = None
    dropout: Annotated[
        float | None,
        Option(
            TRAINING,
            "dropout on the inputs",
            "P",
            default_text="chosen on validation data, for 10 or more features",
        ),
    ] = None
    weight_std: Annotated[
        float | None,
        Option(TRAINING, "the initial weights' standard deviation", "S", (1e-6, 1e6), "Glorot's"),
    ] = None
    per_neuron: Annotated[
        bool, Option(TRAINING, "with method joint, a function for each neuron")
    ] = False

    presets: ClassVar[Mapping[str, Preset]] = PRESETS

    def __post_init__(self) -> None:
        """Raise ValueError if a field, or a combination of fields, is invalid."""
        self._validate_values()
        self._validate_combinations()
        self._validate_slope()

    @property
    def preset(self) -> Preset:
        """What `protocol` determines."""
        return self.presets[self.protocol]

    @property
    def trial_count(self) -> int:
        """The number of trials: 0 under a method that does not search."""
        return self.trials if self.method in METHODS else 0

    @property
    def main_sigma(self) -> float:
        """The width of every function except those that the job adds with a period of 2π."""
        return DEFAULT_SIGMA if self.sigma is None else self.sigma

    def get_space_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `FunctionSpace`, which the searches also accept."""
        periodic = Kernel(self.sigma or DEFAULT_PERIODIC_SIGMA, 2 * math.pi)
        return {
            "n_terms": self.terms,
            "interval": self.interval,
            "sigma": self.main_sigma,
            "max_weight": self.max_weight,
            "max_gain": self.max_gain or None,
            "period": self.period,
            "metric": self.preset.metric,
            "focus": self.preset.focus,
            "other_kernels": (periodic,) if self.preset.periodic and self.period is None else (),
        }

    def create_recipe(self, stage: Stage, values: Mapping[str, float] | None = None) -> Recipe:
        """Return the recipe of a training in `stage`.

        `values` holds the searched hyperparameters. Like the given ones, they refer to a full
        training: see `Preset.transfer_exponents` for a shorter one.
        """
        preset, is_final = self.preset, stage == "final"
        ratio = min(math.sqrt(self.final_steps / self.trial_steps), MAX_PROMOTION_STEP_RATIO)
        middle_steps = round(ratio * self.trial_steps)
        steps = {"trial": self.trial_steps, "promotion": middle_steps}.get(stage, self.final_steps)
        given = {name: getattr(self, name) for name in HYPERPARAMETERS}
        scalars: dict[str, Any] = HYPERPARAMETERS | {
            k: v for k, v in given.items() if v is not None
        }
        scalars |= values or {}
        for name, exponent in preset.transfer_exponents.items():
            scalars[name] *= max(self.final_steps / steps, 1) ** exponent
        scalars["learning_rate"] *= 1 if is_final else preset.trial_rate_factor
        # A training of about the full length may overfit, so it keeps its best checkpoint.
        has_checkpoints = is_final or preset.trial_checkpoints and 3 * steps > self.final_steps
        sharing: Any = "per-neuron" if self.per_neuron else "shared"
        return Recipe(
            hidden=self.hidden,
            steps=steps,
            batch_size=self.batch_size,
            patience=preset.final_patience if is_final else preset.trial_patience,
            validate_every=preset.validate_every
            or (max(steps // 8, 1) if has_checkpoints else None),
            weight_std=self.weight_std,
            calibrate=preset.calibrate and self.task == "classification",
            joint=sharing if self.method == "joint" else None,
            seed=self.seed
            + (stage == "promotion"),  # a new seed is independent of the noise that selected it
            **scalars,
        )

    def create_single_function(self) -> Function:
        """Return the function to train, or to start from, under a method that does not search."""
        if self.method == "joint" and self.activation is None:  # the thesis's random start
            rng = np.random.default_rng(self.seed)
            centers = rng.uniform(*self.interval, self.terms)
            return SoG(centers, rng.uniform(-1, 1, self.terms), self.main_sigma, period=self.period)
        return self.activation or self.method

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        activation = None if self.activation is None else serialize_activation(self.activation)
        return asdict(self) | {"activation": activation}

    def _validate_values(self) -> None:
        validate_integer("trials", self.trials, 1, MAX_TRIALS)
        for name in ("batch", "finalists", "final_seeds", "trial_steps", "final_steps"):
            validate_integer(name, getattr(self, name), 1)
        validate_integer("promotions", self.promotions, 0)
        for name in ("spacing", "time_cost"):
            validate_positive(name, getattr(self, name), allow_zero=True)
        for name, value_type, _, option in iterate_options(Settings):
            if get_origin(value_type) is Literal:
                validate_choice(name, getattr(self, name), get_args(value_type))
            if option.bounds and (value := getattr(self, name)):
                low, high = option.bounds
                if not low <= validate_positive(name, value) <= high:
                    raise ValueError(f"{name} must be between {low:g} and {high:g}, not {value!r}")
        if not isinstance(self.activation, SoG | None):
            validate_choice("an activation that is not a SoG", self.activation, FIXED)
        FunctionSpace(**self.get_space_arguments())  # these two validate their own arguments
        self.create_recipe("final")

    def _validate_combinations(self) -> None:
        method, activation = self.method, self.activation
        if activation is None and method == "given":
            raise ValueError("method given needs an activation")
        if activation is not None and method in FIXED:
            raise ValueError(f"method {method} takes no activation")
        if isinstance(activation, str) and method != "given":
            raise ValueError(f"method {method} can start from a SoG, but not from {activation}")
        if self.per_neuron and method != "joint":
            raise ValueError("per_neuron needs method joint")
        if self.refine != "none" and not (
            method in METHODS or method == "given" and isinstance(activation, SoG)
        ):
            raise ValueError("refine needs a search, or method given with a SoG")
        if self.spacing and method != "bfo":
            raise ValueError("spacing applies to method bfo only")
        if self.time_cost and self.preset.trial_patience is None:
            raise ValueError(
                "time_cost needs protocol thesis: otherwise all trials take equally many steps"
            )

    def _validate_slope(self) -> None:
        """Reject settings under which every activation is flat where pre-activations start."""
        x, h = np.linspace(-2, 2, 41)[:, None], self.create_single_function()
        gaussian = SoG([0], [1], self.main_sigma, period=self.period)
        cause = f"interval={self.interval} and sigma={self.main_sigma:g}"
        if self.method in METHODS:
            slope = np.abs(gaussian.derivative(x - np.linspace(*self.interval, 2001))).max()
            slope = min(self.terms * self.max_weight * slope, self.max_gain or np.inf)
            cause = f"max_weight={self.max_weight:g}, max_gain={self.max_gain:g}, {cause}"
        elif isinstance(h, SoG) and self.activation is None:  # joint training fits the weights
            slope = np.abs(gaussian.derivative(x - h.centers)).max()
        elif isinstance(h, SoG) and self.method == "given":
            slope, cause = np.abs(h.derivative(x)).max(), "the given centers, weights and sigma"
        else:
            return
        if slope < MIN_SLOPE:
            raise ValueError(
                f"with {cause}, the activation's slope on [-2, 2] is at most {slope:.1g}, under "
                f"{MIN_SLOPE}: a network cannot learn. Use values that let it vary near 0."
            )


def resolve_settings(
    explicit: Mapping[str, Any],
    row_count: int,
    quick: bool = False,
    defaults: Mapping[str, Any] | None = None,
    *,
    feature_count: int = 1,
    settings_class: type[Settings] = Settings,
) -> Settings:
    """Combine, in increasing precedence, `defaults`, the protocol, `quick` and `explicit`.

    Parameters
    ----------
    explicit : mapping
        The user's values by field name. None counts as absent.
    row_count, feature_count : int
        The shape of the training inputs, on which the default budget depends.
    quick : bool
    defaults : mapping, optional
        Values that depend on the hardware, on the data or on a stored run.
    settings_class : type
        Its `presets` give the protocols.

    Returns
    -------
    Settings
    """
    given = {name: _to_builtin(value) for name, value in explicit.items() if value is not None}
    method = given.setdefault("method", "given" if "activation" in given else Settings.method)
    protocol = validate_choice("protocol", given.get("protocol", Settings.protocol), PRESETS)
    preset, is_search = settings_class.presets[protocol], method in METHODS
    values: dict[str, Any] = {
        "tune": is_search or method == "given",
        "refine": "shared" if is_search else "none",
    }
    values = {**values, **(defaults or {}), **preset.defaults}
    if preset.compute_budget:
        s = settings_class(**(values | given))  # validates what the budget depends on
        layer_sizes = [feature_count, *s.hidden]
        values |= preset.compute_budget(s.budget, row_count, layer_sizes, s.batch_size)
    if quick:
        values |= {name: min(values.get(name, n), n) for name, n in QUICK_DEFAULTS.items()}
    return settings_class(**(values | given))


def _to_builtin(value: Any) -> Any:
    """Convert NumPy numbers and sequences of numbers to Python values that JSON can store."""
    if isinstance(value, np.generic | np.ndarray | list | tuple):
        value = np.asarray(value).tolist()
    return tuple(value) if isinstance(value, list) else value
