# %% [markdown]
# # 9. MNIST from end to end, and how to tell a gain from noise
#
# **A search always returns its best trial. Is that function really better, or is the difference
# noise?**
#
# MNIST holds 70,000 images of handwritten digits, each of 28 × 28 pixels. It comes with the
# package. We split it three ways, and each part has one job:
#
# | part | rows | what it decides |
# |---|---|---|
# | training | 55,000 | the network's weights |
# | validation | 5,000 | everything else: the activation, the learning rate, when to stop |
# | test | 10,000 | nothing; it measures the result, at the very end |
#
# ## A training as a loss
#
# The two halves of the course now meet. The loss of a function $h$ is the validation cross-entropy
# of a network trained with it (lesson 1), and BFO minimises that (lesson 8). To finish in seconds,
# this lesson uses a small network and few steps. A `Recipe` holds such settings, with the **seed**
# that fixes the first weights and the minibatches.
#
# The first trial is a SoG fitted to **ReLU**, $\max(x, 0)$, the most common activation.
#
# A graphics card (GPU) does matrix products faster, and CuPy is NumPy for NVIDIA's cards. Every
# minibfo function asks its arrays which library they belong to. So to use one (lesson 16), change
# `"numpy"` to `"cupy"` below, and nothing else.

# %%
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise

from minibfo import backend, datasets, fit_sog, minimize
from minibfo.model import evaluate
from minibfo.training import Recipe, train

xp = backend.load("numpy")
data = datasets.prepare(*datasets.load())  # splits the rows, and scales the pixels
training, validation = ([xp.asarray(a) for a in part] for part in (data.train, data.validation))
# Two hidden layers, of 32 and 24 neurons.
recipe = Recipe(hidden=(32, 24), steps=200, learning_rate=0.01, seed=0)


def compute_loss(h, seed=0):
    [trained] = train([h], training, validation, 10, replace(recipe, seed=seed))  # 10 classes
    return trained.val_loss


relu_like = fit_sog(lambda x: np.maximum(x, 0), n_terms=3, sigma=2.0, max_weight=3)
result = minimize(compute_loss, 16, sigma=2.0, max_weight=3.0, metric="l2", initial=[relu_like])

x = np.linspace(-5, 5, 200)
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
left.plot(np.arange(16) + 1, result.losses, "o")
left.set(xlabel="trial", ylabel="validation cross-entropy", title="The search")
right.plot(x, relu_like(x), label="the first trial")
right.plot(x, result.best(x), label="found function")
right.set(xlabel="x", ylabel="h(x)", title="The functions")
right.legend()
plt.show()

# %% [markdown]
# One small network leaves a GPU mostly idle. So `train` takes a list of functions and trains them
# as a **population**: every $W_l$ gains a leading axis, and the matrix products of lesson 1
# broadcast over it. No number passes between members, so each gets what it would get alone, up to
# rounding.

# %%
brief = replace(recipe, steps=20)
together = [t.val_loss for t in train(result.functions[:3], training, validation, 10, brief)]
alone = [train([h], training, validation, 10, brief)[0].val_loss for h in result.functions[:3]]
assert_close("a population and its members alone", together, alone, tolerance=1e-3)

