# %% [markdown]
# # 13. The theory of reproducing kernels
#
# **Lesson 3 postulated an inner product, and lesson 4 put functions into a kernel made for numbers.
# Why is either allowed?**
#
# This lesson needs lessons 3 and 4, and follows §3.1 of the thesis. It proves three results: every
# positive definite kernel has its own space of functions; fitting data in that space is a finite
# problem; and the GP's kernel on functions is positive definite.
#
# ## What is wrong with L²?
#
# A **Hilbert space** is a vector space with an inner product that is **complete**: a sequence whose
# members get arbitrarily close to each other (a **Cauchy sequence**) has its limit in the space.
# The functions with a finite $\int f^2$ form one, called $L^2$. But a spike of height 1 has an
# $L^2$ norm that tends to zero with its width. So a small distance says nothing about the value at
# any one point, and values at points are all that a network or a data set sees.
#
# A **reproducing kernel Hilbert space** (RKHS) is a Hilbert space of functions in which that cannot
# happen. A **functional** maps a function to a number. In an RKHS, each **evaluation functional**
# $f \mapsto f(x)$ is **bounded**: there is a number $M_x$ with
#
# $$|f(x)| \le M_x \lVert f \rVert \quad \text{for every } f \qquad (1)$$
#
# The **Riesz representation theorem**, which we state without proof, says that any bounded linear
# functional on a Hilbert space is the inner product with one fixed member. Call that member
# $k(\cdot, x)$, and we have the **reproducing property**:
#
# $$f(x) = \langle f, k(\cdot, x) \rangle, \qquad \text{and so} \qquad k(x, x') = \langle k(\cdot, x), k(\cdot, x') \rangle \qquad (2)$$
#
# Hence
# $\sum_{ij} \alpha_i \alpha_j k(x_i, x_j) = \lVert \sum_i \alpha_i k(\cdot, x_i) \rVert^2 \ge 0$.
# Every RKHS has a symmetric, **positive definite kernel**. A **feature map** is any map from inputs
# to vectors whose inner product is the kernel, and $x \mapsto k(\cdot, x)$ is one.
#
# ## The Moore–Aronszajn theorem
#
# The converse is the surprise: *every symmetric, positive definite kernel is the reproducing kernel
# of exactly one Hilbert space.* The proof is lesson 3's construction, with its gaps filled.
#
# 1. Take all finite sums $f = \sum_i \alpha_i k(\cdot, c_i)$. For
#    $g = \sum_j \beta_j k(\cdot, c'_j)$, define
#    $\langle f, g \rangle = \sum_{ij} \alpha_i \beta_j k(c_i, c'_j)$.
# 2. This does not depend on how the sums are written. It equals $\sum_i \alpha_i g(c_i)$, which
#    uses only the values of $g$, and likewise it uses only the values of $f$.
# 3. It is symmetric and linear, and $\langle f, f \rangle \ge 0$ because $k$ is positive definite.
#    That suffices for the Cauchy-Schwarz inequality, so
#    $|f(x)| = |\langle f, k(\cdot, x) \rangle| \le \sqrt{k(x, x)} \lVert f \rVert$. This is (1). It
#    also shows that only the zero function has norm zero.
# 4. By that inequality, a Cauchy sequence of such sums converges at every $x$, to some function.
#    Adding these limits completes the space, and (2) carries over to them.
# 5. Any Hilbert space that $k$ reproduces contains the sums, with the same inner product, and so
#    their limits. It has nothing more: a member orthogonal to every $k(\cdot, x)$ is zero
#    everywhere, by (2).
#
# So the SoGs of one width $\sigma$ are **dense** in the RKHS of the Gaussian kernel: every member
# is a limit of them. Which functions are members? Not the spikes. We can compute that, after the
# next theorem.
#
# ## The representer theorem
#
# Given data at $x_1, \dots, x_n$, look for the member with the lowest **regularised risk**
#
# $$J(f) = L(f(x_1), \dots, f(x_n)) + \lambda \lVert f \rVert^2, \qquad \lambda \gt 0 \qquad (3)$$
#
# where $L$ is any loss. The space has infinitely many dimensions. Yet *every minimiser is a sum of
# $n$ terms, centred on the data*:
#
# $$f = \sum_{i=1}^n \alpha_i k(\cdot, x_i) \qquad (4)$$
#
# To prove it, split any $f$ as $f_\parallel + f_\perp$: a sum of the form (4), and a part
# orthogonal to every $k(\cdot, x_i)$. By (2),
# $f_\perp(x_i) = \langle f_\perp, k(\cdot, x_i) \rangle = 0$, so $f_\perp$ does not change the
# loss. By Pythagoras, it adds $\lambda \lVert f_\perp \rVert^2$ to the penalty. So a minimiser has
# $f_\perp = 0$.
#
# Let $K$ be the Gram matrix of the data. Then (4) has the values $K \alpha$ there, and the squared
# norm $\alpha^\top K \alpha$. With the squared error against the targets $y$, (3) becomes
# $\lVert K \alpha - y \rVert^2 + \lambda \alpha^\top K \alpha$. Its gradient,
# $2K((K + \lambda I)\alpha - y)$, vanishes at
#
# $$\alpha = (K + \lambda I)^{-1} y \qquad (5)$$
#
# This is **kernel ridge regression**, and it is lesson 4's posterior mean, with the noise ratio as
# $\lambda$. To test the theorem, we offer the fit 12 more centres, and minimise (3) over all the
# weights.

