# %% [markdown]
# # 12. Bayesian optimisation in earnest: noise, regret and batches
#
# **Lesson 5 measured $f$ exactly, one trial at a time, and judged each rule by a single run. What
# changes when measurements are noisy, and how can we tell that a rule is good?**
#
# This lesson needs lessons 4 and 5. We maximise over a grid $D$ of 100 inputs. A measurement is
# $y = f(x) + e$, where the **observation noise** $e$ has the variance $\tau^2$. We draw $f$ from
# the GP's own prior, with amplitude 1, so the model is exactly right and any failure is the rule's.
#
# ## One measurement at a time
#
# On a grid, the whole posterior is a mean vector $\mu$ and a covariance matrix $\Sigma$. Measure at
# index $i$, and let $c$ be column $i$ of $\Sigma$: the covariance of $f$ with that measurement,
# whose variance is $c_i + \tau^2$. Apply lesson 4's (5) and (5a) to the deviation $f - \mu$, which
# has mean zero, with $c$ for $a^2 k$ and $c_i + \tau^2$ for $a^2 G$. The result is a **rank-one
# update**:
#
# $$\mu \leftarrow \mu + c \frac{y - \mu_i}{c_i + \tau^2}, \qquad \Sigma \leftarrow \Sigma - \frac{c c^\top}{c_i + \tau^2} \qquad (1)$$
#
# With noise, the variance at $i$ shrinks but does not vanish. Measuring the same input again is no
# longer a waste.

# %%
from itertools import islice

import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames

from minibfo import GP
from minibfo.acquisition import expected_improvement

x, length_scale, tau = np.linspace(0, 10, 100), 0.7, 0.4
K = np.exp(-((x[:, None] - x) ** 2) / (2 * length_scale**2))


def update_posterior(mean, covariance, i, y, tau):
    c = covariance[:, i]
    gain = c / (c[i] + tau**2)
    return mean + gain * (y - mean[i]), covariance - np.outer(gain, c)  # (1)


def sample_function(mean, covariance, rng):
    R = np.linalg.cholesky(covariance + 1e-8 * np.eye(len(mean)))
    return mean + R @ rng.standard_normal(len(mean))  # (5b) of lesson 4


mean, covariance = np.zeros(len(x)), K
indices, values = [20, 20, 55, 60], [1, -1, 1, -1]  # standardised already, as GP expects
for i, y in zip(indices, values):
    mean, covariance = update_posterior(mean, covariance, i, y, tau)
gp = GP(length_scale=length_scale, noise=tau**2, amplitude=1.0).fit(x[indices], values)
assert_close(
    "four updates and minibfo's GP",
    [mean, np.sqrt(covariance.diagonal())],
    gp.predict(x, return_std=True),
)

# %% [markdown]
# ## The incumbent
#
# When the search ends, which input do we recommend? Without noise, the one with the highest $y$.
# With noise, the highest $y$ is probably a good input *and* a positive noise term. The posterior
# mean pools each measurement with its neighbours and its repeats, so a better **incumbent** is the
# tried input with the highest $\mu$. The same goes for the $y^\star$ in EI and PI: a $y^\star$
# inflated by noise is a threshold that no input can be expected to exceed.
#
# Here are both choices after 40 random trials, over 200 objectives.

# %%
records = []
for rng in np.random.default_rng(0).spawn(200):
    mean, covariance = np.zeros(len(x)), K
    f, tried = sample_function(mean, covariance, rng), rng.integers(len(x), size=40)
    values = f[tried] + tau * rng.standard_normal(40)
    for i, y in zip(tried, values):
        mean, covariance = update_posterior(mean, covariance, i, y, tau)
    by_value, by_mean = tried[values.argmax()], tried[mean[tried].argmax()]
    records.append(
        [
            (values.max() - f[by_value], f.max() - f[by_value]),
            (mean[by_mean] - f[by_mean], f.max() - f[by_mean]),
        ]
    )

