# %% [markdown]
# # 8. iGP-UCB: gradient ascent in function space
#
# **PBO moves a function by moving its centres and weights. Can we move the function itself, in the
# direction of steepest ascent?**
#
# That is the idea of Vien Ngo's infinite-dimensional GP-UCB, **iGP-UCB**. The thesis calls the
# resulting search **Bayesian functional optimisation** (BFO).
#
# We have tried functions $h_1, \dots, h_n$, and $y$ holds minus their losses, standardised: shifted
# and scaled to mean 0 and standard deviation 1. The GP is that of lesson 4, with a distance from
# lesson 3. For a new function $h$, the vector $k$ has the entries
#
# $$k_i = \exp\left(-\frac{\lVert h - h_i \rVert^2}{2 l^2}\right) \qquad (1)$$
#
# With $G$ the Gram matrix of the trials plus the noise ratio $r$ on its diagonal, and $a$ the
# amplitude, we want to maximise
#
# $$\mathrm{ucb}(h) = \mu + \beta s, \qquad \mu = k^\top G^{-1} y, \qquad s^2 = a^2 (1 - k^\top G^{-1} k) \qquad (2)$$
#
# ## The functional gradient
#
# For vectors, the gradient is the vector whose dot product with any small step gives the change in
# value. For functions we say the same, with the inner product. The **functional gradient**
# $\nabla F$ is the *function* for which, for every function $v$ and small $\epsilon$,
#
# $$F(h + \epsilon v) \approx F(h) + \epsilon \langle \nabla F, v \rangle \qquad (3)$$
#
# The left side is a **functional**, a function of a function, and the coefficient of $\epsilon$ is
# its **directional derivative**. Another inner product gives another gradient.
#
# Start with the squared distance. Expanding the inner product,
# $\lVert h + \epsilon v - h_i \rVert^2 = \lVert h - h_i \rVert^2 + 2 \epsilon \langle h - h_i, v \rangle + \epsilon^2 \lVert v \rVert^2$.
# Comparing with (3), its gradient is $2 (h - h_i)$. The chain rule through the exponential in (1)
# multiplies that by $-k_i / 2l^2$:
#
# $$\nabla k_i = k_i \frac{h_i - h}{l^2} \qquad (4)$$
#
# It points from $h$ *towards* $h_i$, as it must: that is the way to become more like $h_i$.
# Everything in (2) depends on $h$ through $k$ alone. We have
# $\partial \mu / \partial k = G^{-1} y$. And differentiating the equation for $s^2$ gives
# $2 s \partial s / \partial k = -2 a^2 G^{-1} k$. Together,
#
# $$\frac{\partial \mathrm{ucb}}{\partial k} = G^{-1} \left( y - \frac{\beta a^2}{s} k \right) \qquad (5)$$
#
# Multiply each entry of (5) by its (4), and add up:
#
# $$\nabla \mathrm{ucb} = \sum_i w_i \frac{h_i - h}{l^2}, \qquad w = k \odot G^{-1} \left( y - \frac{\beta a^2}{s} k \right) \qquad (6)$$
#
# Each earlier trial contributes its direction from $h$, with the weight $w_i$. Good trials attract,
# through $y$. Nearby trials repel, through $k$, because little is left to learn near them.
#
# In the coordinates $\phi$ of lesson 3, inner products are dot products, so (6) holds for
# coordinate vectors just as it stands. From here on, `h` is such a vector, and the rows of `H` are
# the trials. The loss is again the squared distance to a hidden function.

# %%
import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames, estimate_gradient

from minibfo import GP, SoG, minimize
from minibfo.search import Score
from minibfo.space import FunctionSpace

rng = np.random.default_rng(2)
space = FunctionSpace(n_terms=3, sigma=3.5, max_weight=1.5)
x, hidden = np.linspace(-5, 5, 101), SoG([-3, 0, 3], [0.8, -1, 1.2], 3.5)


def compute_loss(function):
    return np.mean((function(x) - hidden(x)) ** 2)


