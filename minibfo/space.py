"""The set of functions to search, and its geometry: functions as vectors.

A sum of Gaussians (SoG) is h(x) = Σᵢ αᵢ k(x, cᵢ), for the Gaussian kernel k of width σ. Put a fine
grid on the interval, with quadrature weights ω that sum to 1. Let K hold k between the grid's
points, and diagonalise it: √ω K √ω = U Λ Uᵀ. The columns of U are orthonormal functions of
increasing frequency. A SoG is a linear combination of the first few, which gives its coordinates:

    L2:    φ(h) = Uᵀ √ω h(grid)              ‖φ(g) − φ(h)‖² = the mean of (g − h)²    (1)
    RKHS:  φ(h) = Λ^(−½) Uᵀ √ω h(grid)       ⟨φ(k(·, c)), φ(k(·, c′))⟩ = k(c, c′)     (2)

(1) holds because orthonormal columns preserve the sum Σ ω (g − h)². (2) holds because a Gaussian's
values are a column of K, and K √ω U Λ⁻¹ Uᵀ √ω K = K. It is the inner product that defines the
reproducing kernel Hilbert space (RKHS) of k, so it gives the distance of sog.py's (4).

So the RKHS distance is the L2 distance with the high-frequency components magnified. The Sobolev
distance lies between the two: with ℓ half the interval's length,

    Sobolev:   ‖φ(g) − φ(h)‖² = the mean of (g − h)² + ℓ² (g′ − h′)²                  (3)

K is nearly singular, so eigenvectors whose eigenvalue is below the rounding error are dropped. In
these coordinates an inner product of functions is a dot product, and a functional gradient is an
ordinary gradient.

A member of the space is a SoG with its number of terms, kernel and bounds. A search may also vary
scalars, such as a learning rate, each mapped to [0, 1]. A `Point` is a function and its scalars.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from minibfo._common.validation import (
    validate_choice,
    validate_integer,
    validate_interval,
    validate_positive,
)
from minibfo.backend import Array, Library, to_host
from minibfo.kmp import back_fit, kernel_matching_pursuit
from minibfo.pbo import Objective, Point, maximize_over_parameters
from minibfo.sog import MAX_TERMS, SoG, compute_default_sigma, gaussians, validate_sigma

# `xp` is NumPy or CuPy, whichever holds the arrays; `to_host` copies to NumPy.
MAX_RESOLUTION = 1000  # the interval's length over σ
DEFAULT_MAX_WEIGHT = 3.0
type Metric = Literal["l2", "sobolev", "rkhs"]


class Kernel(NamedTuple):
    """The width and the period that the terms of a SoG share."""

    sigma: float
    period: float | None


class FunctionSpace:
    """The SoGs with a given number of terms and bounded parameters.

    Parameters
    ----------
    n_terms : int
        The number of Gaussians.
    interval : (low, high)
        The range of the centres, and the domain on which functions are compared.
    sigma : float, optional
        The width. By default 1.05 times the interval's length over `n_terms`.
    max_weight : float
        The bound on the absolute value of each weight.
    metric : {"l2", "sobolev", "rkhs"}
        The distance: (1), (3) or (2).
    focus : float, optional
        The width of a Gaussian round zero that multiplies ω, so that differences count most where
        a neuron's inputs mostly are.
    max_gain : float, optional
        A function whose root-mean-square slope under ω exceeds this is scaled down to it.
    period : float, optional
        The period of a periodic kernel.
    xp : module
        The array library.
    search_sigma : bool
        Whether members may have any width from 1/80 to 1/4 of the interval's length (or half to
        twice `sigma`, if that is further).
    other_kernels : sequence of Kernel
        Further kernels that a member may have, each with a period of its own.

    Attributes
    ----------
    grid : (points,) array
        The quadrature points.
    project : (points, d) array
        Maps a function's values on `grid` to its coordinates.
    sigma_range : (low, high)
        The bounds on the width.
    scalar_scales : (m,) numpy.ndarray
        For each scalar searched with the function, the length of its range in coordinates.
    """

    def __init__(
        self,
        n_terms: int = 3,
        interval: tuple[float, float] = (-5, 5),
        sigma: float | None = None,
        max_weight: float = DEFAULT_MAX_WEIGHT,
        metric: Metric = "l2",
        focus: float | None = None,
        max_gain: float | None = None,
        period: float | None = None,
        xp: Library = np,
        *,
        search_sigma: bool = False,
        other_kernels: Sequence[Kernel] = (),
    ) -> None:
        self.n_terms = validate_integer("n_terms", n_terms, 1, MAX_TERMS)
        self.interval = low, high = validate_interval("interval", interval)
        sigma = compute_default_sigma(self.interval, n_terms) if sigma is None else sigma
        self.sigma = sigma = validate_sigma(sigma)
        self.max_weight = validate_positive("max_weight", max_weight)
        self.metric = validate_choice("metric", metric, get_args(Metric.__value__))
        self.period = None if period is None else validate_positive("period", period)
        self.max_gain = None if max_gain is None else validate_positive("max_gain", max_gain)
        self.xp, self.other_kernels, self.scalar_scales = xp, other_kernels, np.zeros(0)

        length = high - low
        # A periodic term changes within a quarter of its period, however large σ is.
        resolution = length / min(sigma, (self.period or math.inf) / 4)
        if resolution > MAX_RESOLUTION:
            raise ValueError(
                f"sigma or period is too small: under 1/{MAX_RESOLUTION} of the interval"
            )
        self.sigma_range = (sigma, sigma)
        if search_sigma:
            self.sigma_range = (min(sigma / 2, length / 80), max(2 * sigma, length / 4))
        min_sigma = min([self.sigma_range[0], *(kernel.sigma for kernel in other_kernels)])
        # The midpoint rule converges exponentially on Gaussians: about two points per σ suffice.
        size = math.ceil(max(64, 2.5 * resolution, 1.6 * length / min_sigma))
        self.grid = low + length * (xp.arange(size) + 0.5) / size
        omega = xp.ones(size)
        if focus is not None:  # the floor of 1e-3 keeps the tails in the distance
            omega = xp.exp(-0.5 * (self.grid / validate_positive("focus", focus)) ** 2) + 1e-3
        self._sqrt_omega = xp.sqrt(omega / omega.sum())
        self.project, self._unproject = self._compute_basis(min_sigma)
        terms = gaussians(self.grid, self.grid, sigma, self.period) @ self.project
        self._max_term_norm = float((terms**2).sum(axis=1).max()) ** 0.5

    def _compute_basis(self, min_sigma: float) -> tuple[Array, Array]:
        """Return the maps from values on the grid to coordinates, and from those to √ω · values."""
        xp, root = self.xp, self._sqrt_omega[:, None]
        # The narrowest Gaussians span the wider ones.
        K = gaussians(self.grid, self.grid, min_sigma, self.period)
        eigenvalues, U = xp.linalg.eigh(root * K * root.T)
        kept = eigenvalues > 1e-13 * eigenvalues[-1]
        U, factors = U[:, kept], eigenvalues[kept] ** -0.5 if self.metric == "rkhs" else 1.0
        if self.metric == "sobolev":  # rotate the basis so that its slopes are orthogonal too
            # Finite differences times ℓ, which is half the grid's size in steps.
            slopes = (U[1:] / root[1:] - U[:-1] / root[:-1]) * root[1:] * len(root) / 2
            slope_squares, rotation = xp.linalg.eigh(slopes.T @ slopes)
            # In this basis, (3) weights each squared coordinate by 1 + its eigenvalue.
            U, factors = U @ rotation, xp.sqrt(1 + slope_squares)
        return root * U * factors, (U / factors).T

    @property
    def radius(self) -> float:
        """The norm of a sum of `n_terms` orthogonal terms, each at the weight bound."""
        return self.max_weight * math.sqrt(self.n_terms) * self._max_term_norm

    def coordinates(self, h: Callable[[Array], Array]) -> Array:
        """Return φ(h), shaped (d,)."""
        return h(self.grid) @ self.project

    def embed(self, points: Sequence[Point]) -> Array:
        """Return the coordinates of each function and its scalars, shaped (points, d + m)."""
        functions = self.xp.stack([self.coordinates(h) for h, _ in points])
        scalars = np.array([scalars for _, scalars in points]) * self.scalar_scales
        return self.xp.concatenate([functions, self.xp.asarray(scalars)], axis=1)

    def get_kernel(self, h: SoG) -> Kernel:
        """Return the kernel nearest to that of h among those that the space allows."""
        default = Kernel(float(np.clip(h.sigma, *self.sigma_range)), self.period)
        return next((kernel for kernel in self.other_kernels if kernel.period == h.period), default)

    def is_compatible(self, h: SoG) -> bool:
        """Return whether h has a member's number of terms and kernel, and no clamp."""
        has_kernel = self.get_kernel(h) == (h.sigma, h.period)
        return has_kernel and h.centers.shape == (self.n_terms,) and h.clamp is None

    def make_compatible(self, h: SoG) -> SoG:
        """Return h if it is compatible, and otherwise a member that approximates it."""
        if self.is_compatible(h):
            return h
        return self.sparsify(self.coordinates(h), self.grid, kernel=self.get_kernel(h))

    def limit_gain(self, h: SoG) -> SoG:
        """Scale the weights of h in place until it obeys `max_gain`, and return it."""
        if self.max_gain:
            gain = float(self.xp.linalg.norm(self._sqrt_omega * h.derivative(self.grid)))
            h.weights *= self.max_gain / max(gain, self.max_gain)
        return h

    def create_function(self, centers: Array, weights: Array, kernel: Kernel | None = None) -> SoG:
        """Return the member with these (n_terms,) parameters, and `kernel` or the default one."""
        sigma, period = kernel or (self.sigma, self.period)
        return self.limit_gain(SoG(to_host(centers), to_host(weights), sigma, period=period))

    def random_function(self, rng: np.random.Generator, sigma: float | None = None) -> SoG:
        """Return a random member, of width `sigma` or the default one.

        The weights share a random magnitude, so that small functions occur too. Terms narrower
        than the default lie nearer the middle of the interval, so that they still overlap.
        """
        magnitude = self.max_weight * rng.uniform(0.1, 1)
        centers = rng.uniform(*self.interval, self.n_terms)
        if sigma and sigma < self.sigma:
            centers += (sum(self.interval) / 2 - centers) * (1 - sigma / self.sigma)
        weights = rng.uniform(-magnitude, magnitude, self.n_terms)
        return self.create_function(centers, weights, Kernel(sigma or self.sigma, self.period))

    def random_point(self, rng: np.random.Generator) -> Point:
        """Return a random member with uniformly distributed scalars."""
        return Point(self.random_function(rng), rng.random(len(self.scalar_scales)))

    def sparsify(
        self, target: Array, centers: Array, ridge: float = 1e-8, kernel: Kernel | None = None
    ) -> SoG:
        """Approximate a function by a member, using kernel matching pursuit.

        Parameters
        ----------
        target : (d,) array
            The function's coordinates.
        centers : (candidates,) array
            The centres to choose from.
        ridge : float
            The least regularisation of the weights.
        kernel : Kernel, optional
            The member's width and period.

        Returns
        -------
        SoG
        """
        kernel = kernel or Kernel(self.sigma, self.period)
        D = self._sqrt_omega[:, None] * gaussians(self.grid, centers, *kernel)
        y = target @ self._unproject
        selected, _ = kernel_matching_pursuit(D, y, self.n_terms)
        weights = to_host(back_fit(D[:, selected], y, ridge, self.max_weight))
        padding = self.n_terms - len(selected)  # KMP may stop early: add terms of weight zero
        padded = np.concatenate([to_host(centers[selected]), np.linspace(*self.interval, padding)])
        return self.create_function(padded, np.pad(weights, (0, padding)), kernel)

    def climb(self, score: Objective, start: SoG, iterations: int) -> SoG:
        """Maximise `score`, which maps φ(h) to a value and a gradient, by the method of pbo.py."""
        return maximize_over_parameters(score, Point(start), self, iterations).function

    def fit(
        self, f: Callable[[Array], Array], kernel: Kernel | None = None, iterations: int = 200
    ) -> SoG:
        """Return the member of `kernel` nearest to f: the best of L-BFGS from five starts."""
        values = self.xp.asarray(f(self.grid), dtype=np.float64)
        if values.shape != self.grid.shape or not self.xp.isfinite(values).all():
            raise ValueError("the function must return one finite value for each x in the interval")
        target = values @ self.project

        def compute_similarity(phi: Array) -> tuple[Array, Array]:
            return -((phi - target) ** 2).sum(), -2 * (phi - target)

        rng = np.random.default_rng(0)
        center_sets = [self.grid, self.xp.linspace(*self.interval, self.n_terms)]
        center_sets += [self.xp.asarray(c) for c in rng.uniform(*self.interval, (3, self.n_terms))]
        starts = [self.sparsify(target, centers, kernel=kernel) for centers in center_sets]
        fits = [self.climb(compute_similarity, start, iterations) for start in starts]
        return max(fits, key=lambda h: float(compute_similarity(self.coordinates(h))[0]))


def fit_sog(
    f: Callable[[Array], Array],
    n_terms: int = 10,
    interval: tuple[float, float] = (-5, 5),
    sigma: float | None = None,
    max_weight: float | None = None,
) -> SoG:
    """Fit a SoG to a function by least squares.

    Parameters
    ----------
    f : callable
        An elementwise function of an array.
    n_terms, interval, sigma
        As in `FunctionSpace`.
    max_weight : float, optional
        The bound on each weight. By default ten times the maximum of |f| on the interval.

    Returns
    -------
    SoG

    Examples
    --------
    >>> h = fit_sog(np.tanh, n_terms=10)
    >>> print(abs(h(1.0) - np.tanh(1.0)) < 0.02)
    True
    """
    if max_weight is None:
        height = np.abs(f(np.linspace(*validate_interval("interval", interval), 64))).max()
        max_weight = 10 * float(height) if 0 < height < np.inf else 1.0
    return FunctionSpace(n_terms, interval, sigma, max_weight).fit(f)
