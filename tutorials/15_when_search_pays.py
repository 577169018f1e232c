# %% [markdown]
# # 15. When an activation search pays
#
# **In lesson 9, a standard function did about as well as the one we searched for. On which problems
# does the activation matter, and how do we search them fairly?**
#
# This lesson needs lessons 4, 8, 9 and 11. Its problems are regressions with one input, so that we
# can see what a network has learnt.
#
# ## Spectral bias
#
# Take one hidden layer, and freeze its weights. Its outputs on the $n$ rows form a matrix
# $A = h(s (x W + b))$, where $s$ is the **input scale**, usually 1. Train only the output weights
# $v$, by gradient descent on $\lVert A v - y \rVert^2 / 2n$. One step with the learning rate
# $\eta$ updates the residual $r = A v - y$ to
#
# $$r \leftarrow r - \eta K r, \qquad K = A A^\top / n \qquad (1)$$
#
# $K$ is a Gram matrix, so it has orthonormal eigenvectors $u_i$ with eigenvalues
# $\lambda_1 \ge \lambda_2 \ge \dots \ge 0$. Along $u_i$, a step just multiplies the residual by
# $1 - \eta \lambda_i$. After $t$ steps,
#
# $$u_i^\top r_t = (1 - \eta \lambda_i)^t \, u_i^\top r_0 \qquad (2)$$
#
# Component $i$ takes about $1/(\eta \lambda_i)$ steps to learn. A higher rate cannot make up for a
# small $\lambda_i$, because the first component diverges if $\eta > 2/\lambda_1$.

# %%
from functools import partial
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames
from matplotlib.colors import LogNorm

from minibfo import Real, SoG, lbfgs, minimize
from minibfo.gp import log_marginal_likelihood
from minibfo.training import Recipe, train

rng = np.random.default_rng(0)
x = np.linspace(-1.7, 1.7, 200)[:, None]  # a variance of about 1
W, b = rng.uniform(-0.5, 0.5, (2, 100))
A, y = np.tanh(x * W + b), np.sin(12 * x[:, 0])
eigenvalues, U = np.linalg.eigh(A @ A.T / len(x))  # in ascending order
v, rate = np.zeros(100), 1 / eigenvalues[-1]
for _ in range(100):
    v -= rate * A.T @ (A @ v - y) / len(x)
predicted = (1 - rate * eigenvalues) ** 100 * (U.T @ -y)
assert_close("gradient descent, and (2)", U.T @ (A @ v - y), predicted)

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for i in (2, 4, 8):
    left.plot(x, U[:, -i], label=f"i = {i}")
for h, scale in [(np.tanh, 1), (np.tanh, 30), (np.sin, 30)]:
    spectrum = np.linalg.svdvals(h(scale * (x * W + b)))[:16] ** 2
    right.semilogy(range(1, 17), spectrum / spectrum[0], "o-", label=f"{h.__name__}, s = {scale}")
left.set(xlabel="x", title="Eigenvectors of K for tanh, s = 1")
right.set(xlabel="i", ylabel=r"$\lambda_i / \lambda_1$", title="Eigenvalues", ylim=(1e-12, 3))
left.legend()
right.legend()
plt.show()

# %% [markdown]
# The eigenvectors oscillate more and more, and at $s = 1$ their eigenvalues fall by orders of
# magnitude. So a network learns low frequencies first, and high ones very late: **spectral bias**.
# But $K$ is made of $h$ and $s$. With a sine and a large scale, the spectrum is almost flat.
#
# The bias remains when Adam trains every layer. Here are two targets, with noise. The second adds a
# high frequency to the first. (For $s > 1$, `train` also draws random first-layer biases, as we did
# above. With zero biases, every steep neuron would switch at $x = 0$.)

# %%
targets = {
    "smooth": lambda x: np.sin(1.5 * x),
    "oscillating": lambda x: np.sin(1.5 * x) + 0.5 * np.sin(12 * x),
}
noise, data = 0.1, {}
for name, split in product(targets, ["training", "validation", "test"]):
    inputs = rng.uniform(-1.7, 1.7, (400, 1)).astype(np.float32)
    data[name, split] = inputs, targets[name](inputs) + rng.normal(0, noise, inputs.shape)


def train_networks(target, h, settings, steps=150, seeds=(0,)):
    """Train 24 neurons with the activation h, for each (rate, scale) of `settings` and each seed."""
    recipes = [
        Recipe((24,), steps, batch_size=64, learning_rate=rate, input_scale=scale, seed=seed)
        for (rate, scale), seed in product(settings, seeds)
    ]
    return train(
        [h] * len(recipes), data[target, "training"], data[target, "validation"], 1, recipes
    )