tried = [SoG(rng.uniform(-5, 5, 3), rng.uniform(-1.5, 1.5, 3), 3.5) for _ in range(40)]
H, y = np.array([space.coordinates(f) for f in tried]), -np.array([compute_loss(f) for f in tried])
y = (y - y.mean()) / y.std()
l, r, a, beta = 0.5, 1e-3, 1.0, 0.1
G = np.exp(-((H[:, None] - H) ** 2).sum(axis=2) / (2 * l**2)) + r * np.eye(len(H))


def evaluate_ucb(h, beta=beta):
    k = np.exp(-((H - h) ** 2).sum(axis=1) / (2 * l**2))  # (1)
    s = a * np.sqrt(1 - k @ np.linalg.solve(G, k))
    w = k * np.linalg.solve(G, y - beta * a**2 / s * k)
    return k @ np.linalg.solve(G, y) + beta * s, w @ (H - h) / l**2  # (2) and (6)


start = SoG(rng.uniform(-5, 5, 30), 0.15 * rng.standard_normal(30), 3.5)
h0 = space.coordinates(start)
assert_close(
    "(6) and finite differences",
    evaluate_ucb(h0)[1],
    estimate_gradient(lambda h: evaluate_ucb(h)[0], h0),
)
gp = GP(length_scale=l, noise=r, amplitude=a).fit(H, y)
assert_close("our gradient and minibfo's", evaluate_ucb(h0)[1], Score(gp, beta=beta)(h0)[1])

# %% [markdown]
# ## The ascent
#
# Start from a random function $h_0$ with many random centres, and repeat
#
# $$h \leftarrow h + t \nabla \mathrm{ucb} \qquad (7)$$
#
# By (3), this should gain about $t \lVert \nabla \mathrm{ucb} \rVert^2$. A **backtracking line
# search** tries twice the previous $t$, and halves it until the step gains at least a tenth of
# that. This is the Armijo condition of lesson 6, with 0.1 for $10^{-4}$.


# %%
def run_ascent(h, beta, step_count=20):
    path, t = [h], 0.1
    for _ in range(step_count):
        (value, gradient), t = evaluate_ucb(h, beta), 2 * t
        while evaluate_ucb(h + t * gradient, beta)[0] < value + 0.1 * t * gradient @ gradient:
            t /= 2
        h = h + t * gradient  # (7)
        path.append(h)
    return path


def convert_to_function(h):
    """From coordinates back to values: equation (7) of lesson 3 undone, then interpolated."""
    return lambda x: np.interp(x, space.grid, len(space.grid) * space.project @ h)


path, steps, best_trial = run_ascent(h0, beta), (0, 1, 3, 20), min(tried, key=compute_loss)
titles = [f"step {i}: ucb {evaluate_ucb(path[i])[0]:.2f}" for i in steps]
for ax, i in zip(create_frames(titles, "x", "h(x)"), steps):
    ax.plot(x, best_trial(x), color="0.7", label="the best of the 40 trials")
    ax.plot(x, hidden(x), "k--", label="hidden")
    ax.plot(x, convert_to_function(path[i])(x), linewidth=2, label="h")
ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()

print(f"the best trial:            loss {compute_loss(best_trial):.4f}")
for b in (beta, 1.0, 3.0):
    h = run_ascent(h0, b)[-1]
    s = gp.predict(h[None], return_std=True)[1][0]
    print(f"the ascent with beta {b}:  loss {compute_loss(convert_to_function(h)):.4f}, s {s:.2f}")

# %% [markdown]
# With a small $\beta$, the ascent ends nearer to the hidden function than any trial, although the
# GP has only seen it through 40 losses. With a large $\beta$ it ends where $s$ is high, and the
# loss is worse. That is exploration, and no failure: the ascent maximises the UCB, and never sees
# the loss.
#
# The thesis prints $h - h_i$ in its equations 4.5 to 4.7, where (4) has $h_i - h$. That reverses
# the gradient, so no step along it passes the Armijo condition. A gradient check finds such a sign
# error at once.
#
# ## Back to a few terms
#
# By (6) and (7), $h$ is always a combination of $h_0$ and the trials. So it is a SoG, but on all of
# their centres: 150 here. KMP, from lesson 7, keeps three. This **sparsification** moves the
# function and may cost some UCB. So minibfo adds a step that the thesis lacks: it **polishes** the
# three terms with L-BFGS, as PBO does.

