"""Per-unit adaptive activations (5-6) against 13 sigmoids: 40 parameters each.

    python benchmarks/adaptive_units.py         about 15 core-minutes; it resumes

Equal: one fit each, with the same learning rate and the same number of steps.
Tuned: eight fits each, of equally many steps, and fresh validation points choose among them.
"""

import numpy as np
from harness import map_cached, update_summary

from minibfo.adaptive.network import AdaptiveNetwork
from minibfo.poster import SHARED_SETTINGS, TARGETS, fit_sigmoids, integrated_squared_error, sample

NAME = "adaptive_units"
SEED_COUNT, RATES, TUNED_STEPS = 10, (0.01, 0.03, 0.1, 0.3), 5000


def measure_errors(target: str, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    (x, y), (x_val, y_val) = sample(target, rng), sample(target, rng)

    def fit_adaptive(seed: int, **settings):
        return AdaptiveNetwork((5, 6), seed, restarts=1, **settings).fit(x, y).predict

    def select_best(fits):
        return min(fits, key=lambda predict: np.mean((predict(x_val) - y_val) ** 2))

    grid = [{"learning_rate": rate, "steps": TUNED_STEPS} for rate in RATES]
    fits = {
        "line": np.polynomial.Polynomial.fit(x, y, 1),
        "sigmoids, equal": fit_sigmoids(x, y, 13, seed=seed, **SHARED_SETTINGS),
        "adaptive, equal": fit_adaptive(seed, **SHARED_SETTINGS),
        "adaptive without fine-tuning, equal": fit_adaptive(
            seed, fine_tune=False, **SHARED_SETTINGS
        ),
        # The second axis is what helps each side most: larger initial weights, or another start.
        "sigmoids, tuned": select_best(
            fit_sigmoids(x, y, 13, seed=seed, weight_std=std, **g)
            for g in grid
            for std in (None, 3.0)
        ),
        "adaptive, tuned": select_best(
            fit_adaptive(100 * seed + i, **g) for i, g in enumerate(2 * grid)
        ),
    }
    return {name: integrated_squared_error(predict, target) for name, predict in fits.items()}


if __name__ == "__main__":
    for target in TARGETS:
        rows = map_cached(NAME, measure_errors, [(target, seed) for seed in range(SEED_COUNT)])
        ise = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        update_summary(NAME, {target: {name: values.tolist() for name, values in ise.items()}})
        print(f"{target}: ISE × 1000, median [quartiles], worst")
        for name, values in ise.items():
            percentiles = 1000 * np.percentile(values, [50, 25, 75, 100])
            print("  {:36} {:.2f} [{:.2f}, {:.2f}], {:.2f}".format(name, *percentiles), end="")
            if name.startswith("adaptive"):
                rival = ise["sigmoids, " + name.split(", ")[1]]
                print(f"; ratio {np.median(values) / np.median(rival):.2f}", end="")
                print(f"; worse than the line: {np.sum(values > ise['line'])}", end="")
            print()
