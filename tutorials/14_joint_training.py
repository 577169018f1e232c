# %% [markdown]
# # 14. Joint training, early stopping and the training recipe
#
# **Backprop gives a gradient for every weight. Why not for the activation function too, and skip
# the search?**
#
# That is **joint training**, the thesis's main baseline. It costs one training, where a search
# costs dozens. This lesson needs lessons 1, 2 and 9. Its second half is about the other choices in
# a training, which can matter more than the activation does.
#
# ## One more link in the chain
#
# Take one hidden layer and a squared error, with a SoG $h$ whose centres and weights are $\theta$:
#
# $$z = x W + b, \qquad \hat y = h(z) V + c, \qquad L = \frac{1}{2n} \sum_r (\hat y_r - y_r)^2 \qquad (1)$$
#
# Here $V$ and $c$ are the output layer's weights and bias, and $\hat y$ is the prediction of $y$.
# On its way back, lesson 1's backprop passes through $e = \partial L / \partial h(z)$, just before
# it multiplies by $h'(z)$. Here $e = \delta V^\top$, with $\delta = (\hat y - y)/n$. A parameter of
# $h$ reaches the loss through every neuron $j$ of every row $r$, so the chain rule adds up all
# those paths:
#
# $$\frac{\partial L}{\partial \theta} = \sum_{r,j} e_{rj} \frac{\partial h(z_{rj})}{\partial \theta} \qquad (2)$$
#
# The last factor is equation (4) of lesson 2. Using one parameter many times is **parameter
# sharing**, and its gradient is always the sum over those uses. With more layers, the sum runs over
# them too.

# %%
import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames, estimate_gradient

from minibfo import SoG, fit_sog
from minibfo.adam import Adam

sigma, term_count = 1.0, 7


def split_parameters(parameters):
    """Views of one flat vector as centres, weights, W, b, V and c, for one input and one output."""
    centers, weights = parameters[: 2 * term_count].reshape(2, -1)
    return centers, weights, *parameters[2 * term_count : -1].reshape(3, -1), parameters[-1]


def initialize_parameters(h, neuron_count, rng):
    W, b, V = rng.standard_normal((3, neuron_count))
    return np.concatenate([h.centers, h.weights, W, b, V / neuron_count, [0]])


def get_activation(parameters):
    return SoG(*split_parameters(parameters)[:2], sigma)


def predict(parameters, x):
    _, _, W, b, V, c = split_parameters(parameters)
    return get_activation(parameters)(np.outer(x, W) + b) @ V + c  # (1)


def compute_loss(parameters, x, y):
    return np.mean((predict(parameters, x) - y) ** 2) / 2


def compute_gradient(parameters, x, y):
    centers, weights, W, b, V, c = split_parameters(parameters)
    offsets = (np.outer(x, W) + b)[..., None] - centers  # (rows, neurons, terms)
    k = np.exp(-(offsets**2) / (2 * sigma**2))
    by_centers, a = weights * k * offsets / sigma**2, k @ weights
    delta = (a @ V + c - y) / len(y)
    e = np.outer(delta, V)
    d_centers, d_weights = np.tensordot(e, by_centers), np.tensordot(e, k)  # (2)
    d_z = e * -by_centers.sum(axis=2)  # moving z is moving all the centres the other way
    return np.concatenate(
        [d_centers, d_weights, x @ d_z, d_z.sum(axis=0), delta @ a, [delta.sum()]]
    )


def generate_data(row_count, noise, rng):
    x = rng.uniform(-3, 3, row_count)
    return x, np.sin(3 * x) + 0.3 * x + noise * rng.standard_normal(row_count)


rng = np.random.default_rng(0)
training, validation = generate_data(100, 0.1, rng), generate_data(300, 0.1, rng)
tanh_like = fit_sog(np.tanh, n_terms=term_count, interval=(-3, 3), sigma=sigma, max_weight=3)
parameters = initialize_parameters(tanh_like, 3, rng)
estimated = estimate_gradient(lambda p: compute_loss(p, *training), parameters)
assert_close(
    "(2) with backprop, and finite differences", compute_gradient(parameters, *training), estimated
)

