# %% [markdown]
# # 16. Training on a GPU: populations, launch overhead and graphs
#
# **A search trains hundreds of small networks. Why can a GPU be mostly idle while it trains one,
# and what can help?**
#
# This lesson needs lessons 1, 2 and 9, and no GPU. Every timing in it is of NumPy on the CPU, which
# has the same problem on a smaller scale. What it says of GPUs follows from how CUDA, NVIDIA's
# programming interface, works. It is not measured: this version of the package has not run on a GPU.
#
# ## Launch overhead
#
# A GPU runs **kernels**: programs that each do one array operation, and have nothing to do with the
# kernels of lesson 3. Python **launches** one for each operation. That has a fixed cost $t_0$,
# however small the arrays are. If the operation then processes $n$ elements at a **throughput** of
# $R$ elements per second, it takes about
#
# $$t(n) = t_0 + \frac{n}{R} \qquad (1)$$
#
# The two terms are equal at $n = t_0 R$. Far below that size, the work is almost free and only the
# number of calls counts. A call into NumPy has a fixed cost too, so we can measure (1) here.

# %%
import timeit
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames

from minibfo import SoG
from minibfo.adam import Adam
from minibfo.training import Recipe, train
from minibfo.training.table import Grid, Table


def measure_seconds(function, call_count):
    """Time one call. Other programs only ever add time, so take the minimum of many short runs."""
    return min(timeit.repeat(function, number=call_count, repeat=50)) / call_count


sizes = 2 ** np.arange(15)
arrays = [np.ones(size, np.float32) for size in sizes]
seconds = np.array([measure_seconds(partial(np.tanh, a), 10) for a in arrays])
overhead, throughput = seconds[0], sizes[-1] / (seconds[-1] - seconds[0])

fig, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.loglog(sizes, 1e6 * seconds, "ko", label="measured")
ax.loglog(sizes, 1e6 * (overhead + sizes / throughput), label="(1), fitted to the two ends")
ax.axvline(overhead * throughput, color="0.6", linestyle="--", label="$n = t_0 R$")
ax.set(xlabel="elements n", ylabel="microseconds", title="One call of np.tanh")
ax.legend()
plt.show()

# %% [markdown]
# The curve is nearly flat to the left of the dashed line. A GPU has a far higher $R$ and no lower
# $t_0$, so (1) puts its line far to the right, and predicts that a small network's arrays are on
# the flat part. (A GPU also works while Python prepares the next launch, so its time is nearer the
# larger term than the sum.)
#
# There are two remedies: more work in each call, and fewer calls.
#
# ## Populations: more work in each call
#
# The trials of a batch (lesson 12) are independent, and their networks have the same shapes. Stack
# $P$ of them along a new first axis, into a **population** of $P$ **members**. Matrix products
# broadcast over that axis (`.mT` transposes only the last two), so lesson 1's formulas stand, with
# an index $p$ added. For one hidden layer without biases, and the output weights $V$,
#
# $$z_p = x W_p, \qquad \hat y_p = h_p(z_p) V_p \qquad (2)$$
#
# A step of $m$ calls, each on $n$ elements for each member, now costs for each member
#
# $$\frac{m \, t(P n)}{P} = m \left( \frac{t_0}{P} + \frac{n}{R} \right) \qquad (3)$$
#
# The members need not be alike. A setting that differs becomes an array of shape (P, 1, 1). Here
# they differ in their weights, their learning rate and the frequency of $h_p(z) = \sin(\omega_p z)$.


# %%
def run_step(W, V, frequency, rate):
    """One step of gradient descent on a squared error, in place, for one network or for P."""
    z = frequency * (x @ W)
    a = np.sin(z)
    delta = (a @ V - y) / len(x)  # the mean is over the rows only, never over the members
    W -= rate * (x.T @ (delta @ V.mT * frequency * np.cos(z)))
    V -= rate * (a.mT @ delta)


def create_population(member_count):
    rng = np.random.default_rng(1)
    W, V = rng.normal(size=(member_count, 2, 8)), rng.normal(size=(member_count, 8, 1)) / 8
    frequency, rate = rng.uniform(0.5, 2, (2, member_count, 1, 1))
    return W, V, frequency, rate / 20


x = np.random.default_rng(0).normal(size=(16, 2))
y = x[:, :1] * x[:, 1:]
together, alone = create_population(3), create_population(3)
for _ in range(50):
    run_step(*together)
    for member in zip(*alone):
        run_step(*member)
assert_close("a population's weights, and those of single trainings", together[0], alone[0])

