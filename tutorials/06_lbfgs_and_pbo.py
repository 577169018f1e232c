# %% [markdown]
# # 6. L-BFGS, then parametric Bayesian optimisation
#
# **We can compute the acquisition and its gradient. How do we maximise it in dozens of steps, where
# gradient descent would take thousands?**
#
# Optimisers minimise by custom, so the first half of this lesson minimises some smooth $f(x)$ with
# gradient $g$. (To maximise a function, minimise its negative.)
#
# ## Newton's method, without the Hessian
#
# Near $x$, a smooth function looks like a quadratic. With $B$ the matrix of second derivatives (the
# **Hessian**), a step $s$ changes the gradient by
#
# $$y = g(x + s) - g(x) \approx B s \qquad (1)$$
#
# To land where the gradient is zero, we want $y = -g$, so $s = -B^{-1} g$. That is Newton's step.
# We do not have $B$. But each step that we take yields a pair $(s, y)$, and by (1) an estimate $H$
# of $B^{-1}$ should satisfy the **secant equation**
#
# $$H y = s \qquad (2)$$
#
# A method that keeps such an estimate is a **quasi-Newton** method. **BFGS**, named after Broyden,
# Fletcher, Goldfarb and Shanno, updates $H$ after each step so that (2) holds. Let
# $\rho = 1 / y^\top s$ and $V = I - \rho y s^\top$. This $V$ annihilates $y$, because
# $V y = y - \rho y (s^\top y) = 0$. So in
#
# $$H_{\mathrm{new}} = V^\top H V + \rho s s^\top \qquad (3)$$
#
# the first term is the old estimate, made to say nothing about $y$, and the second supplies the
# right answer: $H_{\mathrm{new}} y = 0 + \rho s (s^\top y) = s$.
#
# We also want $-Hg$ to be a **descent direction**, that is $g^\top H g \gt 0$ for any $g \ne 0$:
# $H$ must be **positive definite**. By (3),
# $g^\top H_{\mathrm{new}} g = (Vg)^\top H (Vg) + \rho (s^\top g)^2$. So the property carries over
# from $H$, provided that $y^\top s \gt 0$: neither term is negative, and if the second is zero then
# $Vg = g$ and the first is positive.
#
# ## The two-loop recursion
#
# We never need $H$ itself, only its product with a vector $q$. Put $\gamma = \rho s^\top q$, so
# that $Vq = q - \gamma y$. Call $p = H (q - \gamma y)$. Then (3) gives
#
# $$H_{\mathrm{new}} q = V^\top p + \gamma s = p + (\gamma - \rho y^\top p) s \qquad (4)$$
#
# So a product with the new $H$ needs one product with the old, which needs one with the one before,
# and so on. Unrolled, that is a loop from the newest pair to the oldest, and a loop back.
# **L-BFGS** (L for limited memory) keeps only the last ten pairs. Beneath them it takes $H$ to be a
# number times $I$: the number $y^\top s / y^\top y$, which fits (2) best for the newest pair.

# %%
import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames, estimate_gradient

from minibfo import PBO, RandomSearch, SoG, lbfgs
from minibfo.lbfgs import two_loop


def apply_inverse_hessian(q, pairs):
    gammas = []
    for s, y in reversed(pairs):
        gammas.insert(0, s @ q / (y @ s))
        q = q - gammas[0] * y
    s, y = pairs[-1]
    p = q * (y @ s) / (y @ y)
    for (s, y), gamma in zip(pairs, gammas):
        p = p + (gamma - y @ p / (y @ s)) * s  # (4)
    return p


rng = np.random.default_rng(0)
pairs, q = [(s, s * [1, 4, 9]) for s in rng.standard_normal((2, 3))], rng.standard_normal(3)
assert_close("H y and s, as (2) asks", apply_inverse_hessian(pairs[-1][1], pairs), pairs[-1][0])
assert_close("our two loops and minibfo's", apply_inverse_hessian(q, pairs), two_loop(q, pairs))