# %% [markdown]
# Adam now moves $h$ together with the weights. We give the network only three neurons, too few to
# follow this target with a fixed $h$. Zeroing the gradient in $\theta$ **freezes** $h$, which gives
# the baseline.


# %%
def run_training(parameters, data, step_count, joint, rate=0.02):
    """The parameters before training and after each step."""
    adam, path = Adam(parameters.copy()), [parameters]
    for _ in range(step_count):
        gradient = compute_gradient(adam.parameters, *data)
        gradient[: 2 * term_count] *= joint
        adam.step(gradient, rate)
        path.append(adam.parameters.copy())
    return path


path, steps = run_training(parameters, training, 300, joint=True), (0, 40, 150, 300)
z, grid = np.linspace(-7, 7, 200), np.linspace(-3, 3, 200)
for ax, step in zip(
    create_frames([f"step {step}" for step in steps], "z", "the activation h(z)"), steps
):
    ax.plot(z, tanh_like(z), color="0.8")
    ax.plot(z, get_activation(path[step])(z), "C1")
titles = [f"validation loss {compute_loss(path[step], *validation):.3f}" for step in steps]
for ax, step in zip(create_frames(titles, "x", "the network's output"), steps):
    ax.plot(*training, ".", color="0.7")
    ax.plot(grid, predict(path[step], grid))
plt.show()

# %% [markdown]
# The activation, which started as the grey curve, takes on the oscillation that the few neurons
# cannot supply.
#
# ## Why search, then?
#
# Gradient descent finds a local minimum near its start. The thesis splits the problem in two, which
# is called **bilevel optimisation**:
#
# $$\min_h L_{\mathrm{validation}}(W^\star(h), h), \qquad W^\star(h) = \arg\min_W L_{\mathrm{training}}(W, h) \qquad (3)$$
#
# The outer search can jump to a quite different $h$. It also judges $h$ on validation data, where
# joint training fits $h$ to the training data. Here is how much joint training depends on its
# start.

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for seed in range(5):
    generator = np.random.default_rng(seed)
    start = SoG(generator.uniform(-3, 3, term_count), generator.uniform(-1, 1, term_count), sigma)
    parameters = initialize_parameters(start, 3, generator)
    frozen, joint = (run_training(parameters, training, 600, joint)[-1] for joint in (False, True))
    left.plot(z, get_activation(joint)(z))
    right.semilogy(
        ["frozen h", "joint training"],
        [compute_loss(p, *validation) for p in (frozen, joint)],
        "o-",
    )
right.axhline(0.1**2 / 2, color="k", linestyle="--", label="the noise alone")
left.set(xlabel="z", ylabel="h(z)", title="Five starts, five functions")
right.set(
    ylabel="validation loss", title="The same starts, with h frozen or trained", xlim=(-0.3, 1.3)
)
right.legend()
plt.show()

# %% [markdown]
# Training $h$ helps this small network from every start here. But each ends at a different
# function, and one at a loss about ten times that of the others. The two methods can be combined:
# search first, and then train the found function jointly, as §6.2 of the thesis suggests.
#
# ## Early stopping
#
# How long should a training run? With many neurons and few, noisy rows, the training loss keeps
# falling while the validation loss turns upwards: the network is **overfitting**, by learning the
# noise. **Early stopping** keeps a **checkpoint** of the weights with the lowest validation loss,
# and stops when that has not improved for a number of steps called the **patience**.
#
# Two details matter. The count starts again at every improvement; the thesis's Algorithm 4.1, as
# printed, never resets it. And the result is the checkpoint, not the last weights.


# %%
def find_stopping_step(validation_losses, patience):
    """The step of the checkpoint, and the step at which training stops."""
    best = 0
    for step, loss in enumerate(validation_losses):
        if loss < validation_losses[best]:
            best = step
        if step - best >= patience:
            break
    return best, step