counts = 2 ** np.arange(8)
seconds = np.array([measure_seconds(partial(run_step, *create_population(P)), 3) for P in counts])
work = (seconds[-1] - seconds[0]) / (counts[-1] - 1)  # m n / R

fig, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.semilogx(counts, 1e6 * seconds / counts, "ko", label="measured", base=2)
ax.plot(counts, 1e6 * ((seconds[0] - work) / counts + work), label="(3), fitted to the two ends")
ax.axhline(1e6 * work, color="0.6", linestyle="--", label="the work alone")
ax.set(xlabel="members P", ylabel="microseconds for each member", title="One step", ylim=0)
ax.legend()
plt.show()

# %% [markdown]
# The members share the overhead, until only the work is left. Beyond that, a larger population
# gains nothing, and costs memory.
#
# The danger is a number that passes between members: one sum over the wrong axis still trains, only
# wrongly. So test the property itself, as we just did. The package's `train` must pass the same
# test, with members that differ in everything that it allows.

# %%
h = SoG(centers=[-1.5, 0.3, 2], weights=[-1, 0.5, 1.5], sigma=0.8)
shared = {"hidden": (8, 8), "steps": 60, "batch_size": 8}
members = [
    (h, Recipe(**shared, learning_rate=0.03)),
    ("relu", Recipe(**shared, learning_rate=0.01, weight_decay=0.1, seed=1)),
    ("sine", Recipe(**shared, learning_rate=0.02, dropout=0.2, input_scale=3, seed=2)),
]
functions, recipes = zip(*members)
together = [result.val_loss for result in train(functions, (x, y), (x, y), 1, recipes)]
alone = [train([function], (x, y), (x, y), 1, recipe)[0].val_loss for function, recipe in members]
assert_close("train's losses for a population, and for single trainings", together, alone)

# %% [markdown]
# ## Lookup tables: one kernel for every function
#
# ReLU, a sine and a SoG are different code. Calling each on its own member would bring back $P$
# launches. So turn the code into data: evaluate each function once, at **knots**
# $z_k = z_0 + k \Delta$, store $h_k = h(z_k)$, and interpolate linearly in the **cell** between two
# knots. With $u = (z - z_0)/\Delta$ and $k = \lfloor u \rfloor$,
#
# $$h(z) \approx h_k + (u - k)(h_{k+1} - h_k), \qquad h'(z) \approx \frac{h_{k+1} - h_k}{\Delta} \qquad (4)$$
#
# That slope is the exact derivative of the interpolant, so backprop is exact for the function that
# the network really uses. The cost no longer depends on the number of Gaussians either.
#
# How close is it? Within a cell, the error is zero at both knots and has the second derivative
# $h''$. If $h''$ is constant, it is the parabola $h'' (z - z_k)(z - z_{k+1}) / 2$, which is largest
# in the middle. In general,
#
# $$|\text{error}| \le \frac{\Delta^2}{8} \max |h''| \qquad (5)$$


# %%
def interpolate_table(z, values, origin, step):
    """Apply (4) to z, shaped (P, rows, units). Row p of `values` holds member p's h_k."""
    u = (z - origin) / step
    k = np.clip(np.floor(u), 0, values.shape[1] - 2).astype(int)  # the end cells extend outwards
    p = np.arange(len(z))[:, None, None]
    difference = values[p, k + 1] - values[p, k]
    return values[p, k] + (u - k) * difference, difference / step


knots, z = np.linspace(-4, 4, 33), np.random.default_rng(0).normal(0, 3, (2, 5, 4))
actual = interpolate_table(z, np.stack([h(knots), np.tanh(knots)]), -4, 0.25)
grid = Grid(origin=-4, step=0.25, first=0, size=32, is_periodic=False)
assert_close("(4), and the package's Table", actual, Table.create([h, "tanh"], [grid] * 2, z)(z))

z, cell_counts, errors = np.linspace(-4, 4, 4001), 2 ** np.arange(3, 10), []
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for cell_count in cell_counts:
    knots = np.linspace(-4, 4, cell_count + 1)
    value = interpolate_table(z[None, None], h(knots)[None], -4, 8 / cell_count)[0].ravel()
    errors.append(abs(value - h(z)).max())
    if cell_count == 8:
        left.plot(z, h(z), "k", label="h")
        left.plot(z, value, "C0o-", markevery=500, label="a table of 8 cells")