for name, rows in zip(["highest y", "highest posterior mean"], np.swapaxes(records, 0, 1)):
    (bias, shortfall), errors = rows.mean(axis=0), rows.std(axis=0, ddof=1) / np.sqrt(len(rows))
    print(
        f"{name}: overstates its f by {bias:.2f} ± {errors[0]:.2f}, is {shortfall:.2f} ± {errors[1]:.2f} below the maximum"
    )

# %% [markdown]
# The posterior mean picks a better input, and its estimate of that input's value is unbiased. (Each
# ± is a standard error, which lesson 9 derives.)
#
# ## Regret
#
# To compare rules, measure what they lose against an oracle that knows the maximiser $x^\star$.
# Trial $t$ has the **instantaneous regret** $r_t$, and $T$ trials have the **cumulative regret**
# $R_T$:
#
# $$r_t = f(x^\star) - f(x_t), \qquad R_T = \sum_{t=1}^T r_t \qquad (2)$$
#
# The **simple regret** is $f(x^\star) - f(\hat x)$, for the incumbent $\hat x$ alone. Cumulative
# regret matters when every trial has consequences, as in a clinical study or any other **bandit
# problem**. Simple regret matters when only the final answer does, as in our search for an
# activation. Both use the true $f$, so only a benchmark can compute them.
#
# A rule has **no regret** if $R_T / T \to 0$. Its best trial then approaches the maximum, since the
# smallest $r_t$ is at most their average.
#
# ## GP-UCB: a schedule for β
#
# How large must the $\beta$ in $\mu + \beta s$ be? Large enough that the true $f$ is never outside
# $\mu \pm \beta s$, except with a small probability $\delta$. A standard normal number exceeds
# $\beta$ in size with probability at most $e^{-\beta^2/2}$. The probability that any of several
# events happens is at most the sum of theirs: the **union bound**. So give trial $t$ the part
# $6\delta / \pi^2 t^2$ of $\delta$, and divide that among the $|D|$ inputs. The parts add up to
# $\delta$, because $\sum_t 1/t^2 = \pi^2/6$. Setting $e^{-\beta^2/2} = 6\delta / (|D| \pi^2 t^2)$
# gives
#
# $$\beta_t = \sqrt{2 \log \frac{|D| \pi^2 t^2}{6 \delta}} \qquad (3)$$
#
# UCB with this schedule is **GP-UCB**. (Its authors write $\sqrt{\beta_t}$ for our $\beta_t$.)
# Suppose that all the bounds hold. We chose $x_t$ for its highest UCB, so
#
# $$f(x^\star) \le \mathrm{UCB}(x^\star) \le \mathrm{UCB}(x_t) \le f(x_t) + 2 \beta_t s_t \qquad (4)$$
#
# where $s_t$ is the standard deviation at $x_t$ before trial $t$. The last step is the lower bound
# $\mu - \beta_t s_t \le f(x_t)$. So $r_t \le 2 \beta_t s_t$: *a trial can be bad only where we were
# uncertain*. And uncertainty is a finite resource. The density of all the measurements is the
# product of each one's density given the earlier ones. The first is Gaussian with the covariance
# $K_T + \tau^2 I$, where $K_T$ is the Gram matrix of the trials, and the factors have the variances
# $s_t^2 + \tau^2$. Comparing their denominators in lesson 4's (1) gives
# $\det(K_T + \tau^2 I) = \prod_t (s_t^2 + \tau^2)$. Divide by $\tau^{2T}$, and take half the
# logarithm:
#
# $$\frac12 \sum_{t=1}^T \log \left( 1 + \frac{s_t^2}{\tau^2} \right) = \frac12 \log \det \left( I + \frac{K_T}{\tau^2} \right) \qquad (5)$$
#
# This is the **information gain** of the trials. Call its maximum over all choices of $T$ trials
# $\gamma_T$. The function $\log(1 + v/\tau^2)$ is concave, so it lies above its chord from $v = 0$
# to $v = 1$. As $s_t \le 1$, that gives $s_t^2 \le \log(1 + s_t^2/\tau^2) / \log(1 + 1/\tau^2)$. By
# the Cauchy-Schwarz inequality, $R_T^2 \le T \sum r_t^2 \le 4 T \beta_T^2 \sum s_t^2$. Together,
# with probability at least $1 - \delta$,
#
# $$R_T \le \beta_T \sqrt{\frac{8 T \gamma_T}{\log(1 + 1/\tau^2)}} \qquad (6)$$
#
# For the squared exponential kernel, $\gamma_T$ grows only like a power of $\log T$. So $R_T$ grows
# little faster than $\sqrt T$, and GP-UCB has no regret.
#
# ## Thompson sampling
#
# A rule with no $\beta$ at all: draw one function from the posterior, and measure at its maximum.
# Each input is then chosen with exactly the posterior probability that it is $x^\star$. This is
# **Thompson sampling**. The sample must be a joint one, from the full covariance. Independent draws
# at each input would let the number of grid points decide.