def compute_loss(target, h, rate, scale, steps=150):
    return train_networks(target, h, [(rate, scale)], steps)[0].val_loss


runs = [("tanh", 1, 10), ("tanh", 1, 150), ("tanh", 1, 1000), ("sine", 30, 150)]
titles = [f"{h}, s = {scale}, {steps} steps" for h, scale, steps in runs]
for ax, (h, scale, steps) in zip(create_frames(titles, "x", "y"), runs):
    ax.plot(*data["oscillating", "training"], ".", color="0.75")
    ax.plot(x, train_networks("oscillating", h, [(0.03, scale)], steps)[0].predict(x))
plt.show()

# %% [markdown]
# After 1000 steps, tanh has learnt only the low frequency. The sine learns both in 150. The
# activation matters when the usual one **underfits**: when it cannot fit even the training rows,
# with the neurons and steps that we can afford.
#
# ## A function is good only with its scalars
#
# The function and our two **scalars**, rate and scale, are not separate choices. Multiplying $h$ by
# $a$ multiplies $K$ by $a^2$, which in (1) is the same as multiplying $\eta$ by $a^2$. And if $h$
# is a SoG, so is $h(s z)$, with the centres $c_i / s$ and the width $\sigma / s$. So a search that
# fixes $\eta$ and $s$ ranks functions partly by how well they suit those two values. Let us tune
# both on a grid, for three functions.

# %%
fixed_functions = ["relu", "tanh", "sine"]
rates, scales = [0.01, 0.03, 0.1, 0.3], [0.5, 1.5, 4.5, 13.5, 40.5]
settings, grid_losses = list(product(rates, scales)), {}
for target, h in product(targets, fixed_functions):
    grid_losses[target, h] = [network.val_loss for network in train_networks(target, h, settings)]

axes = create_frames(fixed_functions, "input scale s", "learning rate η")
for ax, h in zip(axes, fixed_functions):
    losses = np.reshape(grid_losses["oscillating", h], (len(rates), len(scales)))
    image = ax.imshow(losses, norm=LogNorm(0.005, 0.2), origin="lower", aspect="auto")
    ax.plot(*np.unravel_index(losses.argmin(), losses.shape)[::-1], "w*", markersize=12)
    ax.set_xticks(range(len(scales)), scales)
    ax.set_yticks(range(len(rates)), rates)
plt.colorbar(image, ax=axes, label="validation loss, oscillating", extend="max")
plt.show()

# %% [markdown]
# The star marks each function's best cell. In the two left columns, the sine is no better than the
# others. Only with a larger scale does it reach the loss of the noise alone, $0.1^2/2 = 0.005$.
#
# ## Searching scalars with the function
#
# So let a trial be a function *and* its scalars. Map the range of scalar $j$ to $p_j \in [0, 1]$:
# linearly, or linearly in its logarithm if ratios are what matters. A distance between functions
# and one between rates have no common unit, so each gets its own length scale. The GP's kernel
# between the trials $(h, p)$ and $(h', p')$ is
#
# $$k = \exp \left( -\frac{\lVert h - h' \rVert^2}{2 l_0^2} - \sum_j \frac{(p_j - p'_j)^2}{2 l_j^2} \right) \qquad (3)$$
#
# That is a product of kernels, so it is positive definite (lesson 13). The marginal likelihood of
# lesson 4 chooses every $l_j$, and makes it long for a scalar that has little effect. This is
# **automatic relevance determination** (ARD). To see it work, invent losses that depend strongly on
# one scalar and weakly on another.

# %%
p = rng.random((30, 2))
y = np.sin(8 * p[:, 0]) + 0.3 * p[:, 1] + rng.normal(0, 0.05, 30)
squared = (p.T[:, :, None] - p.T[:, None, :]) ** 2  # one matrix of distances for each scalar


def compute_ard_cost(theta):
    """Minus the log marginal likelihood, and its gradient, in (log l₁, log l₂, log noise)."""
    value, gradient = log_marginal_likelihood(squared, y, theta, amplitude=1.0)
    return -value, -gradient


fit = lbfgs(compute_ard_cost, [0, 0, -3], bounds=[(-8, 4)] * 3)
*lengths, noise_ratio = np.exp(fit.x)
G = np.exp(-sum(d / (2 * length**2) for d, length in zip(squared, lengths)))  # (3)
G += noise_ratio * np.eye(30)
cost = (y @ np.linalg.solve(G, y) + np.linalg.slogdet(2 * np.pi * G)[1]) / 2
assert_close("the likelihood under (3), and the package's", cost, fit.fun)
print(f"length scales: {lengths[0]:.2f} for the strong scalar, {lengths[1]:.2f} for the weak one")