# %%
centers = np.concatenate([f.centers for f in [start, *tried]])
sparse = space.sparsify(path[-1], centers)
polished = space.climb(evaluate_ucb, sparse, iterations=40)
stages = {"ascent": convert_to_function(path[-1]), "sparsifying": sparse, "polishing": polished}
for name, f in stages.items():
    print(
        f"after {name + ':':13} ucb {evaluate_ucb(space.coordinates(f))[0]:.4f}, loss {compute_loss(f):.4f}"
    )

# %% [markdown]
# Polishing raises the UCB of the sparse function. That is all that the search can see, and the true
# loss need not follow it.
#
# ## The quadratic prior mean
#
# Far from all trials, $k$ is zero, and the GP falls back on its **prior mean**: an *average* loss.
# That is too optimistic. Most functions are bad, and in many dimensions nearly every function is
# far from the trials, so the search keeps exploring. By default minibfo therefore uses a
# **quadratic prior mean** that peaks at the best trial $h^\star$,
#
# $$b_0 - b_1 \lVert h - h^\star \rVert^2 \qquad (8)$$
#
# with $b_0$ and $b_1 \ge 0$ chosen by the marginal likelihood. The GP then models the difference
# between $y$ and (8). The keyword is `dome`, and `dome=False` gives the thesis's constant mean.
#
# ## What the package's `ask` adds
#
# We have built the core of one proposal. A search that has to work unattended does a good deal
# more:
#
# | | this lesson | the package |
# |---|---|---|
# | first trials | 40 random functions | four, and two more for each scalar |
# | values | minus the loss, standardised | warped by a logarithm first, if the marginal likelihood prefers that |
# | failures and outliers | none | count as the worst loss, or if isolated as $\mu - 2s$ |
# | distance | $L^2$ | $L^2$ or Sobolev (lesson 3), by the marginal likelihood |
# | $l$, $r$, $a$ | set by hand | fitted again after each trial; $l$ and $r$ within bounds |
# | prior mean | zero | (8), whose gradient is added to (6) |
# | $\beta$ | 0.1 | 1 |
# | starts | one random function | eight, half of them perturbations of the best trials |
# | ascent | unconstrained | the norm of $h$ is bounded, by rescaling after each step |
# | candidates | one | the best two sparsified ascents and the best trial are polished; the one with the highest UCB is proposed, unless it repeats a trial |
# | trials still running | none | count as $\mu - s$ (lesson 12) |
# | bound on the weights | fixed | unless `max_weight` is given, it follows the height of the best trial, and trials far larger than the best are left out of the GP |
# | width $\sigma$ | fixed | that of the best trial at first, then polished too, unless `sigma` is given |
# | proposals without the GP | none | without `max_weight`, the best trial times −0.1 while it is about the smallest; without `sigma`, two compressed copies of it before $\sigma$ is freed |
# | scalars, such as a learning rate | none | further coordinates, if `parameters` is given |
# | no progress | | a restart from new random functions, whose GP ignores the earlier trials |
#
# ## Which part matters?
#
# An **ablation** switches parts of a method off, to see what each contributes. `minimize` runs the
# ask/tell loop, with BFO unless told otherwise. PBO gets the same GP as BFO, so only the
# maximisation of the acquisition differs between them.

# %%
settings = {"sigma": 3.5, "max_weight": 3.0, "metric": "l2"}
variants = {
    "random search": ("0.5", "-", {"method": "random"}),
    "BFO as in the thesis": ("C2", "--", {"metric": "rkhs", "polish": False, "dome": False}),
    "BFO: L2 distance, polishing": ("C0", "--", {"dome": False}),
    "BFO: quadratic prior mean too": ("C0", "-", {}),
    "PBO: L2 distance": ("C1", "--", {"method": "pbo", "dome": False}),
    "PBO: quadratic prior mean too": ("C1", "-", {"method": "pbo"}),
}
fig, axes = plt.subplots(1, 2, figsize=(9, 4.3), layout="constrained", sharey=True)
for seed, ax in enumerate(axes):
    for name, (color, style, options) in variants.items():
        result = minimize(compute_loss, n_trials=12, seed=seed, **settings | options)
        ax.semilogy(
            np.arange(12) + 1, np.minimum.accumulate(result.losses), style, color=color, label=name
        )
    ax.set(
        xlabel="trials",
        xticks=[1, 4, 8, 12],
        title=f"Recovering the hidden function, seed {seed}",
    )