# %% [markdown]
# ## Selection bias
#
# Another seed gives another loss. Write a measured loss as the function's mean over all seeds, plus
# noise $e$ of mean zero and variance $\tau^2$:
#
# $$\text{measured} = \text{true} + e \qquad (1)$$
#
# Suppose that 16 functions were all equally good. The search would select the one with the lowest
# $e$. The lowest of several numbers is at most any one of them, and usually less, so its mean is
# below theirs:
#
# $$\mathrm{mean}\left[ \min(e_1, \dots, e_{16}) \right] \lt \mathrm{mean}[e_1] = 0 \qquad (2)$$
#
# For Gaussian noise it is about $-1.8\tau$ (exercise 1). So the selected function's own loss is too
# low, even where there was nothing to find. This is **selection bias**, also called the **winner's
# curse** or overfitting the validation set. For an unbiased estimate, measure the function again,
# on seeds and on data that played no part in choosing it.
#
# ## How many seeds?
#
# Average $n$ such measurements. The noises are independent, so every product $e_i e_j$ with
# $i \ne j$ has mean zero, and the variance of the average is
#
# $$\mathrm{mean}\left[ \left( \frac1n \sum_i e_i \right)^2 \right] = \frac{1}{n^2} \sum_i \mathrm{mean}[e_i^2] = \frac{\tau^2}{n} \qquad (3)$$
#
# Its square root is the **standard error**, $\mathrm{SE} = \tau / \sqrt n$. We estimate $\tau$ by
# the standard deviation of the $n$ measurements. For the difference between two independent
# averages, the cross term vanishes in the same way:
#
# $$\mathrm{SE}_{\text{difference}} = \sqrt{\mathrm{SE}_1^2 + \mathrm{SE}_2^2} \qquad (4)$$
#
# A Gaussian number strays more than two standard deviations from its mean about one time in twenty.
# So call a gap **statistically significant** only if it exceeds twice (4). With few seeds be more
# cautious still: the ratio of the gap to (4) is **Welch's t statistic**, and with five seeds on
# each side its threshold is 2.3 or more.
#
# ## Against what?
#
# A gain means little without a strong **baseline**. ReLU is the usual one. **GELU**, $x \Phi(x)$
# with the $\Phi$ of lesson 5, is a smooth relative that costs no search either. Our function was
# picked to suit a learning rate of 0.01, so each baseline gets to pick the rate that suits it, on
# validation data.

# %%
from minibfo.comparison import mean_and_error


def train_network(h, rate, seed):
    return train([h], training, validation, 10, replace(recipe, learning_rate=rate, seed=seed))[0]


def compute_standard_error(values):
    return values.std(ddof=1) / np.sqrt(len(values))  # (3); ddof=1 allows for the estimated mean


configurations = {"found function": (result.best, 0.01)}
for name in ("relu", "gelu"):
    configurations[name] = (
        name,
        min([0.005, 0.01, 0.02, 0.04], key=lambda rate: train_network(name, rate, 0).val_loss),
    )
networks = {
    name: [train_network(h, rate, seed) for seed in range(100, 105)]
    for name, (h, rate) in configurations.items()
}
test_losses = {
    name: np.array([evaluate(net, *data.test)[0] for net in nets])
    for name, nets in networks.items()
}

found = test_losses["found function"]
assert_close(
    "our standard error and minibfo's", compute_standard_error(found), mean_and_error(found)[1]
)
repeated = np.mean([net.val_loss for net in networks["found function"]])
print(
    f"Found function's validation loss: {result.best_loss:.4f} in the search, {repeated:.4f} on fresh seeds."
)
for name in ("relu", "gelu"):
    gain = test_losses[name].mean() - found.mean()
    threshold = 2 * np.hypot(
        compute_standard_error(found), compute_standard_error(test_losses[name])
    )
    verdict = "significant" if abs(gain) > threshold else "not significant"
    print(
        f"Gain over {name} (rate {configurations[name][1]}): {gain:+.4f}. Twice (4) is {threshold:.4f}: {verdict}."
    )

fig, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
for index, values in enumerate(test_losses.values()):
    ax.plot(np.full(len(values), index + 0.1), values, ".", color="0.5")
    ax.errorbar(index, values.mean(), compute_standard_error(values), fmt="o", capsize=5)
ax.set_xticks(range(3), ["found function", "ReLU", "GELU"])
ax.set(xlim=(-0.5, 2.5), ylabel="test cross-entropy", title="Five fresh seeds; mean ± SE")
plt.show()

