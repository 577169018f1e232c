# %% [markdown]
# # 2. The sum of Gaussians
#
# **To search for an activation function, we need a way to write down almost any smooth curve with a
# few numbers. Which way?**
#
# Build it from **basis functions**. The Gaussian **radial basis function** (RBF) with **centre**
# $c$ and **width**, or bandwidth, $\sigma$ is
#
# $$k(x, c) = \exp\left(-\frac{(x - c)^2}{2\sigma^2}\right) \qquad (1)$$
#
# A **sum of Gaussians** (SoG) adds $N$ basis functions of one width, each scaled by a **weight**
# $\alpha_i$:
#
# $$h(x) = \sum_{i=1}^N \alpha_i k(x, c_i) \qquad (2)$$
#
# From here on, $x$ is a single number: one entry of lesson 1's $z$. These weights belong to $h$,
# and are not the network's $W$.
#
# "The thesis", here and later, is Heiko Zimmermann's *Bayesian Functional Optimization of Neural
# Network Activation Functions* (2017), which minibfo implements.
#
# ## Its derivatives
#
# Backprop needs $h'$. The exponent of (1) has the derivative $-(x - c)/\sigma^2$ in $x$, so by the
# chain rule $\partial k / \partial x = k(x, c) (c - x)/\sigma^2$. Sum over the terms:
#
# $$h'(x) = \sum_i \alpha_i k(x, c_i) \frac{c_i - x}{\sigma^2} \qquad (3)$$
#
# The exponentials are those of (2), so the slope comes almost free.
#
# Later we will move the centres and weights themselves. Only term $i$ holds $\alpha_i$ and $c_i$.
# It is linear in $\alpha_i$, and it depends on $c_i$ through $x - c_i$, so moving $c_i$ is moving
# $x$ backwards:
#
# $$\frac{\partial h(x)}{\partial \alpha_i} = k(x, c_i), \qquad \frac{\partial h(x)}{\partial c_i} = \alpha_i k(x, c_i) \frac{x - c_i}{\sigma^2} \qquad (4)$$

# %%
import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, estimate_gradient

from minibfo import SoG, fit_sog


def evaluate_basis(x, centers, sigma):
    """(1) as a matrix: a row for each x, a column for each centre."""
    return np.exp(-((x[:, None] - centers) ** 2) / (2 * sigma**2))


x = np.linspace(-7.5, 7.5, 301)
centers, weights, sigma = np.array([-3.0, 0.0, 2.5]), np.array([1.0, -1.2, 2.0]), 1.5
terms = weights * evaluate_basis(x, centers, sigma)
value = terms.sum(axis=1)  # (2)
slope = (terms * (centers - x[:, None])).sum(axis=1) / sigma**2  # (3)
center_gradients = terms * (x[:, None] - centers) / sigma**2  # (4)

h = SoG(centers, weights, sigma)
assert_close("our value and minibfo's", value, h(x))
assert_close("our slope and minibfo's", slope, h.derivative(x))
assert_close("our slope and finite differences", slope, estimate_gradient(lambda x: h(x).sum(), x))
assert_close("our (4) and minibfo's", center_gradients.T, h.gradients(x)[0])

fig, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
ax.plot(x, terms, color="0.7", linestyle=":", label=["the three terms", "", ""])
ax.plot(x, value, label="h(x)")
ax.plot(x, slope, label="h'(x)")
ax.set(xlabel="x", ylabel="value", title="A sum of three Gaussians")
ax.legend()
plt.show()

# %% [markdown]
# ## Fitting tanh
#
# Can a few basis functions imitate a familiar activation? Fix the centres, and let the **design
# matrix** $D$ hold (1), with a row for each point of a grid. Then (2) on the grid is $D\alpha$. To
# match target values $y$, minimise
#
# $$E(\alpha) = \lVert D\alpha - y \rVert^2 + \lambda \lVert \alpha \rVert^2 \qquad (5)$$
#
# Neighbouring basis functions look alike, so huge weights of opposite signs can cancel almost
# perfectly. The small **regularisation** term $\lambda \lVert \alpha \rVert^2$ penalises that, and
# makes this **ridge regression**. The gradient of (5) is $2D^\top(D\alpha - y) + 2\lambda\alpha$.
# Setting it to zero gives a linear system, the **normal equations**:
#
# $$(D^\top D + \lambda I) \alpha = D^\top y \qquad (6)$$
#
# For the width, the thesis suggests about the length of the interval over $N$, so that the basis
# functions overlap. `fit_sog` takes 1.05 times that. It also goes one step further than (6): it
# moves the centres, by (4) and the method of lesson 6. The left panel corresponds to the thesis's
# Figure 4.1.

