# %% [markdown]
# # 1. Backprop and Adam by hand
#
# **A network has thousands of weights. How do we learn which way to move each one, at the price of
# about two extra evaluations of the network?**
#
# You need the chain rule, matrix products and NumPy. By the end you will have trained a network
# with nothing else. In later lessons, such a training becomes one *trial* of an activation
# function.
#
# ## The network
#
# The input is a matrix $a_0$ with one example in each of its $n$ rows. Layer $l$ multiplies by a
# matrix of weights $W_l$, adds a row of biases $b_l$ to every row, and passes each entry through
# the **activation function** $h$:
#
# $$z_l = a_l W_l + b_l, \qquad a_{l+1} = h(z_l) \qquad (1)$$
#
# This is a **multilayer perceptron** (MLP), and each column of a $z_l$ is one **neuron**. The
# entries of $z_l$ are the **pre-activations**. The last layer has no $h$: its $z$ is the output.
# The layers before it are called **hidden**.
#
# Our task: given a point on one of three spiral arms, name the arm, its **class**. The output has
# one score, or **logit**, per class, and the prediction is the class with the highest. No linear
# map can do this, and without $h$ the layers would collapse into one.

# %%
import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames, estimate_gradient

rng = np.random.default_rng(0)
labels = np.arange(300) % 3
radius = rng.uniform(0.1, 1, 300)
angle = 2 * np.pi * labels / 3 + 5 * radius + 0.2 * rng.standard_normal(300)
x = 2 * np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])

sizes = [2, 16, 16, 3]
W = [rng.normal(0, m**-0.5, (m, k)) for m, k in zip(sizes, sizes[1:])]
b = [np.zeros((1, k)) for k in sizes[1:]]


def forward(x):
    """(1) with h = tanh. Returns the output, and the input a[l] of every layer."""
    a = [x]
    for l in range(len(W) - 1):
        a.append(np.tanh(a[l] @ W[l] + b[l]))
    return a[-1] @ W[-1] + b[-1], a


# %% [markdown]
# ## The loss, and its gradient in the output
#
# Training lowers the **loss**, one number for how wrong the scores are. In this section $z$ is a
# single row of the output, and $j$ a class. The **softmax** turns the scores into probabilities,
# and the **cross-entropy** of that row is minus the logarithm of the probability of its true class
# $y$:
#
# $$p_j = \frac{e^{z_j}}{\sum_k e^{z_k}}, \qquad -\log p_y = \log \sum_k e^{z_k} - z_y \qquad (2)$$
#
# Differentiate the right-hand side in $z_j$. The first term gives $e^{z_j} / \sum_k e^{z_k} = p_j$.
# The second gives $-1$ if $j = y$, and $0$ otherwise. The loss $L$ is the mean over the $n$ rows,
# so
#
# $$\frac{\partial L}{\partial z_j} = \frac{p_j - [j = y]}{n} \qquad (3)$$
#
# where $[j = y]$ is 1 if true and 0 if not. In words: what was predicted, less what was true.


# %%
def compute_cross_entropy(z, labels):
    p = np.exp(z - z.max(axis=1, keepdims=True))  # the shift cancels in (2), and prevents overflow
    p /= p.sum(axis=1, keepdims=True)
    onehot = labels[:, None] == np.arange(z.shape[1])
    return -np.log(p[onehot]).mean(), (p - onehot) / len(z)  # (2) and (3)


# %% [markdown]
# ## One layer backwards
#
# Write $\delta_l$ for the matrix of $\partial L / \partial z_l$. Equation (3) gives it for the last
# layer. Suppose that we know it for layer $l$, and spell (1) out for row $r$ and neuron $j$,
# leaving off the layer's index:
#
# $$z_{rj} = \sum_i a_{ri} W_{ij} + b_j \qquad (4)$$
#
# The weight $W_{ij}$ reaches the loss through $z_{rj}$ in every row $r$, with
# $\partial z_{rj} / \partial W_{ij} = a_{ri}$. The chain rule adds up those paths:
# $\partial L / \partial W_{ij} = \sum_r a_{ri} \delta_{rj}$. That is an entry of a matrix product.
# The bias is the same with 1 in place of $a_{ri}$:
#
# $$\frac{\partial L}{\partial W_l} = a_l^\top \delta_l, \qquad \frac{\partial L}{\partial b_l} = \text{the sum of the rows of } \delta_l \qquad (5)$$
#
# The input $a_{ri}$ reaches the loss through every neuron $j$ of its own row, so
# $\partial L / \partial a_{ri} = \sum_j \delta_{rj} W_{ij}$, an entry of $\delta_l W_l^\top$. Each
# entry of $a_l$ is $h$ of one entry of $z_{l-1}$, which adds a factor $h'$. With $\odot$ for the
# entrywise product,
#
# $$\delta_{l-1} = (\delta_l W_l^\top) \odot h'(z_{l-1}) \qquad (6)$$
#
# Now repeat for the layer before. That is **backpropagation**, or **reverse-mode differentiation**:
# two matrix products per layer, where the forward pass has one. Note all that it asks of $h$: a
# value and a slope.


