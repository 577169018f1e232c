"""Find an activation function for MNIST, or for your own data.

With no arguments: a search on all of MNIST, a final training, and one evaluation on the test set.
That takes about five minutes on two cores; --quick takes under a minute.
"""

import argparse
import io
import math
import sys
import warnings
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import get_args

from tqdm import tqdm

from minibfo import __version__, datasets
from minibfo._common import startup
from minibfo.comparison import format_number
from minibfo.experiment import storage
from minibfo.experiment.declarations import add_flags
from minibfo.experiment.executors import BackendName, WorkersLost
from minibfo.experiment.pipeline import find_activation
from minibfo.experiment.settings import JOB, Settings
from minibfo.experiment.summary import format_summary
from minibfo.export import formula
from minibfo.optimize.trials import SearchFailed
from minibfo.sog import SoG
from minibfo.training import Function


def create_parser() -> argparse.ArgumentParser:
    """Return the parser. All but `data` and `target` are keywords of `find_activation`."""
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="--quick and --protocol thesis change some defaults; explicit flags override both.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"minibfo {__version__}")
    get_group = cache(parser.add_argument_group)
    add = get_group("the data").add_argument
    add(
        "--data",
        metavar="PATH",
        default=datasets.MNIST,
        help="a CSV file, an .npz, or a directory of IDX files (default: MNIST)",
    )
    add("--target", metavar="COLUMN", help="the column to predict; a CSV file needs it")

    add = get_group(JOB).add_argument
    add("--quick", action="store_true", help="the same job on a small budget (default: off)")
    add("--compare", action="store_true", help="then test it against fixed ones (default: off)")
    add(
        "--out",
        metavar="DIR",
        type=Path,
        help="the run's directory; the same command resumes it (default: a new one in runs/)",
    )
    add_flags(Settings, get_group)

    add = get_group("the hardware").add_argument
    add("--backend", choices=get_args(BackendName), default="numpy", help="(default: %(default)s)")
    add("--workers", type=int, metavar="N", help="training processes (default: one per core)")
    add("--scheduler", metavar="ADDRESS", help="train on the Dask cluster at this address")
    return parser


def main(argv: list[str] | None = None) -> int:
    """Run the command on the arguments `argv`, and return its exit status."""
    options = vars(create_parser().parse_args(argv))
    out, directory = options.pop("out"), None
    if isinstance(sys.stdout, io.TextIOWrapper):  # the summary quotes the data's text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        startup.restore_interrupt_handler()
        if options["activation"]:
            options["activation"] = storage.load_activation(options["activation"])
        with warnings.catch_warnings(), closing(_ProgressBar()) as bar:
            warnings.showwarning = _print_warning
            arrays = datasets.load(options.pop("data"), options.pop("target"))
            directory = out.expanduser() if out else storage.create_run_directory()
            run = find_activation(*arrays, out=directory, progress=bar.update, **options)
        print(format_summary(run, _format_activation(run.activation)))
        storage.save_plots(directory, run.result)
        print(f"Saved in {directory}")
        return 0
    except KeyboardInterrupt:
        print(f"\nStopped.{_format_resume_hint(directory, out)}", file=sys.stderr)
        return 130
    except (ValueError, SearchFailed) as error:
        print(f"error: {error}", file=sys.stderr)
    except MemoryError:
        print("error: out of memory. Use fewer workers, rows or hidden neurons.", file=sys.stderr)
    except (OSError, WorkersLost) as error:
        remedy = _format_resume_hint(directory, out) or " Check that path, or choose another."
        print(f"error: {str(error).rstrip('.')}.{remedy}", file=sys.stderr)
    finally:
        if directory and not out:
            with suppress(OSError):
                directory.rmdir()  # succeeds only if nothing was stored
    return 1


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    tqdm.write(f"warning: {' '.join(str(message).splitlines())}", file=sys.stderr)


def _format_activation(h: Function | list[Function]) -> str:
    if not isinstance(h, list):
        return formula(h) if isinstance(h, SoG) else h
    if any(isinstance(layer, SoG) and layer.centers.ndim > 1 for layer in h):
        return "one SoG for each neuron"
    lines = [f"  layer {i}: {_format_activation(layer)}" for i, layer in enumerate(h, 1)]
    return "\n".join(["one SoG for each layer", *lines])


def _format_resume_hint(directory: Path | None, out: Path | None) -> str:
    if directory is None or not (directory / storage.HISTORY).is_file():
        return ""
    suffix = "" if out else f" with --out {directory}"
    return f" Finished trials are kept: to resume, run the same command again{suffix}."


class _ProgressBar:
    """Appears at the first update, so that an error or a finished run shows no bar."""

    FORMAT = (
        "{desc:9}{percentage:3.0f}%|{bar:15}| {elapsed} elapsed, {remaining} remaining{postfix}"
    )
    bar: tqdm | None = None

    def update(self, stage: str, completed: float, total: float, best_loss: float) -> None:
        if self.bar is None:
            self.bar = tqdm(desc=stage, total=total or 1, bar_format=self.FORMAT, smoothing=0)
        self.bar.desc, self.bar.total, self.bar.n = stage, total or 1, completed
        loss_text = "" if math.isnan(best_loss) else f"best {format_number(best_loss)}"
        self.bar.set_postfix_str(loss_text)  # this also redraws the bar

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


if __name__ == "__main__":
    sys.exit(main())