rng = np.random.default_rng(1)
small, held_out = generate_data(25, 0.5, rng), generate_data(200, 0.5, rng)
path = run_training(initialize_parameters(tanh_like, 20, rng), small, 800, joint=True, rate=0.01)
curves = {
    "training": [compute_loss(p, *small) for p in path],
    "validation": [compute_loss(p, *held_out) for p in path],
}
best, stop = find_stopping_step(curves["validation"], patience=200)

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for (name, curve), color in zip(curves.items(), ["0.6", "k"]):
    left.semilogy(curve, color=color, label=name)
left.axvline(best, color="C0", label="checkpoint")
left.axvspan(best, stop, color="C0", alpha=0.15, label="patience")
left.set(xlabel="step", ylabel="loss", title="Learning curves")
right.plot(*small, "ko", markersize=4)
right.plot(grid, np.sin(3 * grid) + 0.3 * grid, "k--", linewidth=0.8, label="the target")
right.plot(grid, predict(path[best], grid), "C0", label=f"the checkpoint, step {best}")
right.plot(grid, predict(path[-1], grid), "C3", label="step 800")
right.set(xlabel="x", ylabel="y", title="The two networks", ylim=(-4, 4))
left.legend(fontsize=8)
right.legend(fontsize=8)
plt.show()

# %% [markdown]
# The checkpoint's validation loss is the lowest of many, so lesson 9's selection bias applies to it
# too.
#
# ## The recipe
#
# **Initialisation.** A pre-activation adds up $m$ inputs times their weights. If the weights are
# independent, with mean zero and variance $v$, its mean square is $m v$ times that of one input. So
# $v = 1/m$ keeps the forward pass at a steady size. The backward pass asks the same with the number
# of outputs $m'$. **Glorot initialisation** compromises:
#
# $$v = \frac{2}{m + m'} \qquad (4)$$
#
# With $v = 1$ and 784 inputs, the pre-activations are so large that tanh **saturates**: its slope
# is nearly zero, and the gradient vanishes.
#
# **The learning rate schedule.** Minibatch noise keeps the weights moving about a minimum, by an
# amount that grows with the learning rate. **Cosine decay** starts with a high rate, for progress,
# and ends at zero after $T$ steps, for precision:
#
# $$\eta_t = \frac{\eta}{2} \left( 1 + \cos \frac{\pi t}{T} \right) \qquad (5)$$
#
# It needs $T$ in advance, so with early stopping minibfo keeps the rate constant instead.
#
# **Regularisation.** **Weight decay** shrinks the weights a little at each step. **Dropout** zeroes
# random inputs of each minibatch, and scales up the rest to keep their mean. Both trade some
# training loss for less overfitting.
#
# A `Recipe` holds all these choices. Let us change one at a time, on a small MNIST network.

# %%
from dataclasses import replace

from minibfo import datasets
from minibfo.comparison import mean_and_error
from minibfo.training import Recipe, train

data = datasets.prepare(*datasets.load())
recipe = Recipe(hidden=(32,), steps=200, learning_rate=0.01)
start = fit_sog(np.tanh, n_terms=3, sigma=3.5, max_weight=3)
variants = {
    "tanh, N(0, 1) weights": ("tanh", {"weight_std": 1.0}),
    "tanh": ("tanh", {}),
    "ReLU": ("relu", {}),
    "SoG, frozen": (start, {}),
    "SoG, joint training": (start, {"joint": "shared"}),
}
for name, (h, changes) in variants.items():
    recipes = [replace(recipe, seed=seed, **changes) for seed in range(3)]
    losses = [train([h], data.train, data.validation, 10, r)[0].val_loss for r in recipes]
    mean, error = mean_and_error(np.array(losses))
    print(f"{name:22} validation cross-entropy {mean:.3f} ± {error:.3f}")