# %%
def backward(a, delta):
    dW, db = [None] * len(W), [None] * len(W)
    for l in reversed(range(len(W))):
        dW[l], db[l] = a[l].T @ delta, delta.sum(axis=0, keepdims=True)  # (5)
        if l > 0:
            delta = (delta @ W[l].T) * (1 - a[l] ** 2)  # (6), as tanh' = 1 - tanh²
    return dW, db


z, a = forward(x)
dW, db = backward(a, compute_cross_entropy(z, labels)[1])

# %% [markdown]
# Never trust a gradient that you have not checked. A **gradient check** compares it with **central
# finite differences**: `estimate_gradient(f, v)` perturbs each entry of `v` in place by
# $\pm\epsilon$ and takes $(f(v + \epsilon) - f(v - \epsilon)) / 2\epsilon$, which costs two
# evaluations *per weight*. `assert_close` stops the lesson if its two arguments differ. We also
# check against the package, whose `MLP` is the same three equations.

# %%
from minibfo.activations import tanh
from minibfo.mlp import MLP

estimated = estimate_gradient(lambda _: compute_cross_entropy(forward(x)[0], labels)[0], W[0])
assert_close("backprop and finite differences", dW[0], estimated)

net = MLP(sizes, tanh, rng, dtype=np.float64)
for package_W, our_W in zip(net.W, W):
    package_W[...] = our_W
net.backward(compute_cross_entropy(net.forward(x), labels)[1])
assert_close("our backprop and minibfo's", dW[0], net.dW[0])

# %% [markdown]
# ## Adam
#
# Gradient descent moves each parameter $\theta$ by $-\eta g$, where $g$ is its gradient and $\eta$
# is the **learning rate**. But gradients differ in size by orders of magnitude, so no single $\eta$
# suits them all. Adam divides each gradient by its own typical size. It keeps two **exponential
# moving averages**, the **first moment** $m$ and the **second moment** $v$. Both start at zero, and
# their decay rates are $\beta_1 = 0.9$ and $\beta_2 = 0.999$:
#
# $$m \leftarrow \beta_1 m + (1 - \beta_1) g, \qquad v \leftarrow \beta_2 v + (1 - \beta_2) g^2 \qquad (7)$$
#
# After $t$ steps, $m = (1 - \beta_1)(g_t + \beta_1 g_{t-1} + \dots + \beta_1^{t-1} g_1)$. Its
# coefficients are a geometric series that adds up to $1 - \beta_1^t$, not to 1, so early on $m$ is
# biased towards zero. Dividing by that total is the **bias correction**, and likewise for $v$:
#
# $$\hat m = \frac{m}{1 - \beta_1^t}, \qquad \hat v = \frac{v}{1 - \beta_2^t}, \qquad \theta \leftarrow \theta - \eta \frac{\hat m}{\sqrt{\hat v} + \epsilon} \qquad (8)$$
#
# The tiny $\epsilon$ prevents a division by zero. A steady gradient has $|\hat m| = \sqrt{\hat v}$
# and moves its parameter by $\eta$. One that keeps changing sign has a small $\hat m$, and moves it
# little.

# %%
from minibfo.adam import Adam


def apply_adam(theta, g, m, v, t, eta):
    m[...], v[...] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2  # (7)
    m_hat, v_hat = m / (1 - 0.9**t), v / (1 - 0.999**t)
    theta -= eta * m_hat / (np.sqrt(v_hat) + 1e-8)  # (8)


theta, m, v, package = np.ones(4), np.zeros(4), np.zeros(4), Adam(np.ones(4))
for t, g in enumerate(rng.standard_normal((5, 4)), start=1):
    apply_adam(theta, g, m, v, t, 0.1)
    package.step(g, 0.1)
assert_close("our Adam and minibfo's", theta, package.parameters)

# %% [markdown]
# ## Training
#
# Each step uses a random **minibatch** of the rows: a noisier gradient, at a fraction of the cost.
# That makes it **stochastic gradient descent**. The frames show the predicted class at every point
# of the plane, as training proceeds.