# %%
def compute_beta(t, delta=0.1):
    return np.sqrt(2 * np.log(len(x) * np.pi**2 * t**2 / (6 * delta)))  # (3)


def compute_acquisition(rule, mean, covariance, tried, rng):
    std = np.sqrt(covariance.diagonal())
    match rule:
        case "random":
            return rng.random(len(x))
        case "greedy":
            return mean
        case "UCB, β = 1":
            return mean + std
        case "GP-UCB":
            return mean + compute_beta(len(tried) + 1) * std
        case "EI":
            return expected_improvement(mean, std, mean[tried].max())[0]
        case "Thompson":
            return sample_function(mean, covariance, rng)


def run_search(rule, f, rng):
    """Yield each trial's index and value, the posterior before it, and the acquisition."""
    mean, covariance, tried = np.zeros(len(x)), K, []
    while True:
        scores = compute_acquisition(rule if tried else "random", mean, covariance, tried, rng)
        tried.append(i := scores.argmax())
        y = f[i] + tau * rng.standard_normal()
        yield i, y, mean, covariance, scores
        mean, covariance = update_posterior(mean, covariance, i, y, tau)


def plot_posterior(ax, mean, covariance):
    band = 2 * np.sqrt(covariance.diagonal())
    ax.fill_between(x, mean - band, mean + band, color="0.88", label="mean ± 2s")
    ax.plot(x, mean, "k", linewidth=1, label="mean")


rng = np.random.default_rng(4)
f = sample_function(np.zeros(len(x)), K, rng)
history = list(islice(run_search("Thompson", f, rng), 31))
tried, values = np.array([step[0] for step in history]), np.array([step[1] for step in history])
variances = np.array([covariance[i, i] for i, _, _, covariance, _ in history])
log_determinant = np.linalg.slogdet(np.eye(31) + K[np.ix_(tried, tried)] / tau**2)[1]
assert_close("the two sides of (5)", np.log1p(variances / tau**2).sum(), log_determinant)

counts = (2, 6, 12, 30)
for ax, n in zip(create_frames([f"after {n} trials" for n in counts], "x", "f(x)"), counts):
    i, _, mean, covariance, sample = history[n]
    plot_posterior(ax, mean, covariance)
    ax.plot(x, f, "k--", linewidth=0.8, label="the unknown f")
    ax.plot(x[tried[:n]], values[:n], "k.", label="trials")
    ax.plot(x, sample, "C0", label="a posterior sample")
    ax.plot(x[i], sample[i], "C3v", label="the next trial")
ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=6)
plt.show()

# %% [markdown]
# Early samples peak anywhere. Later ones peak only where the maximum could still be, and the rest
# of $f$ is never learned accurately, nor needs to be.
#
# ## The rules compared
#
# Each rule gets the same 40 objectives. "Greedy" is UCB with $\beta = 0$. The curves are means, and
# the bands are ± one standard error.