# %% [markdown]
# ## The line search
#
# The quadratic is only a model, so we search along the direction $d = -Hg$ for a good step
# $s = t d$. The slope along that line is $g^\top d$, which starts out negative. The two **Wolfe
# conditions** say "not too far" and "not too short":
#
# $$f(x + t d) \le f(x) + 10^{-4} t g(x)^\top d \qquad (5)$$
#
# $$g(x + t d)^\top d \ge 0.9 g(x)^\top d \qquad (6)$$
#
# By (5), the **Armijo condition** or sufficient decrease condition, $f$ fell by at least a small
# fraction of what the slope predicted. By (6), the **curvature condition**, the slope has
# flattened. Subtract $g(x)^\top d$ from both sides of (6) and multiply by $t$:
# $y^\top s \ge -0.1 t g(x)^\top d \gt 0$, just what (3) needed.
#
# Try $t = 1$. While it is too short, double it; once it has been too far, bisect. (The package
# interpolates instead, also rejects a large positive slope, which makes the **strong Wolfe
# conditions**, and handles bounds.) With `memory=0`, the code below is plain gradient descent.


# %%
def run_descent(fun, x, steps, memory):
    path, pairs = [x], []
    value, g = fun(x)
    while len(path) <= steps and np.linalg.norm(g) > 1e-7:
        d = -apply_inverse_hessian(g, pairs[-memory:]) if pairs and memory else -g
        low, high, t = 0, np.inf, 1.0
        for _ in range(60):
            new_value, new_g = fun(x + t * d)
            if new_value > value + 1e-4 * t * g @ d:  # (5) fails
                high = t
            elif new_g @ d < 0.9 * g @ d:  # (6) fails
                low = t
            else:
                break
            t = (low + high) / 2 if high < np.inf else 2 * t
        pairs.append((t * d, new_g - g))
        x, value, g = x + t * d, new_value, new_g
        path.append(x)
    return np.array(path)


def evaluate_quadratic(x):
    return (x[0] ** 2 + 15 * x[1] ** 2) / 2, np.array([x[0], 15 * x[1]])


mesh = np.meshgrid(np.linspace(-5.5, 1, 200), np.linspace(-1.3, 1.3, 100))
fig, ax = plt.subplots(figsize=(8, 3.6), layout="constrained")
ax.contour(*mesh, evaluate_quadratic(mesh)[0], levels=np.arange(0.5, 5, 0.5) ** 2, colors="0.85")
methods = [("gradient descent", 0), ("L-BFGS", 10)]
for name, memory in methods:
    path = run_descent(evaluate_quadratic, np.array([-5.0, 1.0]), 1000, memory)
    ax.plot(*path.T, "o-", markersize=3, label=f"{name}: {len(path) - 1} steps")
ax.set(
    xlabel="first coordinate",
    ylabel="second coordinate",
    title="An ill-conditioned quadratic",
    aspect=1,
)
ax.legend()
plt.show()

# %% [markdown]
# This quadratic curves 15 times more in one direction than in the other; that ratio of the
# Hessian's eigenvalues is its **condition number**. The gradient points mostly across the valley,
# so gradient descent zigzags. L-BFGS takes the same first step, and learns the curvature from the
# next few.
#
# Rosenbrock's function is the classic harder test: its valley bends, so the curvature must be
# learned again all along the way. The frames show L-BFGS following it.


# %%
def evaluate_rosenbrock(x):
    gap = x[1] - x[0] ** 2
    gradient = np.array([-400 * x[0] * gap - 2 * (1 - x[0]), 200 * gap])
    return 100 * gap**2 + (1 - x[0]) ** 2, gradient


start = np.array([-1.2, 1.0])
paths = {name: run_descent(evaluate_rosenbrock, start, 100, memory) for name, memory in methods}
for name, path in paths.items():
    print(f"{name}: f = {evaluate_rosenbrock(path[-1])[0]:.0e} after {len(path) - 1} steps")