# %%
import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames

from minibfo import GP, SoG
from minibfo.sog import gaussians

rng, sigma, ridge = np.random.default_rng(1), 1.0, 0.01
x, X = np.linspace(-5, 5, 201), np.array([-3.5, -2.0, 0.3, 1.2, 3.4])
y = np.array([-1.0, 0.9, -0.4, 0.5, 1.6])
y = (y - y.mean()) / y.std()  # as GP does
K = gaussians(X, X, sigma)  # the matrix of k(X[i], X[j])
fit = SoG(X, np.linalg.solve(K + ridge * np.eye(len(X)), y), sigma)  # (5)
gp = GP(length_scale=sigma, noise=ridge, amplitude=1.0).fit(X, y)
assert_close("kernel ridge regression and the posterior mean", fit(x), gp.predict(x))

centers = np.concatenate([X, np.linspace(-6, 6, 12)])
D, gram = gaussians(X, centers, sigma), gaussians(centers, centers, sigma)
weights = np.linalg.solve(D.T @ D + ridge * gram, D.T @ y)  # the gradient of (3) is zero
assert_close("the fits with 17 centres and with 5", SoG(centers, weights, sigma)(x), fit(x))
print("the 12 extra weights are all below 1e-6:", abs(weights[5:]).max() < 1e-6)

# An orthogonal part: any function, less its interpolant at the data.
other = SoG(rng.uniform(-5, 5, 8), rng.normal(size=8), sigma)
all_centers = np.concatenate([X, other.centers])
orthogonal = SoG(all_centers, np.concatenate([-np.linalg.solve(K, other(X)), other.weights]), sigma)
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
scales = np.linspace(-2, 2, 41)
family = [
    SoG(all_centers, np.pad(fit.weights, (0, 8)) + t * orthogonal.weights, sigma) for t in scales
]
right.plot(scales, [f.inner(f) for f in family], "0.6")
for index, color in [(0, "C0"), (10, "C9"), (30, "C1"), (40, "C3"), (20, "k")]:
    left.plot(x, family[index](x), color)
    right.plot(scales[index], family[index].inner(family[index]), "o", color=color)
left.plot(X, y, "ko")
left.set(xlabel="x", ylabel="f(x)", title="All fit the data equally well")
right.set(
    xlabel="multiple of the orthogonal part",
    ylabel="squared RKHS norm",
    title="The black one has the least norm",
)
plt.show()

# %% [markdown]
# The theorem does *not* say that three terms suffice for an activation function. A network
# evaluates $h$ at millions of pre-activations, so $n$ is huge. That is why lesson 7 has to
# approximate.
#
# ## The norm measures roughness
#
# As $\lambda \to 0$, (5) becomes the **minimum-norm interpolant**, which passes through the data.
# It has $\alpha = K^{-1} y$, and so the squared norm $y^\top K^{-1} y$. Any member with the same
# values has at least that norm. So we can test a function for membership: interpolate it on finer
# and finer grids, and see whether the norm stays bounded. For a Gaussian of height 1 and width $w$,
# the limit is known from Fourier analysis, and we only check it numerically:
#
# $$\lVert f \rVert^2 = \frac{w^2}{\sigma \sqrt{2 w^2 - \sigma^2}} \quad \text{if } w \gt \sigma / \sqrt 2, \text{ and infinite otherwise} \qquad (6)$$


# %%
def estimate_squared_norm(width, spacing):
    points = spacing * np.arange(-round(12 / spacing), round(12 / spacing) + 1)
    values = np.exp(-(points**2) / (2 * width**2))
    return values @ np.linalg.solve(gaussians(points, points, sigma), values)