# %%
objectives = [sample_function(np.zeros(len(x)), K, rng) for _ in range(40)]
trial_numbers = np.arange(1, 61)
fig, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for rule in ("random", "greedy", "UCB, β = 1", "GP-UCB", "EI", "Thompson"):
    regrets = []
    for seed, f in enumerate(objectives):
        steps = [
            (i, mean)
            for i, _, mean, _, _ in islice(run_search(rule, f, np.random.default_rng(seed)), 61)
        ]
        tried = np.array([i for i, _ in steps])
        incumbents = [tried[steps[t][1][tried[:t]].argmax()] for t in trial_numbers]
        regrets.append([np.cumsum(f.max() - f[tried[:-1]]), f.max() - f[incumbents]])  # (2)
    means, errors = np.mean(regrets, axis=0), np.std(regrets, axis=0, ddof=1) / np.sqrt(40)
    for ax, mean, error in zip(axes, means, errors):
        ax.plot(trial_numbers, mean, label=rule)
        ax.fill_between(trial_numbers, mean - error, mean + error, alpha=0.15)
    print(
        f"{rule:11} cumulative {means[0, -1]:5.1f} ± {errors[0, -1]:4.1f}   simple {means[1, -1]:.3f} ± {errors[1, -1]:.3f}"
    )
axes[0].set(xlabel="trials", title="Cumulative regret", ylim=(0, 50))
axes[1].set(xlabel="trials", title="Simple regret", yscale="log")
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=6)
plt.show()
print(f"GP-UCB's β grows from {compute_beta(1):.1f} to {compute_beta(60):.1f}.")

# %% [markdown]
# Random search has linear cumulative regret, and so has the greedy rule, which settles on the first
# good region that it finds. Among the others, *the two regrets disagree*. GP-UCB's union bound is
# loose, so its $\beta$ is large, and its long exploration raises its cumulative regret. In return
# it rarely misses the maximum. A constant $\beta = 1$ wastes fewer trials, but sometimes stays on a
# local maximum, and its simple regret levels off. Thompson sampling does well on both.
#
# In one dimension, 60 trials can cover the whole domain, which is why even random search ends with
# a fair answer. Among functions, no budget can, and exploration gains less. The thesis tried the
# schedule, and did better with $\beta = 1$.
#
# ## Batches
#
# With several workers, we must choose a **batch** of inputs before any of their results is known.
# The highest few values of the acquisition are neighbours on one peak, and would all tell us the
# same thing.
#
# But in (1), the new $\Sigma$ does not depend on $y$. So we know already how much uncertainty a
# **pending** trial will remove. Pretend that it returned $y = \mu_i$, which leaves the mean as it
# is, update, and maximise the acquisition again. This is the **kriging believer**; kriging is
# another name for GP regression. The **constant liar** pretends a fixed value. minibfo pretends a
# value one standard deviation below the mean, which pushes the batch further apart. Thompson
# sampling needs no pretence: it draws one sample for each worker.

# %%
_, _, mean, covariance, _ = history[6]
ranked = np.argsort(-(mean + 2 * np.sqrt(covariance.diagonal())))
print("the four highest values of the UCB are at", x[ranked[:4]].round(1))
batch = []
for ax in create_frames([f"member {n} of the batch" for n in (1, 2, 3, 4)], "x", "f(x)"):
    ucb = mean + 2 * np.sqrt(covariance.diagonal())
    i = ucb.argmax()
    plot_posterior(ax, mean, covariance)
    ax.plot(x, ucb, "C0", label="UCB, β = 2")
    ax.plot(x[batch], mean[batch], "o", color="C1", label="pending, at the believed value")
    ax.plot(x[i], ucb[i], "C3v", label="chosen")
    batch.append(i)
    mean, covariance = update_posterior(mean, covariance, i, mean[i], tau)
ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
plt.show()
print("the kriging believer chooses", x[batch].round(1))