# %% [markdown]
# Compare the found function's two validation losses. Selection bias makes the search's lower *on
# average*, but one run can go either way: all our trials shared seed 0, and that seed may give
# every function a high loss. The comparison on the test set has no selection bias. Its standard
# error covers the seeds only; other test rows would also give another result, and the package's
# comparison adds that variance.
#
# Read the GELU line before you conclude anything from the ReLU line. In short trainings like these,
# GELU tends to gain on ReLU with no search at all. So beating ReLU alone does not show that the
# search was worth its 16 trainings. Only a gain over the *best* baseline shows that. And "not
# significant" does not mean "no gain": it means that five seeds cannot tell. The search is random
# too, so another `seed` in `minimize` can change both verdicts.
#
# Even a significant gain here is a gain *for this recipe*. Two hundred steps reward whatever learns
# fastest, and a steeper function acts much like a higher learning rate. A long training need not
# agree with a short one. So the package's `find_activation` does more than we did:
#
# | stage | what it trains |
# |---|---|
# | search | short trials of a function together with its learning rate, weight decay, input scale and dropout; the first are known shapes such as GELU, tanh and a sine |
# | successive halving | the best trials for longer, on another seed; then variants of the best of those, and a function refined by joint training (lesson 14) |
# | finals | a few candidates at full length, including a fit of GELU with standard settings if trials were at most a tenth as long; the validation loss chooses |
# | comparison, on request | the found function and the baselines on fresh seeds; each baseline once with its learning rate tuned, and once with all the searched scalars tuned |
#
# Unlike ours, its classifiers are **calibrated**: their logits are divided by a **temperature**
# fitted on validation data, so that overconfidence alone does not decide the test loss. Lessons 14
# and 15 explain the scalars and stages. This command runs all four on MNIST:
#
#     python -m minibfo.mnist --compare
#
# ## Summary
#
# - Validation data chooses, and test data only measures.
# - The best of many noisy scores is biased. Measure the selected function again, on fresh seeds.
# - Report a gain with its standard error, against the best baseline, tuned as carefully as your
#   method.
#
# **In the package:** `experiment/`, `comparison.py` and `backend/`.
#
# ## Exercises
#
# 1. By simulation, return the mean of the lowest of `n` Gaussian numbers with mean 0 and standard
#    deviation `tau`, to within 2%. By (3), 100,000 repetitions are enough.
# 2. Two activations each have noise `tau`. Return the least number of seeds, for each, at which a
#    true gap of `gap` is at least twice (4).
# 3. Two activations trained on the *same* seeds share some of their noise. In a **paired
#    comparison**, take the difference on each seed first. Return the standard error of the mean
#    difference between the arrays `a` and `b`. When is it less than (4)?


# %%
def estimate_selection_bias(n, tau):
    raise NotImplementedError


def compute_seed_count(tau, gap):
    raise NotImplementedError


def compute_paired_error(a, b):
    raise NotImplementedError


def generate_bias_case(rng):
    n, tau, e = rng.integers(2, 17), rng.uniform(0.1, 3), np.linspace(-7, 7, 4001)
    density = np.exp(-(e**2) / 2)
    tail = 1 - (density.cumsum() - density / 2) / density.sum()
    # The lowest is at e if one number is there, and the other n - 1 are above it.
    return (n, tau), tau * np.average(e, weights=density * tail ** (n - 1))


def generate_count_case(rng):
    tau, gap = rng.uniform(0.002, 0.01), rng.uniform(0.001, 0.005)
    return (tau, gap), next(n for n in range(1, 999) if 2 * np.hypot(tau, tau) / n**0.5 <= gap)


def generate_paired_case(rng):
    a, b = rng.normal(size=(count := rng.integers(3, 8))) + 0.3 * rng.normal(size=(2, count))
    return (a, b), np.sqrt([1, -1] @ np.cov(a, b) @ [1, -1] / count)


check_exercise(estimate_selection_bias, generate_bias_case, tolerance=0.02)
check_exercise(compute_seed_count, generate_count_case)
check_exercise(compute_paired_error, generate_paired_case)

# %% [markdown]
# ## References
#
# - Cawley and Talbot (2010). On over-fitting in model selection and subsequent selection bias in
#   performance evaluation. *Journal of Machine Learning Research* 11, 2079–2107.
# - Hendrycks and Gimpel (2016). Gaussian error linear units (GELUs). arXiv:1606.08415.
# - Zimmermann (2017). *Bayesian Functional Optimization of Neural Network Activation Functions*.
#   Master's thesis, University of Stuttgart. §5.1.
