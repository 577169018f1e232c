# %% [markdown]
# # 5. Bayesian optimisation
#
# **Each measurement of $f$ costs a whole training run. Where should we measure next, to find the
# maximum in as few trials as possible?**
#
# We *maximise* here, as the thesis does. To minimise a loss, let $f$ be minus the loss.
#
# The **objective** $f$ is a **black box**: we get its values, and no gradient. A GP serves as a
# cheap **surrogate model** of it, and gives us, at every $x$, a Gaussian belief about $f(x)$ with
# mean $\mu$ and standard deviation $s$. A high $\mu$ is worth a trial because it is probably good:
# that is **exploitation**. A high $s$ is worth one because it might be better still: that is
# **exploration**. An **acquisition function** weighs the two, and it is cheap, so we can maximise
# it thoroughly. **Bayesian optimisation** is this loop:
#
# 1. Fit a GP to the trials so far.
# 2. Find the $x$ with the highest acquisition.
# 3. Measure $f$ there, and go back to 1.
#
# ## Three acquisition functions
#
# The **upper confidence bound** adds the two, with a constant $\beta$ that weights exploration:
#
# $$\mathrm{UCB} = \mu + \beta s \qquad (1)$$
#
# The other two compare with the best value so far, the **incumbent** $y^\star$. Write our belief as
# $f(x) = \mu + s u$, where $u$ is a standard normal number. Its density is
# $\varphi(u) = e^{-u^2/2} / \sqrt{2\pi}$, and $\Phi(z)$ is the probability that $u$ is below $z$.
# We improve on $y^\star$ exactly when $u \gt -z$, where
#
# $$z = \frac{\mu - y^\star}{s} \qquad (2)$$
#
# The density is symmetric, so $u \gt -z$ is as likely as $u \lt z$. The **probability of
# improvement** is
#
# $$\mathrm{PI} = \Phi(z) \qquad (3)$$
#
# PI values a tiny gain as highly as a large one. The **expected improvement** averages the gain
# $\mu + s u - y^\star$, counting a negative one as zero. A mean is the integral of value times
# density, so
#
# $$\mathrm{EI} = (\mu - y^\star) \int_{-z}^\infty \varphi(u) du + s \int_{-z}^\infty u \varphi(u) du \qquad (4)$$
#
# The first integral is (3). For the second, note that $\varphi'(u) = -u \varphi(u)$, so it equals
# $\varphi(-z) - \varphi(\infty) = \varphi(z)$. Hence
#
# $$\mathrm{EI} = (\mu - y^\star) \Phi(z) + s \varphi(z) \qquad (5)$$

# %%
import math

import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames, estimate_gradient

from minibfo import GP, acquisition


def evaluate_pdf(z):
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


# Φ has no closed form. The standard library has it as the complementary error function.
evaluate_cdf = np.vectorize(lambda z: 0.5 * math.erfc(-z / math.sqrt(2)))


def compute_acquisitions(mean, std, best, beta=2.0):
    z = (mean - best) / std  # (2)
    return {
        "UCB": mean + beta * std,
        "PI": evaluate_cdf(z),
        "EI": (mean - best) * evaluate_cdf(z) + std * evaluate_pdf(z),
    }


rng = np.random.default_rng(0)
ours, simulated = (
    compute_acquisitions(0.3, 0.8, best=0.5),
    0.3 + 0.8 * rng.standard_normal(2_000_000),
)
assert_close("(3) and a simulation", ours["PI"], np.mean(simulated > 0.5), tolerance=0.01)
assert_close(
    "(5) and a simulation", ours["EI"], np.mean(np.maximum(simulated - 0.5, 0)), tolerance=0.01
)
assert_close("our EI and minibfo's", ours["EI"], acquisition.expected_improvement(0.3, 0.8, 0.5)[0])

# %% [markdown]
# Here they are side by side after four trials, as in the thesis's Figure 3.2. Each is scaled to run
# from 0 to 1, since only the location of its maximum matters. With so few points we fix the GP's
# hyperparameters instead of tuning them. (`GP` standardises the values, so its amplitude is in
# units of their standard deviation.)


# %%
def f(x):
    return np.sin(1.5 * x) + 0.25 * x - 0.03 * x**2


def compute_posterior(X):
    return GP(length_scale=1.0, noise=1e-6, amplitude=1.5).fit(X, f(X)).predict(x, return_std=True)


x, initial_inputs = np.linspace(-4, 4, 401), np.array([-3.6, -2.9, -1.0, 3.2])
mean, std = compute_posterior(initial_inputs)

