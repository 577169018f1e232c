# %% [markdown]
# # 11. Your own problem
#
# **The search never knew that it was tuning a network. What else can it find?**
#
# Anything that is a smooth curve on an interval, and that you can score. Such a score is a
# **functional**, and our example is the classic of the calculus of variations, the
# **brachistochrone**: which slide takes a bead from one point to a lower one in the least time?
#
# ## From a question to a loss
#
# The bead starts at rest at $x = 0$, and must reach $x = \pi$ at depth 2. Let $d(x)$ be the depth
# of the slide, and take gravity to be 1. With no friction, the energy $\frac12 v^2$ gained equals
# the depth, so the speed is
#
# $$v = \sqrt{2 d} \qquad (1)$$
#
# Cut the slide into short straight pieces. On each, the acceleration is constant, so the mean speed
# is the average of the speeds at its two ends. Time is length over mean speed:
#
# $$T = \sum_j \frac{\sqrt{(x_{j+1} - x_j)^2 + (d_{j+1} - d_j)^2}}{(v_j + v_{j+1}) / 2} \qquad (2)$$
#
# The search proposes a SoG $h$, which knows nothing of our two end points. It is better to build a
# constraint in by **reparametrisation** than to add a **penalty** for violating it. With
# $u = x / \pi$, take the straight slide and add a sag that vanishes at both ends:
#
# $$d(x) = 2u + \sqrt{u} (1 - u) h(x) \qquad (3)$$
#
# The square root lets the slide start steeply, to pick up speed. Some $h$ will lift the slide above
# its start, where the bead cannot go. For those we return `nan`: the trial is recorded as failed,
# and the search steers away. A loss that raises an exception is treated the same.
#
# The exact answer is known, so we can check ourselves. It is the cycloid $x = \theta - \sin\theta$,
# $d = 1 - \cos\theta$ for $\theta$ from 0 to $\pi$, and it takes the time $\pi$.

# %%
import importlib.util
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames

from minibfo import BFO, SoG, minimize
from minibfo.export import formula, source, to_torch


def compute_travel_time(x, d):
    if (d[1:] <= 0).any():
        return np.nan
    v = np.sqrt(2 * d)  # (1)
    return np.sum(np.hypot(np.diff(x), np.diff(d)) / ((v[:-1] + v[1:]) / 2))  # (2)


u = np.linspace(0, 1, 200) ** 2  # more points near the steep start
x = np.pi * u


def compute_depth(h):
    return 2 * u + np.sqrt(u) * (1 - u) * h(x)  # (3)


def compute_loss(h):
    return compute_travel_time(x, compute_depth(h))


theta = np.linspace(0, np.pi, 2000)
cycloid = theta - np.sin(theta), 1 - np.cos(theta)
assert_close("(2) on the cycloid, and π", compute_travel_time(*cycloid), np.pi, tolerance=1e-4)

settings = {"n_terms": 3, "interval": (0, np.pi), "sigma": 1.1, "max_weight": 3.0}
result = minimize(compute_loss, n_trials=25, **settings)
assert_close("the time that minibfo found, and π", result.best_loss, np.pi, tolerance=0.01)
print(formula(result.best))
print(np.isnan(result.losses).sum(), "of 25 trials failed")

counts = (3, 8, 15, 25)
best_indices = [np.nan_to_num(result.losses[:n], nan=np.inf).argmin() for n in counts]
titles = [f"{n} trials: T = {result.losses[i]:.3f}" for n, i in zip(counts, best_indices)]
for ax, n, i in zip(create_frames(titles, "x", "depth"), counts, best_indices):
    for h in result.functions[:n]:
        ax.plot(x, compute_depth(h), color="0.8", linewidth=0.6)
    ax.plot(x, compute_depth(result.functions[i]), linewidth=2, label="the best so far")
    ax.plot(*cycloid, "k--", label=f"the cycloid: T = {np.pi:.3f}")
ax.set_ylim(3, -0.5)
ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2)
plt.show()

# %% [markdown]
# The grey curves are all the trials so far. Four settings define the **search space**. The first
# two describe your problem. `minimize` finds the other two if you leave them out, at the cost of
# some trials, so pass them when you know them.
#
# | setting | meaning | if it is not given |
# |---|---|---|
# | `interval` | where the curve matters, and where its centres lie | `(-5, 5)` |
# | `n_terms` | how many basis functions | 3 |
# | `sigma` | their width: the finest detail | searched with the function, from about 1/80 of the interval's length upwards |
# | `max_weight` | the bound on each weight, and so roughly on the curve's height | follows the height of the best trial |
#
# To search scalars with the curve, pass their ranges, as in
# `parameters={"rate": minibfo.Real(0.1, 1)}`. The loss is then called as `loss(h, rate=...)`.
#
# If trials are slow, name a `history` file. Each finished trial is stored at once, and the same
# call continues where it stopped. To run trials in parallel, pass any `concurrent.futures` executor
# as `executor=`.

