# %% [markdown]
# # 10. An activation for each unit
#
# **So far all neurons have shared one activation. What if each had its own, and specialised in one
# part of the problem?**
#
# That is the idea of Ilaria Castelli and Edmondo Trentin's poster, *Neural Networks with Adaptive
# Activation Functions*. It needs only lesson 1, and the Gaussian density and its derivatives from
# lesson 4. The network has one hidden layer with very few neurons, or **units**. We follow the
# poster's letters: $h$ numbers the units, and $a_h = x W_h + b_h$ is what lesson 1 called $z$. Each
# unit's activation is different: $g_h$ is a small network of its own, with one input, a few
# sigmoids $1 / (1 + e^{-z})$ and one output. And a **gate** $P_h(x)$, between 0 and 1, says how
# competent the unit is at $x$:
#
# $$z = \sum_h P_h o_h V_h + c, \qquad o_h = g_h(a_h), \qquad \sum_h P_h = 1 \qquad (1)$$
#
# $z$ is the network's output, and $V$ and $c$ are the output layer's weights and bias. A model of
# this form is a **mixture of experts**. Our target has a jump, which one smooth curve fits badly.

# %%
import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames, estimate_gradient

from minibfo import gmm, poster
from minibfo.adaptive import AdaptiveNetwork, hidden_targets

x, y = poster.sample("jump", np.random.default_rng(0))

# %% [markdown]
# ## Who is competent where?
#
# First train an ordinary sigmoid network briefly, to get $W$, $b$, $V$ and $c$. Then divide the
# examples among the units, by modelling the points $v = (x, y)$ as a **Gaussian mixture model**
# (GMM), with one **component** for each unit. (The poster and the package give each unit its own
# standardised $a_h$ in place of $x$, so that many inputs are no harder than one. With one input,
# that is just $x$ standardised, up to its sign.)
#
# $$p(v) = \sum_h \pi_h N(v; \mu_h, \Sigma_h) \qquad (2)$$
#
# $N$ is the density (1) of lesson 4, applied to $v - \mu_h$ with covariance $\Sigma_h$. The
# **mixing coefficients**, or priors, $\pi_h$ add up to 1. Write $N_h$ for short. We want the
# parameters that maximise the **log-likelihood**, the sum of $\log p(v)$ over the points. But the
# logarithm of a sum is awkward. So give each point any **responsibilities** $r_h \gt 0$ that add up
# to 1. The logarithm is concave, so the logarithm of an average is at least the average of the
# logarithms. That is **Jensen's inequality**:
#
# $$\log p(v) = \log \sum_h r_h \frac{\pi_h N_h}{r_h} \ge \sum_h r_h \log \frac{\pi_h N_h}{r_h} \qquad (3)$$
#
# **Expectation-maximisation** (EM) raises this **evidence lower bound** in two alternating steps.
# The **E step** makes it exact. That happens when the ratio in (3) is the same for every $h$:
#
# $$r_h = \frac{\pi_h N_h}{\sum_j \pi_j N_j} \qquad (4)$$
#
# The **M step** holds the responsibilities and maximises the bound, summed over the $n$ points. Let
# $R_h = \sum r_h$, with this and the following sums taken over the points. Apart from constants,
# unit $h$'s part of the bound is
# $\sum r_h [\log \pi_h - \frac12 \log \det \Sigma_h - \frac12 (v - \mu_h)^\top \Sigma_h^{-1} (v - \mu_h)]$.
#
# - The gradient in $\mu_h$ is $\Sigma_h^{-1} \sum r_h (v - \mu_h)$.
# - By lesson 4's rules for $d(G^{-1})$ and $d \log \det G$, a change $d\Sigma$ gains
#   $\frac12 \mathrm{tr}[(\Sigma_h^{-1} S \Sigma_h^{-1} - R_h \Sigma_h^{-1}) d\Sigma]$, where
#   $S = \sum r_h (v - \mu_h)(v - \mu_h)^\top$.
# - The priors enter as $R_h \log \pi_h$. Moving a little prior from one unit to another gains
#   nothing only if the slopes $R_h / \pi_h$ are all equal.
#
# Setting each gain to zero:
#
# $$\mu_h = \frac{\sum r_h v}{R_h}, \qquad \Sigma_h = \frac{S}{R_h}, \qquad \pi_h = \frac{R_h}{n} \qquad (5)$$
#
# The bound equalled the log-likelihood before the M step, then rose, and the log-likelihood is
# never below it. So EM cannot lower the likelihood.