assert_close(
    "(6) and interpolation",
    estimate_squared_norm(0.9, 0.5),
    0.9**2 / np.sqrt(2 * 0.9**2 - 1),
    tolerance=1e-4,
)
spacings = np.linspace(1.5, 0.45, 22)
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for width in (0.4, 0.6, 1.0, 2.0):
    left.plot(x, np.exp(-(x**2) / (2 * width**2)), label=f"w = {width}")
    right.semilogy(
        1 / spacings, [estimate_squared_norm(width, spacing) for spacing in spacings], ".-"
    )
left.set(xlabel="x", ylabel="f(x)", title="Four Gaussians")
left.legend()
right.set(
    xlabel="grid points per unit of x",
    ylabel="squared norm of the interpolant",
    title="Two are in the RKHS of σ = 1",
)
plt.show()

# %% [markdown]
# The narrower the spike, the smaller its $L^2$ norm, and the faster its RKHS norm diverges. Members
# of this RKHS are very smooth and decay to zero. ReLU, tanh and the clamped SoG of lesson 2 are not
# members, though members approximate them on any bounded interval.
#
# ## A kernel on functions
#
# The search uses *two* kernels. The first, $k$, takes numbers and builds the space of activation
# functions. The second takes two such functions, and is the covariance of their losses:
#
# $$\kappa(g, h) = \exp\left( -\frac{\lVert g - h \rVert^2}{2 l^2} \right) \qquad (7)$$
#
# If $\kappa$ were not positive definite, some combination of losses would have a negative variance.
# Lesson 3's proof by cosines was for numbers. This one works in any inner product space, from four
# **closure properties**:
#
# 1. The inner product is a kernel:
#    $\sum_{ij} \alpha_i \alpha_j \langle h_i, h_j \rangle = \lVert \sum_i \alpha_i h_i \rVert^2 \ge 0$.
# 2. Sums of kernels, their positive multiples and their limits are kernels, since each keeps
#    $\alpha^\top K \alpha \ge 0$.
# 3. If $K$ is a kernel, so is $u(g) K(g, h) u(h)$, for any real function $u$: absorb $u(h_i)$ into
#    $\alpha_i$.
# 4. The product of two kernels is a kernel, which is the **Schur product theorem**. By its
#    eigendecomposition, one Gram matrix is a sum of terms $\lambda u u^\top$ with $\lambda \ge 0$.
#    Multiplying the other entrywise by such a term is rule 3, and adding them up is rule 2.
#
# Now expand the squared distance in (7), and then the exponential:
#
# $$\kappa(g, h) = u(g) \left[ \sum_{m=0}^\infty \frac{\langle g, h \rangle^m}{l^{2m} m!} \right] u(h), \qquad u(h) = \exp\left( -\frac{\lVert h \rVert^2}{2 l^2} \right) \qquad (8)$$
#
# Each power is a kernel by rules 1 and 4 (the constant 1 is one too), the series by rule 2, and the
# whole by rule 3. So $\kappa$ is positive definite, with the RKHS distance or the $L^2$ distance.
#
# The proof needs the distance to come from an inner product. The **supremum distance**,
# $\max_x |g(x) - h(x)|$, is a valid metric that does not. Put it into (7), and the Gram matrix can
# have negative eigenvalues.

# %%
functions = [SoG(rng.uniform(-5, 5, 3), rng.uniform(-1, 1, 3), 3.5) for _ in range(40)]
values = np.array([h(x) for h in functions])
differences = values[:, None] - values
inner_products = np.array([[g.inner(h) for h in functions] for g in functions])
squared_distances = {
    "RKHS distance": np.array([[g.distance(h) ** 2 for h in functions] for g in functions]),
    "L2 distance": (differences**2).mean(axis=2),
    "supremum distance": (differences**2).max(axis=2),
}

u, term, series = np.exp(-inner_products.diagonal() / 2), np.ones((40, 40)), 0
for m in range(1, 40):
    series, term = series + term, term * inner_products / m
assert_close(
    "(8) and (7), at l = 1",
    np.outer(u, u) * series,
    np.exp(-squared_distances["RKHS distance"] / 2),
)

for ax, (name, squared) in zip(
    create_frames(list(squared_distances), "index", "eigenvalue"), squared_distances.items()
):
    eigenvalues = np.linalg.eigvalsh(np.exp(-squared / 2))[::-1]
    ax.scatter(range(40), eigenvalues, s=12, c=np.where(eigenvalues < 0, "C3", "C0"))
    ax.axhline(0, color="0.7", linewidth=0.8)
    ax.set_yscale("symlog", linthresh=1e-4)
    ax.set_yticks([-1, -1e-2, 0, 1e-2, 1])
    print(f"{name}: the smallest eigenvalue is {eigenvalues[-1]:.1e}")