# %%
with tempfile.TemporaryDirectory() as directory:
    options = settings | {"history": Path(directory) / "slide.jsonl"}
    minimize(compute_loss, n_trials=6, **options)
    extended = minimize(compute_loss, n_trials=10, **options)  # makes only 4 new trials
tenth_weights = [run.functions[9].weights for run in (extended, result)]
assert_close("trial 10 of the extended run and of the uninterrupted one", *tenth_weights)

# %% [markdown]
# ## Ask and tell, around a PyTorch model
#
# When you would rather own the loop, use `ask` and `tell`. The search needs only a number back, so
# the model can live in any framework. `source` writes a SoG as a few lines of PyTorch that do not
# need minibfo, and `to_torch` returns the module that they define. PyTorch finds its derivative by
# itself.

# %%
print(source(SoG([-1, 2], [0.5, 1.5], 2.0), "torch"))

# %% [markdown]
# PyTorch is a library that does lesson 1's backprop for you: `Linear` is one layer, `backward()`
# adds to the gradients, and `zero_grad()` clears them. The next cell runs if it is installed, and
# searches for the activation of a small network that learns a ripple.

# %%
if importlib.util.find_spec("torch"):
    import torch

    torch.set_num_threads(1)
    inputs = torch.rand(600, 2, generator=torch.Generator().manual_seed(0)) * 4 - 2
    targets = torch.cos(3 * inputs.norm(dim=1, keepdim=True))

    def compute_validation_error(activation):
        torch.manual_seed(0)  # the same first weights for every trial
        first, last = torch.nn.Linear(2, 24), torch.nn.Linear(24, 1)
        adam = torch.optim.Adam([*first.parameters(), *last.parameters()], lr=0.03)

        def compute_error(rows):
            return torch.mean((last(activation(first(inputs[rows]))) - targets[rows]) ** 2)

        for _ in range(200):
            adam.zero_grad()
            compute_error(slice(400)).backward()
            adam.step()
        return compute_error(slice(400, None)).item()

    search = BFO(n_terms=3, sigma=1.0, max_weight=3.0, seed=0)
    for _ in range(10):
        h = search.ask()
        search.tell(h, compute_validation_error(to_torch(h)))
    print(
        f"validation error with tanh {compute_validation_error(torch.tanh):.4f}; best trial {min(search.losses):.4f}"
    )
else:
    print("PyTorch is not installed, so this cell was skipped.")

# %% [markdown]
# Before you believe that gap, remember lesson 9: tune the baseline, and measure again on fresh
# seeds.
#
# For classification or regression on your own data, you need write no loop at all:
# `minibfo.find_activation(x_train, y_train, x_test, y_test)`. It takes its validation rows out of
# the training rows.
#
# ## Summary
#
# - Any functional of a smooth curve can be a loss. Build constraints in by reparametrisation, and
#   return `nan` where it is undefined.
# - `minimize` owns the loop, and can store and resume it. With `ask` and `tell`, you own it.
#
# **In the package:** `optimize/`, `search/` and `export.py`.
#
# ## Exercises
#
# 1. The straight slide is a single piece of (2). Return its time as a formula in its `width` and
#    `drop`.
# 2. Some of our trials failed because the slide rose too high. Build in that it only descends.
#    Return one depth for each point of `x`, the first 0 and the last `drop`. The slope of each
#    piece must be $C e^{h(m)}$, where $m$ is the piece's midpoint, and $C$ is the same for all
#    pieces. The points are not evenly spaced. Then search with your version of (3): how many trials
#    fail now?


# %%
def compute_straight_time(width, drop):
    raise NotImplementedError


def compute_monotone_depth(h, x, drop):
    raise NotImplementedError


def generate_straight_case(rng):
    width, drop = rng.uniform(0.5, 5, 2)
    return (width, drop), compute_travel_time(width * u, drop * u)


def generate_monotone_case(rng):
    h = SoG(rng.uniform(0, 3, 3), rng.normal(size=3), 1.0)
    x, drop = np.sort(rng.uniform(0, 3, 5)), rng.uniform(1, 4)
    return (h, x, drop), [0, drop, *np.exp(np.diff(h((x[:-1] + x[1:]) / 2)))]


def measure_ends_and_slope_ratios(d, h, x, drop):
    assert np.shape(d) == x.shape, f"expected shape {x.shape}, got shape {np.shape(d)}"
    slopes = np.diff(d) / np.diff(x)
    return [d[0], d[-1], *(slopes[1:] / slopes[:-1])]


check_exercise(compute_straight_time, generate_straight_case)
check_exercise(
    compute_monotone_depth, generate_monotone_case, measure=measure_ends_and_slope_ratios
)

# %% [markdown]
# ## References
#
# - Ngo (2016). *Bayesian Optimization in Reproducing Kernel Hilbert Space and Application for
#   Direct Policy Search*, as cited in the thesis. The same search, applied to control policies.
# - Snoek, Larochelle and Adams (2012). Practical Bayesian optimization of machine learning
#   algorithms. *Advances in Neural Information Processing Systems* 25, 2951–2959.