# %%
moments, losses = [(np.zeros_like(p), np.zeros_like(p)) for p in W + b], []
u1, u2 = np.meshgrid(*[np.linspace(-2.2, 2.2, 150)] * 2)
plane, predictions = np.column_stack([u1.ravel(), u2.ravel()]), {}
for t in range(1, 601):
    rows = rng.choice(300, 50, replace=False)
    z, a = forward(x[rows])
    loss, delta = compute_cross_entropy(z, labels[rows])
    dW, db = backward(a, delta)
    for theta, g, (m, v) in zip(W + b, dW + db, moments):
        apply_adam(theta, g, m, v, t, eta=0.01)
    losses.append(loss)
    if t in (1, 50, 120, 600):
        predictions[t] = forward(plane)[0].argmax(axis=1).reshape(u1.shape)

titles = [f"step {t}: loss {losses[t - 1]:.2f}" for t in predictions]
for ax, predicted in zip(
    create_frames(titles, "first input", "second input"), predictions.values()
):
    ax.pcolormesh(u1, u2, predicted, alpha=0.3, vmin=0, vmax=2)
    ax.scatter(*x.T, c=labels, s=10, edgecolors="k", linewidths=0.3)
plt.show()

# %% [markdown]
# The **decision boundaries** start nearly straight, since tanh is nearly linear for small weights,
# and curl as the weights grow. We chose $h = \tanh$ by convention. The rest of these lessons is
# about choosing it on evidence.
#
# ## Summary
#
# - Backpropagation gets every gradient from one backward pass, by (5) and (6). Of the activation
#   function it needs a value and a slope.
# - For softmax with cross-entropy, the gradient in the logits is the prediction less the truth.
# - Adam scales each step by bias-corrected moving averages of the gradient and of its square.
#
# **In the package:** `mlp.py`, `adam.py`, `training/losses.py` and the rest of `training/`.
#
# ## Exercises
#
# Replace each `raise NotImplementedError`, and run the cell again. `check_exercise` calls your
# function on a dozen generated inputs, and prints the first on which it fails. So use the
# function's arguments, and not the lesson's variables. Return several values as a tuple, in the
# order asked. The `generate_..._case` functions belong to the checker, and you need not read them.
#
# 1. Softplus is $h(z) = \log(1 + e^z)$. Return its value and its slope, at each entry of `z`.
# 2. In **regression**, the output $z$ predicts a matrix $y$ of real numbers, and the loss is
#    $L = \frac{1}{2n} \sum_{r,j} (z_{rj} - y_{rj})^2$ over $n$ rows. Return its $\delta$, in place
#    of (3).
# 3. Suppose that Adam had no bias correction, and that the gradient is a constant $g \gt 0$. Return
#    the size of step `t` as a multiple of $\eta$, neglecting $\epsilon$. With the decay rates of
#    (7), are the early steps too short or too long?


# %%
def evaluate_softplus(z):
    raise NotImplementedError


def compute_squared_error_delta(z, y):
    raise NotImplementedError


def compute_uncorrected_step(t, beta1, beta2):
    raise NotImplementedError


def generate_softplus_case(rng):
    z = rng.normal(0, 2, 4)
    return (z,), [np.logaddexp(0, z), estimate_gradient(lambda z: np.logaddexp(0, z).sum(), z)]


def generate_delta_case(rng):
    z, y = rng.standard_normal((2, rng.integers(2, 6), rng.integers(1, 4)))
    return (z, y), estimate_gradient(lambda z: ((z - y) ** 2).sum(axis=1).mean() / 2, z)


def generate_step_case(rng):
    t, (beta1, beta2), m, v = rng.integers(1, 20), rng.uniform(0.8, 0.999, 2), 0, 0
    for g in np.full(t, 3.0):
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g**2
    return (t, beta1, beta2), m / np.sqrt(v)


check_exercise(evaluate_softplus, generate_softplus_case)
check_exercise(compute_squared_error_delta, generate_delta_case)
check_exercise(compute_uncorrected_step, generate_step_case)

# %% [markdown]
# ## References
#
# - Rumelhart, Hinton and Williams (1986). Learning representations by back-propagating errors.
#   *Nature* 323, 533–536.
# - Kingma and Ba (2014). Adam: a method for stochastic optimization. arXiv:1412.6980.
# - Hornik (1991). Approximation capabilities of multilayer feedforward networks. *Neural Networks*
#   4(2), 251–257. Why one hidden layer suffices in principle.