plt.show()

# %% [markdown]
# ## Summary
#
# - An RKHS is a Hilbert space in which the norm bounds every value. Its kernel is positive
#   definite, and by the Moore–Aronszajn theorem every positive definite kernel has one.
# - By the representer theorem, a regularised fit to $n$ points is a sum of $n$ terms. For the
#   squared error it is the GP's posterior mean.
# - The squared exponential kernel is positive definite on any inner product space, so a GP can take
#   functions as inputs. An arbitrary distance will not do.
#
# **In the package:** `SoG.inner` in `sog.py`, and the kernel in `gp.py`.
#
# ## Exercises
#
# 1. `K` is the Gram matrix of the data. Return the $\alpha$ of (4) that minimises
#    $\sum_i w_i (f(x_i) - y_i)^2 + \lambda \lVert f \rVert^2$, where each point has its own
#    importance $w_i \gt 0$, and $\lambda$ is `ridge`.
# 2. The kernel $k(x, x') = (c + x x')^2$ on numbers, with $c \gt 0$, has a feature map $\psi$ into
#    ordinary vectors of length 3: $k(x, x') = \psi(x)^\top \psi(x')$. Expand the square to find
#    one, and return the matrix with a row $\psi(x)$ for each entry of `x`.
# 3. Among all $f$ with $\lVert f \rVert \le 1$, how large can $f(a) - f(b)$ be, in the RKHS of
#    width `sigma`? Write the difference as one inner product, and use the Cauchy-Schwarz
#    inequality.


# %%
def fit_weighted_ridge(K, y, w, ridge):
    raise NotImplementedError


def compute_features(x, c):
    raise NotImplementedError


def compute_largest_difference(a, b, sigma):
    raise NotImplementedError


def generate_ridge_case(rng):
    points, y, w = np.arange(3) + rng.uniform(0, 0.5, 3), rng.normal(size=3), rng.uniform(0.2, 3, 3)
    K, ridge = gaussians(points, points, 1.0), rng.uniform(0.1, 2)
    # The objective is one least-squares problem, as the squared norm is ‖Lᵀα‖² with K = L Lᵀ.
    design = np.vstack([np.sqrt(w)[:, None] * K, np.sqrt(ridge) * np.linalg.cholesky(K).T])
    return (K, y, w, ridge), np.linalg.lstsq(design, np.pad(np.sqrt(w) * y, (0, 3)))[0]


def generate_feature_case(rng):
    x, c = rng.normal(size=4), rng.uniform(0.3, 3)
    return (x, c), (c + np.outer(x, x)) ** 2


def measure_gram_matrix(features, x, c):
    assert np.shape(features) == (len(x), 3), (
        f"expected shape {len(x), 3}, got {np.shape(features)}"
    )
    return features @ np.transpose(features)


def generate_difference_case(rng):
    (a, b), sigma = rng.uniform(-2, 2, 2), rng.uniform(0.5, 2)
    angle, points = np.linspace(0, 2 * np.pi, 20_000), np.array([a, b])
    K, weights = gaussians(points, points, sigma), np.array([np.cos(angle), np.sin(angle)])
    values = K @ weights / np.sqrt((weights * (K @ weights)).sum(axis=0))  # scaled to norm 1
    return (a, b, sigma), (values[0] - values[1]).max()


check_exercise(fit_weighted_ridge, generate_ridge_case)
check_exercise(compute_features, generate_feature_case, measure=measure_gram_matrix)
check_exercise(compute_largest_difference, generate_difference_case, tolerance=1e-3)

# %% [markdown]
# ## References
#
# - Aronszajn (1950). Theory of reproducing kernels. *Transactions of the American Mathematical
#   Society* 68(3), 337–404.
# - Kimeldorf and Wahba (1971). Some results on Tchebycheffian spline functions. *Journal of
#   Mathematical Analysis and Applications* 33(1), 82–95. The representer theorem for the squared
#   error.
# - Schölkopf, Herbrich and Smola (2001). A generalized representer theorem. *Computational Learning
#   Theory*, 416–426. Springer. The same for any loss.
# - Gretton (2013). *Introduction to RKHS, and some simple kernel algorithms*. Lecture notes,
#   University College London.
# - Zimmermann (2017). *Bayesian Functional Optimization of Neural Network Activation Functions*.
#   Master's thesis, University of Stuttgart. §3.1.