axes[0].set_ylabel("lowest loss so far")
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()

# %% [markdown]
# Compare solid with dashed, and then blue with orange. The prior mean matters far more than the
# choice between BFO and PBO, and BFO is no clear improvement on PBO: with three terms, multi-start
# L-BFGS maximises the acquisition well, and PBO ends about level with BFO here, or lower. The
# thesis reports the opposite on MNIST. Do not generalise from this figure either. The loss is
# itself quadratic, which favours (8), and two seeds are few. `docs/results.md` has other losses and
# more seeds.
#
# ## Summary
#
# - The functional gradient of the UCB is a weighted sum of differences from the trials, so the
#   ascent stays in their span.
# - One proposal is an ascent, a sparsification by KMP, and a polish.
# - The surrogate's prior can matter more than the optimiser of the acquisition.
#
# **In the package:** `igp_ucb.py`, the rules of the table in `search/`, and
# `GP.predict_with_gradients` in `gp.py`.
#
# ## Exercises
#
# 1. Return the functional gradient of the prior mean (8), in coordinates.
# 2. In the RKHS of width `sigma`, let $F(h) = h(c)$, the value at one point $c$. Return $\nabla F$
#    as a `SoG`. Use definition (3) here and the reproducing property of lesson 3.
# 3. The functional gradient is not the gradient in the weights. Let $h$ have the weights $\alpha$,
#    and let $\nabla F$ be a SoG on the same centres, with the weights `g`. Return
#    $\partial F / \partial \alpha$, given the Gram matrix `K` of the centres. Take one basis
#    function as $v$ in (3), with the RKHS inner product.


# %%
def compute_prior_mean_gradient(h, h_star, b1):
    raise NotImplementedError


def compute_evaluation_gradient(c, sigma):
    raise NotImplementedError


def compute_weight_gradient(g, K):
    raise NotImplementedError


def generate_prior_case(rng):
    (h, h_star), b1 = rng.normal(size=(2, 4)), rng.uniform(0.2, 3)
    return (h, h_star, b1), estimate_gradient(lambda h: -b1 * ((h - h_star) ** 2).sum(), h)


def generate_evaluation_case(rng):
    c, sigma = rng.uniform(-3, 3), rng.uniform(1, 4)
    return (c, sigma), [SoG(f.centers, f.weights, sigma)(c) for f in tried[:5]]


def measure_inner_products(gradient, c, sigma):
    """⟨∇F, v⟩ for five functions v. F is linear, so by (3) each must equal F(v)."""
    assert isinstance(gradient, SoG), f"expected a SoG, got {type(gradient).__name__}"
    return [gradient(f.centers) @ f.weights for f in tried[:5]]


def generate_weight_case(rng):
    centers, g = rng.uniform(-2, 2, 3), rng.normal(size=3)
    K, gradient = np.exp(-((centers[:, None] - centers) ** 2) / 2), SoG(centers, g, 1.0)
    # F(h) = ⟨gradient, h⟩ has that functional gradient everywhere.
    return (g, K), estimate_gradient(
        lambda alpha: gradient.inner(SoG(centers, alpha, 1.0)), np.ones(3)
    )


check_exercise(compute_prior_mean_gradient, generate_prior_case)
check_exercise(
    compute_evaluation_gradient, generate_evaluation_case, measure=measure_inner_products
)
check_exercise(compute_weight_gradient, generate_weight_case)

# %% [markdown]
# ## References
#
# - Ngo (2016). *Bayesian Optimization in Reproducing Kernel Hilbert Space and Application for
#   Direct Policy Search*, as cited in the thesis.
# - Zimmermann (2017). *Bayesian Functional Optimization of Neural Network Activation Functions*.
#   Master's thesis, University of Stuttgart. §4.3.