# %%
def compute_weighted_densities(v, priors, means, covariances):
    """π N for each point (rows) and unit (columns)."""
    columns = []
    for prior, mean, C in zip(priors, means, covariances):
        squared = ((v - mean) * np.linalg.solve(C, (v - mean).T).T).sum(axis=1)
        columns.append(prior * np.exp(-squared / 2) / np.sqrt(np.linalg.det(2 * np.pi * C)))
    return np.column_stack(columns)


v = np.column_stack([x, y])
initial_responsibilities = np.column_stack([x < 0.3, x >= 0.3]) * 0.98 + 0.01  # a poor guess
responsibilities = initial_responsibilities
trace, states = [], []
for _ in range(40):
    R = responsibilities.sum(axis=0)
    priors, means = R / len(v), responsibilities.T @ v / R[:, None]  # (5)
    covariances = np.array(
        [(r * (v - mean).T) @ (v - mean) / r.sum() for r, mean in zip(responsibilities.T, means)]
    )
    joint = compute_weighted_densities(v, priors, means, covariances)
    responsibilities = joint / joint.sum(axis=1, keepdims=True)  # (4)
    trace.append(np.log(joint.sum(axis=1)).mean())
    states.append((responsibilities, means, covariances))

assert_close(
    "our EM and minibfo's",
    trace,
    gmm.fit_mixture(np.stack([v, v]), initial_responsibilities, 40, floor=0, tolerance=0)[1],
)

# %% [markdown]
# The frames colour each point by the responsibility of unit 1, from red (0) to blue (1). Each
# ellipse is two standard deviations from its component's mean.

# %%
iterations, angle = (1, 3, 5, 40), np.linspace(0, 2 * np.pi, 100)
circle = np.array([np.cos(angle), np.sin(angle)])
for ax, iteration in zip(
    create_frames([f"EM iteration {i}" for i in iterations], "x", "y"), iterations
):
    r, component_means, component_covariances = states[iteration - 1]
    ax.scatter(x, y, c=r[:, 0], s=6, cmap="coolwarm_r", vmin=0, vmax=1)
    for mean, C, color in zip(component_means, component_covariances, ["C0", "C3"]):
        ax.plot(*(mean[:, None] + 2 * np.linalg.cholesky(C) @ circle), color)
plt.show()

# %% [markdown]
# ## The gate must not depend on the target
#
# The responsibilities (4) look like the gates that we want. But they depend on $y$, which is
# unknown when we predict. A model that used them would look excellent and be useless, which is
# called **target leakage**. We need the responsibility given $x$ alone, so we **marginalise**: we
# integrate $y$ out of each $N_h$. A part of a Gaussian vector is Gaussian, with the matching part
# of the mean and of the covariance. So just drop the $y$ entries:
#
# $$P_h = \frac{\pi_h N(x; \mu_{h,1}, \Sigma_{h,11})}{\sum_j \pi_j N(x; \mu_{j,1}, \Sigma_{j,11})} \qquad (6)$$


# %%
def compute_gates(x):
    joint = compute_weighted_densities(x[:, None], priors, means[:, :1], covariances[:, :1, :1])
    return joint / joint.sum(axis=1, keepdims=True)  # (6)


grid = poster.GRID
fig, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
axes[0].plot(np.arange(len(trace)) + 1, trace, ".-")
axes[0].set(
    xlabel="EM iteration", ylabel="mean log-likelihood", title="The likelihood never decreases"
)
fig.colorbar(
    axes[1].scatter(x, y, c=responsibilities[:, 0], s=8, cmap="coolwarm_r"),
    label="responsibility of unit 1",
)
axes[1].set(xlabel="x", ylabel="y", title="Responsibilities (4) use x and y")
axes[2].plot(grid, compute_gates(grid), label=["unit 1", "unit 2"])
axes[2].set(xlabel="x", ylabel="gate P", title="Gates (6) use x alone")
axes[2].legend()
plt.show()

# %% [markdown]
# EM converges to a local maximum, which need not put the border at the jump. The package tries
# several starts.
#
# ## What should each unit output?
#
# To train $g_h$ we need a target $\hat o_h$ for its output. For one example, let the vector $A$
# have the entries $P_h V_h$. By (1), the targets must satisfy
#
# $$A^\top \hat o = y - c \qquad (7)$$
#
# That is one equation in several unknowns. Take the solution nearest to the units' present outputs
# $o$. A move orthogonal to $A$ adds distance and does nothing for (7), so $\hat o = o + t A$.
# Putting that into (7) gives $t$:
#
# $$\hat o = o + A \frac{y - c - A^\top o}{\lVert A \rVert^2} \qquad (8)$$
#
# This is the **minimum-norm** correction: a unit's target moves in proportion to its gate times its
# output weight. (With several outputs, $A$ is a matrix, and its pseudo-inverse replaces
# $A / \lVert A \rVert^2$. Gradient descent on the error of (7) moves only along $A$, so it ends at
# (8) too.)