fig, (top, bottom) = plt.subplots(2, figsize=(7, 5.2), layout="constrained", sharex=True)
top.fill_between(x, mean - 2 * std, mean + 2 * std, color="0.88", label="mean ± 2s")
top.plot(x, mean, "k", label="mean")
top.plot(x, f(x), "k--", label="the unknown f")
top.plot(initial_inputs, f(initial_inputs), "ko", label="trials")
top.set(ylabel="f(x)", title="The posterior, and the maximum of each acquisition function")
top.legend(fontsize=8, loc="upper left", ncols=2)
for name, values in compute_acquisitions(mean, std, f(initial_inputs).max()).items():
    [line] = bottom.plot(x, (values - values.min()) / np.ptp(values), label=name)
    bottom.plot(x[values.argmax()], 1, "v", color=line.get_color())
bottom.set(xlabel="x", ylabel="acquisition, scaled")
bottom.legend()
plt.show()

# %% [markdown]
# PI stays next to the best trial, where a tiny gain is almost certain. UCB, here with $\beta = 2$,
# and EI choose the unexplored middle. They are right to: four similar values have made the GP
# overconfident, and $f$ leaves its band there. Now run the loop with each.

# %%
trials = {}
for name in ("UCB", "PI", "EI"):
    X = initial_inputs
    for _ in range(10):
        X = np.append(X, x[compute_acquisitions(*compute_posterior(X), f(X).max())[name].argmax()])
    trials[name] = X
    print(f"{name}: best value {f(X).max():.3f}, of a possible {f(x).max():.3f}")

counts = (4, 5, 6, 8)
for name in ("EI", "PI"):
    for ax, n in zip(
        create_frames([f"{name}, after {n} trials" for n in counts], "x", "f(x)"), counts
    ):
        X = trials[name][:n]
        mean, std = compute_posterior(X)
        ax.fill_between(x, mean - 2 * std, mean + 2 * std, color="0.88", label="mean ± 2s")
        ax.plot(x, mean, "k", label="mean")
        ax.plot(x, f(x), "k--", linewidth=0.8, label="the unknown f")
        ax.plot(X, f(X), "ko", markersize=4, label="trials")
        ax.axvline(trials[name][n], color="C3", label="the next trial")
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    plt.show()

# %% [markdown]
# EI explores the gap and then refines the maximum that it finds there. PI spends all its trials
# next to its first incumbent, on a **local maximum**. One run proves little, and real measurements
# are noisy: lesson 12 deals with both.
#
# In one dimension, step 2 was a look at every point of a grid. When the input $x$ is a SoG with
# three terms, it has three centres and three weights, and a grid of 401 in each would have
# $4 \cdot 10^{15}$ points. Lessons 6 to 8 are about step 2.
#
# ## Summary
#
# - Bayesian optimisation replaces an expensive objective by a surrogate, and measures where an
#   acquisition function of the surrogate is highest.
# - UCB, PI and EI each trade exploitation against exploration, in closed form. PI explores least.
#
# **In the package:** `acquisition.py` and `search/`. The default is UCB with $\beta = 1$, as in the
# thesis.
#
# ## Exercises
#
# 1. Return $\partial \mathrm{EI} / \partial \mu$ and $\partial \mathrm{EI} / \partial s$. Remember
#    that $z$ depends on both, and watch terms cancel. You may call `evaluate_pdf` for $\varphi$ and
#    `evaluate_cdf` for $\Phi$; `best` is $y^\star$.
# 2. PI explores more if it demands a gain of at least a margin $\xi$. Return the probability of
#    such a gain.


# %%
def compute_ei_derivatives(mean, std, best):
    raise NotImplementedError


def compute_pi_with_margin(mean, std, best, xi):
    raise NotImplementedError


def generate_ei_case(rng):
    v, best = np.array([rng.normal(), rng.uniform(0.5, 3)]), rng.normal()
    return (*v, best), estimate_gradient(lambda v: compute_acquisitions(*v, best)["EI"], v)


def generate_pi_case(rng):
    (mean, best), std, xi = rng.uniform(-1, 1, 2), rng.uniform(1.5, 3), rng.uniform(0.2, 1)
    return (mean, std, best, xi), np.mean(rng.normal(mean, std, 400_000) - best > xi)


check_exercise(compute_ei_derivatives, generate_ei_case)
check_exercise(compute_pi_with_margin, generate_pi_case, tolerance=0.02)

# %% [markdown]
# ## References
#
# - Jones, Schonlau and Welch (1998). Efficient global optimization of expensive black-box
#   functions. *Journal of Global Optimization* 13(4), 455–492.
# - Brochu, Cora and de Freitas (2010). A tutorial on Bayesian optimization of expensive cost
#   functions, with application to active user modeling and hierarchical reinforcement learning.
#   arXiv:1012.2599.
# - Zimmermann (2017). *Bayesian Functional Optimization of Neural Network Activation Functions*.
#   Master's thesis, University of Stuttgart. §3.3. Its printed integrals for PI and EI run over the
#   wrong side of $y^\star$.