path = paths["L-BFGS"]
assert_close(
    "our minimum and minibfo's", path[-1], lbfgs(evaluate_rosenbrock, start).x, tolerance=1e-4
)

mesh, counts = (
    np.meshgrid(np.linspace(-1.5, 1.5, 200), np.linspace(-0.4, 1.5, 200)),
    (5, 12, 22, len(path) - 1),
)
axes = create_frames([f"after {n} steps" for n in counts], "first coordinate", "second coordinate")
for ax, n in zip(axes, counts):
    ax.contour(*mesh, evaluate_rosenbrock(mesh)[0], levels=np.geomspace(0.3, 300, 6), colors="0.85")
    ax.plot(1, 1, "k*", markersize=12, label="the minimum")
    ax.plot(*path[: n + 1].T, "C1o-", markersize=3, label="L-BFGS")
ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()

# %% [markdown]
# ## Parametric Bayesian optimisation
#
# Now we can search for a function. **PBO** runs the loop of lesson 5 with a GP whose inputs are the
# coordinates $\phi(h)$ of lesson 3. For that loop's step 2, L-BFGS maximises the UCB in the centres
# and weights $\theta$ of $h$. The chain has three links,
# $\theta \to \vec h \to \phi \to \mathrm{ucb}$, where $\vec h$ holds the values on the grid. The
# middle one is linear: $\phi = P^\top \vec h$, with $P = U / \sqrt m$ for the $L^2$ distance. So
#
# $$\frac{\partial \mathrm{ucb}}{\partial \theta} = \left( \frac{\partial \vec h}{\partial \theta} \right)^\top P \nabla_\phi \mathrm{ucb} \qquad (7)$$
#
# The first factor is equation (4) of lesson 2. The last comes from the package's `Score` for now;
# lesson 8 derives it.
#
# As a stand-in for a network's loss, we take the squared distance to a hidden function. A search
# object proposes a function when you `ask`, and learns its loss when you `tell`. With `dome=False`,
# its GP has the constant prior mean of lesson 4; lesson 8 explains the alternative.

# %%
from minibfo.search import Score

x = np.linspace(-5, 5, 101)
hidden = SoG([-3, 0.5, 4], [1, -1.5, 0.8], 3.5)
settings = {"n_terms": 3, "sigma": 3.5, "max_weight": 3.0, "metric": "l2", "seed": 0}
searches = {"PBO": PBO(dome=False, **settings), "random search": RandomSearch(**settings)}


def run_search(search, trials):
    for _ in range(trials):
        h = search.ask()
        search.tell(h, np.mean((h(x) - hidden(x)) ** 2))


run_search(searches["PBO"], 6)
space, ucb = searches["PBO"].space, Score(searches["PBO"].gp)  # ucb(φ) is (value, gradient)
theta = np.array([-2.0, 1.0, 3.0, 0.5, -1.0, 1.0])  # three centres, three weights
h = SoG(theta[:3], theta[3:], 3.5)
jacobian, P = np.concatenate(h.gradients(space.grid)), space.project
chain = jacobian @ P @ ucb(space.coordinates(h))[1]  # (7)
estimated = estimate_gradient(lambda t: ucb(space.coordinates(SoG(t[:3], t[3:], 3.5)))[0], theta)
assert_close("(7) and finite differences", chain, estimated, tolerance=1e-4)

for search in searches.values():
    run_search(search, 30 - len(search.losses))

counts = (5, 10, 20, 30)
for ax, n in zip(create_frames([f"the best of {n} trials" for n in counts], "x", "h(x)"), counts):
    for name, search in searches.items():
        ax.plot(x, search.functions[np.argmin(search.losses[:n])](x), label=name)
    ax.plot(x, hidden(x), "k--", label="hidden")
ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()
for name, search in searches.items():
    print(f"{name}: lowest loss {min(search.losses):.1e}")