steps, curvature = 8 / cell_counts, abs(np.gradient(h.derivative(z), z)).max()
right.loglog(steps, errors, "ko", label="measured")
right.loglog(steps, steps**2 / 8 * curvature, label="the bound (5)")
left.set(xlabel="z", ylabel="h(z)", title="Linear interpolation")
right.set(
    xlabel="knot spacing Δ",
    ylabel="largest error",
    title="Half the spacing, a quarter of the error",
)
left.legend()
right.legend()
plt.show()

# %% [markdown]
# A Gaussian of weight $\alpha$ and width $\sigma$ has $|h''| \le |\alpha| / \sigma^2$. The package
# takes $\Delta \le \sigma / 128$, so by (5) that Gaussian's error is below $10^{-5} |\alpha|$.
#
# ## CUDA graphs: fewer calls
#
# Every step launches the same kernels in the same order. A **CUDA graph** records those launches
# once, which is called **capture**. A **replay** then repeats all of them with one call, and runs
# none of the step's Python.
#
# What is recorded is each kernel with its arguments: the **address** of an array, and the **value**
# of a Python number. We can simulate that behaviour, though not its speed. Our `launch` stands for
# a kernel launch; as in CUDA, during a capture it records and does not execute.


# %%
class Device:
    def __init__(self):
        self.graph = None

    def launch(self, kernel, *arguments, out):
        call = partial(kernel, *arguments, out=out)  # holds these very arrays, and these numbers
        if self.graph is None:
            call()
        else:
            self.graph.append(call)

    def capture(self, step):
        """Run the Python of `step` once, and return a function that repeats its launches."""
        self.graph = calls = []
        step()
        self.graph = None

        def replay():
            for call in calls:
                call()

        return replay


# %% [markdown]
# Try it on stochastic gradient descent for the loss $(\theta - b)^2/2$, where $b$ is the mean of a
# minibatch. With the rate $1/t$ at step $t$, the update $\theta \leftarrow \theta - (\theta - b)/t$
# keeps $\theta$ at the average of the batches so far. Two inputs change from step to step, the rate
# and the batch, and there is a natural way to get each one wrong.

# %%
batches = np.random.default_rng(3).normal(2, 1, (40, 1))


def run_descent(use_graph, rate_in_place, batch_in_place):
    device, theta, update, path = Device(), np.zeros(1), np.zeros(1), []
    rate, batch = np.ones(1), np.zeros(1)

    def step():
        device.launch(np.subtract, theta, batch, out=update)
        device.launch(np.multiply, update, rate, out=update)
        device.launch(np.subtract, theta, update, out=theta)

    run = step
    for t, new_batch in enumerate(batches, start=1):
        if rate_in_place:
            rate[...] = 1 / t
        else:
            rate = 1 / t  # a Python number
        if batch_in_place:
            batch[...] = new_batch
        else:
            batch = new_batch  # an array at another address
        if use_graph and t == 1:
            run = device.capture(step)
        run()
        path.append(theta[0])
    return path


variants = {
    "rate = 1 / t": (False, True),
    "batch = new_batch": (True, False),
    "both written in place": (True, True),
}
step_numbers = np.arange(1, 41)
expected = batches.cumsum() / step_numbers
axes = create_frames(list(variants), "step t", "θ")
for ax, (name, variant) in zip(axes, variants.items()):
    uncaptured = run_descent(False, *variant)
    assert_close(f"{name}, without a graph, and the running average", uncaptured, expected)
    ax.plot(step_numbers, uncaptured, color="0.75", linewidth=4, label="without a graph")
    ax.plot(step_numbers, run_descent(True, *variant), "C3", label="replayed")
assert_close("the replay with both in place, and the same", run_descent(True, True, True), expected)
axes[-1].legend()
plt.show()

# %% [markdown]
# All three programs are right without a graph, and none raises an error with one. On the left, the
# rate is frozen at 1, so $\theta$ jumps to each batch. In the middle, the graph reads the first
# batch for ever. Hence the rule: **whatever changes between steps lives in an array, and is updated
# in place.** An `if` on the data is frozen too: only the branch taken during the capture is recorded.
#
# Lesson 1's Adam breaks the rule, since its bias correction $1 - \beta^t$ comes from a Python
# counter. The package's Adam gets it from an array $c$, which starts at 0 and is updated in place:
#
# $$c \leftarrow \beta c + 1, \qquad \text{which after } t \text{ steps is } \frac{1 - \beta^t}{1 - \beta} \qquad (6)$$

# %%
adam, device, total = Adam(np.zeros(3)), Device(), np.zeros(1)


