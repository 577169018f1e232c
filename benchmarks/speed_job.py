"""The time to one validation loss: the default job against JAX with Optuna and pruning.

    python benchmarks/search_gain.py --parts minibfo --tasks letter mnist     records the jobs
    python benchmarks/speed_job.py [letter] [mnist]

For each recorded job, the rival searches with the same network, final length and seed until it
reaches the job's lowest validation loss, or for twice the job's time. Its imports and compilation
are not timed; the job's start-up is. Run both commands on the same idle cores, on Linux.
"""

import argparse

import rival_optuna
from harness import Record, get_provenance, map_cached, print_table, read_summary, update_summary
from search_gain import compute_curve, create_recipe, get_full_training, read_winners
from tasks import LOADERS

NAME = "speed"
TIMEOUT_FACTOR = 2


def get_time_to_loss(curve: Record, loss: float) -> float | None:
    """Return the seconds after which `curve` first reaches `loss`; None if it never does."""
    points = zip(curve["curve_seconds"], curve["curve_losses"])
    return next((seconds for seconds, value in points if value <= loss), None)


def run_rival(task: str, seed: int, training: Record, timeout: float, target_loss: float) -> Record:
    """Return the curve of the rival's validation losses within `timeout` seconds."""
    recipe = create_recipe(task, training, seed)
    search = rival_optuna.run_search(task, recipe, timeout, True, "jax", target_loss)
    return compute_curve([point for point in search["observations"] if point[0] <= timeout])


def compare_job(task: str, seed: int, job: Record) -> Record:
    """Return the times that `job` and the rival need for each other's lowest loss."""
    timeout = TIMEOUT_FACTOR * job["seconds"]
    arguments = task, seed, get_full_training(job), timeout, job["val_loss"]
    [rival] = map_cached(NAME, run_rival, [arguments], worker_count=1)
    rival_seconds = get_time_to_loss(rival, job["val_loss"])
    return {
        "minibfo seconds": job["seconds"],
        "minibfo loss": job["val_loss"],
        "rival seconds to that loss": rival_seconds,
        "ratio": rival_seconds and rival_seconds / job["seconds"],
        "rival loss": rival["val_loss"],
        "minibfo seconds to that loss": get_time_to_loss(job, rival["val_loss"]),
    }


def main() -> None:
    """Compare every recorded job of the chosen tasks."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tasks", nargs="*", choices=LOADERS)
    for task in parser.parse_args().tasks or ["letter", "mnist"]:
        jobs = read_winners(task, "minibfo")
        recorded = read_summary("search_gain")[f"{task} minibfo"]["provenance"]
        if recorded["hardware"] != get_provenance()["hardware"]:
            raise SystemExit(f"the {task} jobs were timed on other hardware: record them again")
        rows = [compare_job(task, seed, job) for seed, job in enumerate(jobs)]
        update_summary(NAME, {f"job {task}": {"job_commit": recorded["commit"], "seeds": rows}})
        print(f"{task}: a ratio that is not reached exceeds {TIMEOUT_FACTOR}\n")
        cells = [[f"{v:.4g}" if v else "not reached" for v in row.values()] for row in rows]
        print_table(list(rows[0]), cells)


if __name__ == "__main__":
    main()