# %% [markdown]
# Both searches begin with the same four random functions, so their curves can coincide at first.
#
# L-BFGS finds a local maximum, and in $\theta$ there can be many, so PBO uses **multi-start**
# optimisation: it starts several times and keeps the best result. The next two lessons build the
# thesis's alternative, which optimises the function itself and needs no parametrisation until the
# end. Whether that is better is a question for measurement, and lesson 8 compares the two.
#
# ## Summary
#
# - Gradient descent is slow on ill-conditioned problems. BFGS estimates the inverse Hessian from
#   the secant equation, and L-BFGS applies that estimate from a few stored pairs.
# - The Armijo condition makes each step a descent. The curvature condition keeps the estimate
#   positive definite.
# - PBO maximises the acquisition over a SoG's centres and weights, by the chain rule and L-BFGS.
#
# **In the package:** `lbfgs.py` and `pbo.py`.
#
# ## Exercises
#
# 1. Return the matrix $H_{\mathrm{new}}$ of (3).
# 2. For $f(x) = \frac12 x^\top B x$ with $B$ symmetric and positive definite, the gradient is $Bx$.
#    Return the $t$ that minimises $f(x + t d)$. That is an **exact line search**.
# 3. For the same $f$ and a descent direction $d$, return the interval `(low, high)` of the steps
#    $t$ that satisfy both Wolfe conditions, with `c1` in place of $10^{-4}$ and `c2` in place of
#    0.9. Is the exact step always inside?


# %%
def update_inverse_hessian(H, s, y):
    raise NotImplementedError


def compute_exact_step(B, x, d):
    raise NotImplementedError


def compute_wolfe_interval(B, x, d, c1, c2):
    raise NotImplementedError


def generate_quadratic(rng):
    """A positive definite B, a point x, and a descent direction d."""
    A, x = rng.normal(size=(3, 3)), rng.normal(size=3)
    B = A @ A.T + np.eye(3)
    return B, x, -rng.uniform(0.3, 1, 3) * (B @ x)


def generate_update_case(rng):
    (H, s, _), curvature = generate_quadratic(rng), generate_quadratic(rng)[0]
    y = curvature @ s
    # The same update, written for the Hessian's estimate and then inverted.
    B = np.linalg.inv(H)
    B_new = B - np.outer(B @ s, B @ s) / (s @ B @ s) + np.outer(y, y) / (y @ s)
    return (H, s, y), np.linalg.inv(B_new)


def generate_step_case(rng):
    B, x, d = generate_quadratic(rng)
    parabola = np.polynomial.Polynomial.fit(
        [0, 1, 2], [(x + t * d) @ B @ (x + t * d) for t in (0, 1, 2)], 2
    )
    return (B, x, d), parabola.deriv().roots()[0]


def generate_wolfe_case(rng):
    (B, x, d), c1, c2 = generate_quadratic(rng), rng.uniform(0.05, 0.4), rng.uniform(0.5, 0.9)
    t = np.geomspace(1e-4, 10, 20_000)
    points, slope = x + t[:, None] * d, x @ B @ d
    armijo = (points @ B * points).sum(axis=1) / 2 <= x @ B @ x / 2 + c1 * t * slope
    return (B, x, d, c1, c2), t[armijo & (points @ B @ d >= c2 * slope)][[0, -1]]


check_exercise(update_inverse_hessian, generate_update_case)
check_exercise(compute_exact_step, generate_step_case)
check_exercise(compute_wolfe_interval, generate_wolfe_case, tolerance=2e-3)

# %% [markdown]
# ## References
#
# - Nocedal (1980). Updating quasi-Newton matrices with limited storage. *Mathematics of
#   Computation* 35(151), 773–782.
# - Nocedal and Wright (2006). *Numerical Optimization*, 2nd edition. Springer. Line searches,
#   quasi-Newton methods and their convergence.
# - Zimmermann (2017). *Bayesian Functional Optimization of Neural Network Activation Functions*.
#   Master's thesis, University of Stuttgart. §5.1 describes PBO.