# %% [markdown]
# Equation (3) is also the ordinary kernel with the length scale $l_0$, after multiplying each $p_j$
# by $l_0 / l_j$. So the package appends those products to the function's coordinates, and the ascent
# of lesson 8 runs unchanged. We only name the scalars and their ranges. Each search gets as many
# trials as one function's grid had.

# %%
parameters = {"rate": Real(0.01, 0.3, log=True), "scale": Real(0.5, 40.5, log=True)}
searches = {
    target: minimize(partial(compute_loss, target), len(settings), parameters=parameters)
    for target in targets
}
for target, result in searches.items():
    print(f"{target}: {result}")

# %% [markdown]
# ## A fair comparison
#
# The search has tuned two scalars as well as the function. Against ReLU with untuned scalars, it
# would get the credit for all three. So each fixed function competes with the best cell of its grid.
# As in lesson 9, we retrain every choice on new seeds, and measure it on the test rows.

# %%
fig, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharex=True, sharey=True, layout="constrained")
for ax, target in zip(axes, targets):
    choices = {"relu, untuned": ("relu", 0.01, 1)}
    for h in fixed_functions:
        choices[f"{h}, tuned"] = (h, *settings[np.argmin(grid_losses[target, h])])
    choices["searched"] = (searches[target].best, *searches[target].best_parameters.values())
    inputs, expected = data[target, "test"]
    for name, (h, *setting) in choices.items():
        networks = train_networks(target, h, [setting], seeds=range(1, 6))
        losses = [np.mean((network.predict(inputs) - expected) ** 2) / 2 for network in networks]
        ax.semilogx(losses, [name] * 5, "o", color="C1" if name == "searched" else "C0", alpha=0.6)
    ax.axvline(noise**2 / 2, color="k", linestyle="--", label="the noise alone")
    ax.set(xlabel="test loss of five trainings", title=f"The {target} target")
axes[0].invert_yaxis()
axes[0].legend(loc="lower right")
plt.show()

# %% [markdown]
# On the smooth target, the search beats untuned ReLU by a wide margin, and that proves nothing:
# tuning ReLU's two scalars closes the gap. On the oscillating target, tuning hardly helps ReLU, and
# the searched function beats it on every seed. But its losses vary widely: they overlap tuned
# tanh's, and most are far above a tuned sine's. They are also mostly above the `best_loss` printed
# above, which is the minimum of 20 noisy trials on one seed.
#
# So neither search beat the best fixed function. **A search can pay only when the shape matters and
# your baselines lack the right one**, as they would here without the sine. (This is one short search
# for each target. Pass `minimize` another `seed` to see how much they vary.)
#
# That is why `find_activation` starts from known shapes, a sine among them, and why its comparison
# tunes the baselines. `docs/results.md` has its results on real data.
#
# ## Successive halving
#
# Short trainings rank candidates only roughly, and long ones are expensive. **Successive halving**
# trains $N$ candidates for $T$ steps, keeps the best $1/q$ of them, trains those $q$ times as long,
# and repeats until one is left. Each round is called a **rung**. The name comes from $q = 2$, but
# 3 is usual. If $N$ is a power of $q$, every rung costs $N T$ steps. The last spends them on one
# full-length training, so
#
# $$\text{halving costs } N T (1 + \log_q N) \text{ steps, and training all } N \text{ in full costs } N^2 T \qquad (4)$$
#
# Each training starts afresh, since lesson 14's cosine schedule depends on its length.


