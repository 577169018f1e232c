"""The thesis's Tables 5.1 and 5.2 and Figures 5.2 to 5.5, with a random-search row added.

    python benchmarks/thesis.py                 about seven core-hours; it resumes
    python benchmarks/thesis.py --rows relu     replace only these rows of results/thesis.json
    python benchmarks/thesis.py --rows          only print the summary and draw its figure

Each run is `python -m minibfo.mnist --protocol thesis` with the row's options.
"""

import argparse
from itertools import islice

import numpy as np
from harness import (
    ROOT,
    WORKER_COUNT,
    Record,
    get_cache_directory,
    map_cached,
    print_table,
    read_summary,
    update_summary,
)
lazy import matplotlib.pyplot as plt

from minibfo import SoG, datasets, find_activation
from minibfo.model import evaluate_split

NAME = "thesis"
ROWS = {  # name: (seed count, options)
    "tanh": (5, {"method": "tanh"}),
    "sigmoid": (5, {"method": "sigmoid"}),
    "joint-3": (5, {"method": "joint"}),
    "relu": (5, {"method": "relu"}),
    "tanh-normal-weights": (5, {"method": "tanh", "weight_std": 1.0}),
    "sigmoid-normal-weights": (5, {"method": "sigmoid", "weight_std": 1.0}),
    "random-3": (3, {"method": "random"}),
    "bfo-3": (3, {"method": "bfo"}),
    "pbo-3": (3, {"method": "pbo"}),
    "bfo-5": (1, {"method": "bfo", "terms": 5}),
    "bfo-10": (1, {"method": "bfo", "terms": 10}),
}


def run_job(name: str, seed: int, trial_count: int, backend: str, output_directory: str) -> Record:
    """Run or resume one job of a row, and return its metrics and its trials' losses."""
    arrays = datasets.load()
    options = ROWS[name][1] | {"backend": backend, "workers": 1, "out": output_directory}
    run = find_activation(*arrays, trials=trial_count, protocol="thesis", seed=seed, **options)
    print(f"{name}, seed {seed}: validation loss {run.result['val_loss']:.4f}", flush=True)
    validation = evaluate_split(run.model.network, datasets.prepare(*arrays), "validation")
    return {
        **{key: run.result[key] for key in ("val_loss", "test_loss", "test_error", "activation")},
        "val_error": validation.error_rate,
        "losses": [trial["loss"] for trial in run.result["trials"]],
    }


def print_summary(summary: dict[str, Record]) -> None:
    """Print each row's mean validation metrics, and the test metrics of its best run."""
    rows = []
    for name, row in summary.items():
        runs = row["runs"]
        losses = np.array([run["val_loss"] for run in runs])
        best, error = runs[losses.argmin()], np.mean([run["val_error"] for run in runs])
        spread = f" ± {losses.std(ddof=1):.4f}" if len(runs) > 1 else ""
        rows.append(
            [name, len(runs), len(best["losses"]), f"{losses.mean():.4f}{spread}", f"{error:.2%}"]
            + [f"{best['test_loss']:.4f}", f"{best['test_error']:.2%}", row["provenance"]["commit"]]
        )
    metrics = ["validation CE", "validation error", "test CE", "test error"]
    print_table(["row", "seeds", "trials", *metrics, "commit"], rows)


def draw_figure(summary: dict[str, Record]) -> None:
    """Draw the lowest loss by trial and the functions found, in docs/figures/thesis.png."""
    figure, axes = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
    panels = {
        "Figure 5.2a": ("random-3", "pbo-3", "bfo-3"),
        "Figure 5.2b": ("pbo-3", "bfo-3", "bfo-5", "bfo-10"),
    }
    colors = {name: f"C{i}" for i, name in enumerate(list(ROWS)[-5:])}
    for ax, (title, names) in zip(axes[0], panels.items()):
        for name in names:
            losses = np.array([run["losses"] for run in summary[name]["runs"]], dtype=float)
            lowest, trial = np.fmin.accumulate(losses, axis=1), np.arange(losses.shape[1]) + 1
            mean, std = lowest.mean(axis=0), lowest.std(axis=0)
            ax.plot(trial, mean, color=colors[name], label=name)
            if title.endswith("a"):
                ax.fill_between(trial, mean - std, mean + std, color=colors[name], alpha=0.2)
        ylabel = "lowest validation cross-entropy"
        ax.set(title=title, xlabel="trial", ylabel=ylabel, ylim=(0.055, 0.09))
        ax.legend()
    x = np.linspace(-15, 15, 400)
    titles = {"pbo-3": "PBO, 3 terms", "bfo-3": "Figure 5.3: BFO, 3 terms"}
    titles |= {"bfo-5": "Figure 5.4: BFO, 5 terms", "bfo-10": "Figure 5.5: BFO, 10 terms"}
    for ax, (name, title) in zip(axes.flat[2:], titles.items()):
        for seed, run in enumerate(summary[name]["runs"]):
            ax.plot(x, SoG(**run["activation"])(x), label=f"seed {seed}")
        ax.set(title=title, xlabel="x", ylabel="h(x)")
        ax.legend()
    figure.savefig(ROOT / "docs" / "figures" / "thesis.png", dpi=90)


def main() -> None:
    """Run the chosen rows, then report the whole summary."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS))
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--workers", type=int, default=WORKER_COUNT)
    parser.add_argument("--backend", default="numpy")
    arguments = parser.parse_args()
    directory = get_cache_directory(NAME) / arguments.backend
    jobs = [
        (name, seed, arguments.trials, arguments.backend, str(directory / f"{name}-{seed}"))
        for name in arguments.rows
        for seed in range(ROWS[name][0])
    ]
    runs = iter(map_cached(NAME, run_job, jobs, arguments.workers))
    update_summary(NAME, {n: {"runs": list(islice(runs, ROWS[n][0]))} for n in arguments.rows})
    summary = read_summary(NAME)
    print_summary(summary)
    if summary.keys() >= ROWS.keys():
        draw_figure(summary)


if __name__ == "__main__":
    main()
