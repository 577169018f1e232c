"""Data, assertions and subprocess calls that several test files share."""

import gzip
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from minibfo import find_activation
from minibfo.backend import cast_like, to_host

FORMAT_1_RUN = Path(__file__).parent / "fixtures" / "run-format-1"
TINY = {"hidden": (12,), "trials": 6, "trial_steps": 20, "final_steps": 60, "finalists": 2}
TINY_FLAGS = "--hidden 12 --trials 6 --trial-steps 20 --final-steps 60 --finalists 2".split()


def assert_allclose(actual, expected, rtol=1e-7, atol=1e-10):
    np.testing.assert_allclose(to_host(actual), to_host(expected), rtol=rtol, atol=atol)


def assert_gradient_matches(f, x, gradient, step=1e-5):
    """`gradient` agrees with central differences of the scalar f to 1e-6, relative to its norm."""
    gradient, start = to_host(gradient).copy(), to_host(x).copy()
    numeric = np.zeros(start.size)
    for i, e in enumerate(np.eye(start.size).reshape(-1, *start.shape)):
        up, down = (float(f(cast_like(start + sign * step * e, x))) for sign in (1, -1))
        numeric[i] = (up - down) / (2 * step)
    assert np.linalg.norm(numeric) > 0
    assert np.linalg.norm(gradient.ravel() - numeric) <= 1e-6 * np.linalg.norm(numeric)


def make_table(n=300, seed=0):
    """Three classes in 20 features of scales from 1e-4 to 1e5: x_train, y_train, x_test, y_test."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n + 100)
    x = rng.standard_normal((3, 20))[y] + rng.standard_normal((n + 100, 20))
    x = x * np.logspace(-4, 5, 20) + 1000 * np.arange(20)
    return x[:n], y[:n], x[n:], y[n:]


def make_images(n=120):
    """8 × 8 byte images of three classes."""
    rng = np.random.default_rng(0)
    y = (np.arange(n + 30) % 3).astype(np.uint8)
    x = (rng.integers(128, size=(3, 8, 8))[y] + rng.integers(129, size=(n + 30, 8, 8))).astype("u1")
    return x[:n], y[:n], x[n:], y[n:]


def run_job(data=None, **options):
    return find_activation(*(data or make_table()), **({"workers": 1} | TINY | options))


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.002)


def save_npz(path, arrays):
    np.savez(path, **dict(zip(["x_train", "y_train", "x_test", "y_test"], arrays)))
    return str(path)


def encode_idx(a):
    return bytes([0, 0, 8, a.ndim]) + np.array(a.shape, ">u4").tobytes() + a.tobytes()


def save_idx(directory, arrays, separator="-", suffix=""):
    directory.mkdir(parents=True, exist_ok=True)
    for name, a in zip(["train-images", "train-labels", "t10k-images", "t10k-labels"], arrays):
        content = gzip.compress(encode_idx(a)) if suffix else encode_idx(a)
        (directory / f"{name}{separator}idx{a.ndim}-ubyte{suffix}").write_bytes(content)
    return directory


def run_python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


def read_strict_json(path):
    def reject_constant(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(path.read_text(), parse_constant=reject_constant)


def read_files(directory):
    return {p: p.read_bytes() for p in directory.rglob("*") if p.is_file() and p.suffix != ".lock"}