# %%
V, c, P = np.array([1.0, -0.7]), 0.2, compute_gates(x)
A, o = P * V, np.zeros((len(x), 2))
o_hat = o + A * ((y - c - (A * o).sum(axis=1)) / (A**2).sum(axis=1))[:, None]  # (8)
assert_close("the outputs (1) from these targets, and y", (P * o_hat) @ V + c, y)
assert_close("our targets and minibfo's", o_hat, hidden_targets(V[:, None], P, (y - c)[:, None], o))

# %% [markdown]
# Each $g_h$ now trains as in lesson 1, on a squared error over the $n$ examples, in which each
# counts as much as the unit is competent for it:
#
# $$L_h = \frac{1}{2n} \sum P_h (g_h(a_h) - \hat o_h)^2 \qquad (9)$$
#
# The poster stops here. minibfo solves (8) and trains once more, and then **fine-tunes**: all of
# (1) is differentiable, the gates too, so backprop can adjust everything together. That lets a gate
# sharpen into the jump. Here are two units with 5 and 6 inner sigmoids, against an ordinary network
# of 13 sigmoids. Each has 40 parameters, and the gates add 5. (The two $b_h$ are not counted, as
# the inner networks' own biases can absorb them.) The score is the **integrated squared error**
# (ISE) against the noise-free target on $[0, 1]$.

# %%
settings = {"steps": 3000, "learning_rate": 0.03}
models = {"13 sigmoids": poster.fit_sigmoids(x, y, 13, **settings)}
for name, fine_tune in [("adaptive, not fine-tuned", False), ("adaptive", True)]:
    network = AdaptiveNetwork((5, 6), fine_tune=fine_tune, restarts=1, **settings)
    models[name] = network.fit(x, y).predict
fig, ax = plt.subplots(figsize=(8, 4), layout="constrained")
ax.plot(x, y, ".", color="0.8")
for name, predict in models.items():
    ax.plot(
        grid,
        predict(grid),
        label=f"{name}: ISE {poster.integrated_squared_error(predict, 'jump'):.4f}",
    )
ax.set(xlabel="x", ylabel="y", title="One seed, equal training settings")
ax.legend(loc="lower right")
plt.show()

# %% [markdown]
# One seed proves little (lesson 9). `docs/results.md` has ten, on three targets, with both sides
# tuned.
#
# ## Summary
#
# - EM fits a Gaussian mixture by alternating responsibilities (4) and weighted averages (5). It
#   never lowers the likelihood.
# - The gates are the responsibilities with the target marginalised out. Otherwise the target leaks.
# - Each unit's activation is fitted to minimum-norm targets, weighted by its gate, and then
#   fine-tuned with the rest.
#
# **In the package:** `gmm.py` and `adaptive/`.
#
# ## Exercises
#
# 1. Return the $\delta$ of (9): its gradient in the vector of outputs $g_h(a_h)$.
# 2. Two units have equal priors, means $\pm m$ and the same variance $s^2$. Then the gate (6) of
#    the unit at $+m$ is a sigmoid, $1 / (1 + e^{-wx})$. Return $w$. What happens to the gate as $s$
#    shrinks?


# %%
def compute_weighted_delta(outputs, targets, P):
    raise NotImplementedError


def compute_gate_steepness(m, s):
    raise NotImplementedError


def generate_delta_case(rng):
    outputs, targets, P = rng.random((3, rng.integers(2, 7)))
    return (outputs, targets, P), estimate_gradient(
        lambda g: np.mean(P * (g - targets) ** 2) / 2, outputs
    )


def generate_gate_case(rng):
    m, s = rng.uniform(0.3, 2, 2)
    [pair] = compute_weighted_densities(
        np.ones((1, 1)), [0.5, 0.5], np.array([[m], [-m]]), np.full((2, 1, 1), s**2)
    )
    return (m, s), np.log(pair[0] / pair[1])  # the log-odds at x = 1


check_exercise(compute_weighted_delta, generate_delta_case)
check_exercise(compute_gate_steepness, generate_gate_case)

# %% [markdown]
# ## References
#
# - Castelli, with Trentin as tutor. *Neural Networks with Adaptive Activation Functions*. Poster,
#   University of Siena.
# - Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
#   *Journal of the Royal Statistical Society B* 39(1), 1–38.
# - Jacobs, Jordan, Nowlan and Hinton (1991). Adaptive mixtures of local experts. *Neural
#   Computation* 3(1), 79–87.