# %%
from minibfo.kmp import back_fit


def fit_weights(y, centers, sigma, ridge=1e-6):
    D = evaluate_basis(x, centers, sigma)
    return np.linalg.solve(D.T @ D + ridge * np.eye(len(centers)), D.T @ y)  # (6)


even, width = np.linspace(-7.5, 7.5, 10), 1.05 * 15 / 10
fixed = SoG(even, fit_weights(np.tanh(x), even, width), width)
assert_close(
    "our ridge fit and minibfo's",
    fixed.weights,
    back_fit(evaluate_basis(x, even, width), np.tanh(x), 1e-6),
)
moved = fit_sog(np.tanh, n_terms=10, interval=(-7.5, 7.5))
for name, f in [("even", fixed), ("moved", moved)]:
    print(
        f"{name} centres: root-mean-square error {np.sqrt(np.mean((f(x) - np.tanh(x)) ** 2)):.4f}"
    )

fig, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, limit, title in zip(
    axes, (7.5, 16), ("Ten terms follow tanh", "but only on their interval")
):
    wide = np.linspace(-limit, limit, 400)
    ax.plot(wide, np.tanh(wide), "k--", label="tanh")
    ax.plot(wide, fixed(wide), label="even centres")
    ax.plot(wide, moved(wide), label="moved centres")
    ax.set(xlabel="x", ylabel="h(x)", title=title)
axes[0].legend()
plt.show()

# %% [markdown]
# Far from its centres, every SoG falls to zero. That is harmless while a network's $z$ stays inside
# the interval. If it may not, use the **clamped** form $h(\mathrm{clip}(x))$, where clip moves any
# $x$ outside the interval to its nearer end.
#
# ## Summary
#
# - A SoG is a weighted sum of Gaussian basis functions: $2N$ parameters and a width.
# - Its value, its slope and its parameter gradients all share the same $N$ exponentials.
# - With the centres fixed, fitting the weights is ridge regression. The fit holds only near the
#   centres.
#
# **In the package:** `sog.py`.
#
# ## Exercises
#
# 1. Return the slope of the clamped form $h(\mathrm{clip}(x))$ at each entry of `x`, for the SoG
#    `h` and the interval from `low` to `high`. You may call `h.derivative`.
# 2. Return $\partial h(x) / \partial \sigma$ at each entry of `x`. Start from the exponent of (1).
#    A SoG has the attributes `centers`, `weights` and `sigma`.


# %%
def compute_clamped_slope(h, x, low, high):
    raise NotImplementedError


def compute_width_gradient(h, x):
    raise NotImplementedError


def generate_function(rng):
    return SoG(rng.uniform(-3, 3, 3).round(2), rng.normal(size=3).round(2), rng.uniform(0.5, 3))


def generate_clamp_case(rng):
    h, x, low, high = (
        generate_function(rng),
        rng.uniform(-4, 4, 6),
        -rng.uniform(1, 3),
        rng.uniform(1, 3),
    )
    return (h, x, low, high), SoG(h.centers, h.weights, h.sigma, clamp=(low, high)).derivative(x)


def generate_width_case(rng):
    h, x = generate_function(rng), rng.uniform(-4, 4, 5)
    wider, narrower = (SoG(h.centers, h.weights, h.sigma + step) for step in (1e-6, -1e-6))
    return (h, x), (wider(x) - narrower(x)) / 2e-6


check_exercise(compute_clamped_slope, generate_clamp_case)
check_exercise(compute_width_gradient, generate_width_case)

# %% [markdown]
# ## References
#
# - Zimmermann (2017). *Bayesian Functional Optimization of Neural Network Activation Functions*.
#   Master's thesis, University of Stuttgart. §4.2.
# - Park and Sandberg (1991). Universal approximation using radial-basis-function networks. *Neural
#   Computation* 3(2), 246–257. Enough basis functions approximate any continuous function on an
#   interval.