def advance_total():
    device.launch(np.multiply, total, 0.9, out=total)  # β never changes, so it may be a number
    device.launch(np.add, total, 1, out=total)


replay = device.capture(advance_total)
for _ in range(7):
    replay()
    adam.step(np.ones(3), 0.01)
assert_close("(6) by replay, and its closed form", total, [(1 - 0.9**7) / (1 - 0.9)])
assert_close("(6) by replay, and the package's Adam", total, adam.totals[0])

# %% [markdown]
# The package's `capture`, so far tested only on a simulated GPU, compares its first replay with an
# uncaptured step, and trains without a graph if they differ. That detects a launch that was not
# recorded. It can miss a frozen number, which is still right on the first step: in the figure,
# every replay starts at the right value.
#
# One cost remains. To read a loss in Python, the CPU must wait until the GPU has finished all its
# launches, which is a **synchronisation**. So `train` reads losses only when it validates.
#
# ## Summary
#
# - A call costs a fixed overhead plus its work, (1). For small networks the overhead dominates.
# - A population shares each call between independent members. Test it against single trainings.
# - A lookup table gives unlike functions one kernel, with an error of order $\Delta^2$.
# - A graph repeats a step's launches with one call. It freezes addresses and Python numbers, so
#   everything that changes is an array that is updated in place.
#
# **In the package:** `training/population.py`, `training/table.py` and `backend/graph.py`.
# `training/loop.py` joins them.
#
# ## Exercises
#
# 1. By (3), how many members make the overhead at most `fraction` of a step's time? Return the
#    smallest such integer $P$. Each call processes `size` elements for each member.
# 2. A periodic function needs a table of one period only. `values` holds $h_0, \dots, h_{N-1}$, at
#    the knots $k \cdot \text{period} / N$. Return the value in (4) for a vector `z` of any real
#    numbers. Which knot follows the last?
# 3. Write a step that replays correctly. `rate`, `theta` and `gradient` are arrays of one shape.
#    The step subtracts `rate * gradient` from `theta`, and then multiplies `rate` by the number
#    `decay`. Use `device.launch` for all arithmetic, leave `gradient` as it is, and return `theta`.
#    The grader captures one call, and replays it with three different gradients. Where will you
#    store the product?


# %%
def compute_member_count(overhead, throughput, size, fraction):
    raise NotImplementedError


def interpolate_periodic(z, values, period):
    raise NotImplementedError


def launch_decaying_step(device, theta, gradient, rate, decay):
    raise NotImplementedError


def generate_count_case(rng):
    overhead, throughput = rng.uniform(2e-6, 2e-5), rng.uniform(1e9, 1e10)
    size, fraction = rng.integers(500, 5000), rng.uniform(0.1, 0.4)
    shares = overhead / (overhead + np.arange(1, 5000) * size / throughput)
    return (overhead, throughput, size, fraction), 1 + np.argmax(shares <= fraction)


def generate_periodic_case(rng):
    z, values, period = rng.uniform(-8, 8, 5), rng.normal(size=4), rng.uniform(1, 4)
    return (z, values, period), np.interp(z, np.arange(4) * period / 4, values, period=period)


def generate_capture_case(rng):
    (theta, rate), decay = rng.uniform(0.1, 1, (2, 2)), rng.uniform(0.5, 0.9)
    expected = theta - rate * sum(decay**t * (t + 2) for t in range(3))
    device = Device()
    device.graph = []  # a capture has begun
    return (device, theta, np.ones(2), rate, decay), [*expected, 4, 4]


def replay_for_theta_and_gradient(result, device, theta, gradient, rate, decay):
    for value in (2, 3, 4):
        gradient[...] = value
        for call in device.graph:
            call()
    return [*result, *gradient]


check_exercise(compute_member_count, generate_count_case)
check_exercise(interpolate_periodic, generate_periodic_case)
check_exercise(launch_decaying_step, generate_capture_case, measure=replay_for_theta_and_gradient)

# %% [markdown]
# ## References
#
# - Wang and others (2021). Horizontally fused training array: an effective hardware utilization
#   squeezer for training novel deep learning models. *MLSys*. arXiv:2102.02344. Populations.
# - NVIDIA. [Getting started with CUDA graphs](https://developer.nvidia.com/blog/cuda-graphs/).
#   *NVIDIA Technical Blog*. Launch overhead, capture and replay.
# - Williams, Waterman and Patterson (2009). Roofline: an insightful visual performance model for
#   multicore architectures. *Communications of the ACM* 52(4), 65–76. What limits $R$.