# %% [markdown]
# ## Summary
#
# - Under noise, choose the incumbent by the posterior mean, and not by the highest measurement.
# - Cumulative regret counts every trial, and simple regret the incumbent alone.
# - GP-UCB's growing $\beta_t$ guarantees no regret, at the price of long exploration. Thompson
#   sampling explores by the posterior's own randomness.
# - The posterior variance does not depend on the measured values, so a batch can allow for its
#   pending trials.
#
# **In the package:** `search/surrogate.py` ranks noisy trials and allows for pending ones; see the
# `noisy`, `beta` and `batch_size` arguments of `minimize`. The schedule (3) and Thompson sampling
# are in this lesson only.
#
# ## Exercises
#
# 1. `K` is the Gram matrix of some trials, and `y` holds their measurements, with a noise of
#    standard deviation `tau` and prior mean 0. Return the index of the incumbent among them, and
#    the estimate of its $f$.
# 2. `f` holds the true values on a grid, `tried` the indices of the trials, and `incumbent` the
#    recommended index. Return the cumulative regret and the simple regret.
# 3. If the number of trials is known in advance, $\delta$ can be divided equally among all trials
#    and inputs. Return the constant $\beta$ that then replaces (3).
# 4. Worker 1 is measuring at index `i`. Return the standard deviation that $f$ will have at every
#    input once it reports. What happens at `i` as `tau` tends to 0, and to infinity?


# %%
def select_incumbent(K, y, tau):
    raise NotImplementedError


def compute_regrets(f, tried, incumbent):
    raise NotImplementedError


def compute_constant_beta(input_count, trial_count, delta):
    raise NotImplementedError


def compute_pending_std(covariance, i, tau):
    raise NotImplementedError


def generate_covariance(rng):
    points = rng.uniform(0, 3, 4)
    return rng.uniform(0.5, 2) * np.exp(-((points[:, None] - points) ** 2) / 2)


def generate_incumbent_case(rng):
    K, y, tau = generate_covariance(rng), rng.normal(size=4), rng.uniform(0.3, 0.9)
    mean, covariance = np.zeros(4), K
    for i in range(4):
        mean, covariance = update_posterior(mean, covariance, i, y[i], tau)
    return (K, y, tau), [mean.argmax(), mean.max()]


def generate_regret_case(rng):
    f, tried = rng.normal(size=8), rng.integers(8, size=5)
    incumbent, regrets = rng.choice(tried), [max(b - a for b in f) for a in f]
    return (f, tried, incumbent), [np.bincount(tried, minlength=8) @ regrets, regrets[incumbent]]


def generate_beta_case(rng):
    input_count, trial_count, beta = (
        rng.integers(10, 100),
        rng.integers(10, 100),
        rng.uniform(4.5, 6),
    )
    return (input_count, trial_count, input_count * trial_count * np.exp(-(beta**2) / 2)), beta


def generate_pending_case(rng):
    covariance, i, tau = (
        generate_covariance(rng) + 0.1 * np.eye(4),
        rng.integers(4),
        rng.uniform(0.2, 0.8),
    )
    precision = np.linalg.inv(covariance)
    precision[i, i] += tau**-2  # a measurement adds to the inverse covariance
    return (covariance, i, tau), np.sqrt(np.linalg.inv(precision).diagonal())


check_exercise(select_incumbent, generate_incumbent_case)
check_exercise(compute_regrets, generate_regret_case)
check_exercise(compute_constant_beta, generate_beta_case)
check_exercise(compute_pending_std, generate_pending_case)

# %% [markdown]
# ## References
#
# - Srinivas, Krause, Kakade and Seeger (2009). Gaussian process optimization in the bandit setting:
#   no regret and experimental design. arXiv:0912.3995. The source of (3) to (6).
# - Thompson (1933). On the likelihood that one unknown probability exceeds another in view of the
#   evidence of two samples. *Biometrika* 25(3–4), 285–294.
# - Ginsbourger, Le Riche and Carraro (2010). Kriging is well-suited to parallelize optimization. In
#   *Computational Intelligence in Expensive Optimization Problems*, 131–162. Springer.
# - Snoek, Larochelle and Adams (2012). Practical Bayesian optimization of machine learning
#   algorithms. *Advances in Neural Information Processing Systems* 25, 2951–2959.