# %% [markdown]
# A poor initialisation costs far more than any choice of activation here gains. So a comparison of
# activations means something only under one recipe, and a good one. The thesis reports a test error
# of 6.67% for tanh without stating its initialisation; `docs/results.md` repeats its comparison.
#
# ## Summary
#
# - Joint training adds one sum, (2), to backprop. It is cheap and local; a search is expensive and
#   global.
# - Early stopping returns the checkpoint with the lowest validation loss, and resets its patience
#   at each improvement.
# - Initialisation, schedule and regularisation are part of any result. Hold them equal, and tune
#   them for the baselines too.
#
# **In the package:** `training/joint.py`, and `Recipe` and `train` in `training/`.
# `python -m minibfo.mnist --method joint` trains jointly at full size.
#
# ## Exercises
#
# 1. Give each neuron its own copy of the SoG's weights. From `e` and `z`, both shaped (rows,
#    neurons), return the gradient of the loss in those weights, shaped (neurons, terms). Which sum
#    of (2) remains?
# 2. Early stopping often ignores tiny improvements. Count a loss as an improvement only if it is
#    more than `min_delta` below the checkpoint's. Return the step of the checkpoint and the step at
#    which training stops, as `find_stopping_step` does.
# 3. Glorot's weights are usually drawn uniformly from $[-a, a]$. Their variance is the mean of
#    $w^2$ over that interval. Return the $a$ that makes it (4).


# %%
def compute_per_neuron_gradient(e, z, centers, sigma):
    raise NotImplementedError


def find_stopping_step_with_margin(validation_losses, patience, min_delta):
    raise NotImplementedError


def compute_glorot_limit(input_count, output_count):
    raise NotImplementedError


def generate_neuron_case(rng):
    (e, z), centers, sigma = rng.normal(size=(2, 4, 2)), rng.uniform(-2, 2, 3), rng.uniform(0.5, 2)

    def compute_linearized_loss(weights):
        return sum(e[:, j] @ SoG(centers, weights[j], sigma)(z[:, j]) for j in range(2))

    return (e, z, centers, sigma), estimate_gradient(compute_linearized_loss, np.ones((2, 3)))


def generate_stopping_case(rng):
    """A curve built backwards from its checkpoints. It improves again only after the stop."""
    patience, min_delta, losses = rng.integers(3, 6), rng.uniform(0.02, 0.05), []
    for level in 1 - 1.5 * min_delta * np.arange(rng.integers(2, 5)):
        best = len(losses)
        losses += [level, *(level + min_delta * rng.uniform(-0.9, 2, rng.integers(1, patience)))]
    losses += [level - min_delta / 2] * patience + [0.1]
    return (np.array(losses), patience, min_delta), [best, best + patience]


def generate_glorot_case(rng):
    counts = rng.integers(5, 800, 2)
    return tuple(counts), np.sqrt(2 / counts.sum()) / np.linspace(-1, 1, 100_001).std()


check_exercise(compute_per_neuron_gradient, generate_neuron_case)
check_exercise(find_stopping_step_with_margin, generate_stopping_case)
check_exercise(compute_glorot_limit, generate_glorot_case, tolerance=1e-4)

# %% [markdown]
# ## References
#
# - Agostinelli, Hoffman, Sadowski and Baldi (2014). Learning activation functions to improve deep
#   neural networks. arXiv:1412.6830. Joint training with a function for each neuron.
# - Prechelt (1998). Early stopping – but when? In *Neural Networks: Tricks of the Trade*, 55–69.
#   Springer.
# - Glorot and Bengio (2010). Understanding the difficulty of training deep feedforward neural
#   networks. *AISTATS*, 249–256.
# - Loshchilov and Hutter (2016). SGDR: stochastic gradient descent with warm restarts.
#   arXiv:1608.03983. The source of (5).
# - Zimmermann (2017). *Bayesian Functional Optimization of Neural Network Activation Functions*.
#   Master's thesis, University of Stuttgart. §4.1, §5.1 and §6.2.
