"""The one name of cupyx that minibfo uses. See cupy.py."""

from contextlib import contextmanager

import cupy


@contextmanager
def errstate(*, linalg):
    before, cupy.state.linalg = cupy.state.linalg, linalg
    try:
        yield
    finally:
        cupy.state.linalg = before