# %%
def run_halving(evaluate, candidate_count, steps, factor):
    """Return each rung's number of steps, and its losses by candidate."""
    candidate_indices, rungs = range(candidate_count), {}
    while candidate_indices:
        rungs[steps] = losses = {i: evaluate(i, steps) for i in candidate_indices}
        candidate_indices = sorted(losses, key=losses.get)[: len(losses) // factor]
        steps *= factor
    return rungs


candidates = list(product(fixed_functions, [0.01, 0.03, 0.1], [4.5, 13.5, 40.5]))
rungs = run_halving(lambda i, steps: compute_loss("oscillating", *candidates[i], steps), 27, 30, 3)
total_steps = sum(steps * len(losses) for steps, losses in rungs.items())
assert_close("the steps taken, and (4)", total_steps, 27 * 30 * (1 + 3))

titles = [f"{len(losses)} × {steps} steps" for steps, losses in rungs.items()]
axes = create_frames(titles, "steps", "validation loss")
for ax, last_steps in zip(axes, rungs):
    for i, (h, *_) in enumerate(candidates):
        curve = {s: losses[i] for s, losses in rungs.items() if s <= last_steps and i in losses}
        color = f"C{fixed_functions.index(h)}" if last_steps in curve else "0.85"
        label = h if i % 9 == 0 else None
        ax.loglog(curve.keys(), curve.values(), ".-", color=color, label=label, zorder=len(curve))
    ax.set_xticks(list(rungs), rungs)
    ax.set_xticks([], minor=True)
axes[0].legend()
plt.show()

# %% [markdown]
# Candidates turn grey as they are dropped. Here halving costs 4/27 of training them all in full.
#
# Its risk is to drop a candidate that converges slowly, but to the lowest loss. Short trainings
# favour high rates and weak regularisation. So the package, whose three rungs are called trials,
# promotions and finals, adds variants of the best candidate to the last two, such as one with more
# regularisation.
#
# ## Summary
#
# - Gradient descent learns each eigenvector of $K$ at a speed proportional to its eigenvalue. With
#   the usual activations, high frequencies are slow.
# - A function is good only with its learning rate and input scale. Search them together, with a
#   length scale for each.
# - Credit the function only with its gain over a fixed function whose scalars are tuned too.
# - Successive halving gives most of the steps to the best candidates, and can drop one that
#   converges slowly.
#
# **In the package:** `experiment/design.py` holds the ranges and the first trials,
# `search/surrogate.py` the length scales, and `experiment/halving.py` the promotions.
#
# ## Exercises
#
# 1. By (2), how many steps shrink a component to at most `fraction` of its first size? Return the
#    smallest such integer. `rate * eigenvalue` lies between 0 and 2, and can exceed 1.
# 2. Write (3) for two trials. `distance` is $\lVert h - h' \rVert$. The vectors `a` and `b` hold the
#    trials' scalars, each searched on a logarithmic scale from `low` to `high`. `lengths` is
#    $(l_0, l_1, \dots)$.
# 3. With a constant learning rate, a candidate that is kept can resume where its last rung ended.
#    Return the total steps of halving then, for $N = q^m$ candidates and $T$ steps in the first rung.


# %%
def compute_step_count(eigenvalue, rate, fraction):
    raise NotImplementedError


def compute_trial_kernel(distance, a, b, low, high, lengths):
    raise NotImplementedError


def compute_resumed_cost(q, m, T):
    raise NotImplementedError


def generate_step_case(rng):
    eigenvalue, fraction = rng.uniform(0.1, 3), rng.uniform(0.01, 0.2)
    rate = rng.choice([rng.uniform(0.02, 0.3), rng.uniform(1.7, 1.98)]) / eigenvalue
    residual, step_count = 1.0, 0
    while abs(residual) > fraction:
        residual, step_count = residual - rate * eigenvalue * residual, step_count + 1
    return (eigenvalue, rate, fraction), step_count


def generate_kernel_case(rng):
    real = Real(rng.uniform(0.01, 0.1), rng.uniform(2, 9), log=True)
    distance, lengths, positions = rng.random(), rng.uniform(0.4, 2, 3), rng.random((2, 2))
    a, b = np.vectorize(real.from_unit)(positions)
    offsets = [distance, *(positions[0] - positions[1])]
    factors = [SoG([0], [1], length)(offset) for offset, length in zip(offsets, lengths)]
    return (distance, a, b, real.low, real.high, lengths), np.prod(factors)


def generate_resume_case(rng):
    q, m, T = rng.integers(2, 5), rng.integers(1, 4), rng.integers(10, 100)
    rungs = run_halving(lambda i, steps: i, q**m, T, q)
    final_steps = {i: steps for steps, losses in rungs.items() for i in losses}
    return (q, m, T), sum(final_steps.values())


check_exercise(compute_step_count, generate_step_case)
check_exercise(compute_trial_kernel, generate_kernel_case)
check_exercise(compute_resumed_cost, generate_resume_case)

# %% [markdown]
# ## References
#
# - Rahaman and others (2019). On the spectral bias of neural networks. *ICML*. arXiv:1806.08734.
# - Sitzmann, Martel, Bergman, Lindell and Wetzstein (2020). Implicit neural representations with
#   periodic activation functions. *NeurIPS*. arXiv:2006.09661. The sine with a large input scale.
# - Rasmussen and Williams (2006). *Gaussian Processes for Machine Learning*. MIT Press. §5.1, on ARD.
# - Jamieson and Talwalkar (2016). Non-stochastic best arm identification and hyperparameter
#   optimization. *AISTATS*, 240–248. Successive halving.
# - Li, Jamieson, DeSalvo, Rostamizadeh and Talwalkar (2018). Hyperband: a novel bandit-based approach
#   to hyperparameter optimization. *JMLR* 18(185), 1–52. Halving with several first lengths $T$.
