# %% [markdown]
# # 7. Kernel matching pursuit
#
# **The next lesson will give us a function made of many basis functions, and a network can afford
# only a few. Which few should we keep?**
#
# As in lesson 2, put the function's values on a grid into a vector $y$, and each candidate basis
# function's values into a column of a matrix $D$. $D$ is the **dictionary**, and its columns are
# **atoms**. We want a **sparse approximation**: $N$ columns whose best combination is close to $y$.
# Trying every subset is infeasible: there are 75 million ways to pick 5 of 100. So we use a
# **greedy algorithm**, and add one column at a time.
#
# ## The first column
#
# With a single column $d$ and weight $\alpha$, the squared error is
#
# $$\lVert y - \alpha d \rVert^2 = \lVert y \rVert^2 - 2 \alpha d^\top y + \alpha^2 \lVert d \rVert^2 \qquad (1)$$
#
# Its derivative in $\alpha$ vanishes at $\alpha = d^\top y / \lVert d \rVert^2$. Put that back into
# (1):
#
# $$\min_\alpha \lVert y - \alpha d \rVert^2 = \lVert y \rVert^2 - \frac{(d^\top y)^2}{\lVert d \rVert^2} \qquad (2)$$
#
# So pick the column for which the last term, its **gain**, is largest. What is left is the
# **residual** $r = y - \alpha d$. It is orthogonal to $d$, as
# $d^\top r = d^\top y - \alpha \lVert d \rVert^2 = 0$.
#
# ## The later columns
#
# Plain **matching pursuit** would repeat this on $r$. But a new column overlaps the chosen ones, so
# their weights should change when it joins. **Orthogonal matching pursuit** (OMP) refits all the
# weights *after* each choice, but still chooses by (2), which ignores what the refit will gain. We
# want to choose with the refit in view.
#
# Let $r$ now be the residual of the best fit with all the columns chosen so far. It is orthogonal
# to each of them, or by (2) that column could still gain something.
#
# Split a candidate as $d = d_\parallel + d_\perp$: a combination of the chosen columns, and a part
# orthogonal to them all. The chosen columns can imitate $d_\parallel$ already, so any fit that uses
# $d$ can be written as the old fit, plus $\alpha d_\perp$, plus some combination $v$ of the chosen
# columns. Both $r$ and $d_\perp$ are orthogonal to $v$, so by Pythagoras its error is
#
# $$\lVert r - \alpha d_\perp - v \rVert^2 = \lVert r - \alpha d_\perp \rVert^2 + \lVert v \rVert^2 \qquad (3)$$
#
# The best $v$ is zero, and what remains is (1) again. So the true gain of $d$, with *all* weights
# fitted anew, is
#
# $$\mathrm{gain}(d) = \frac{(d_\perp^\top r)^2}{\lVert d_\perp \rVert^2} \qquad (4)$$
#
# To have every $d_\perp$ at hand, orthogonalise the residual and the candidates against each column
# as it is selected, as the **Gram–Schmidt process** does. With $u$ the selected column's $d_\perp$
# scaled to length 1,
#
# $$r \leftarrow r - u (u^\top r), \qquad d_\perp \leftarrow d_\perp - u (u^\top d_\perp) \qquad (5)$$
#
# This is **kernel matching pursuit (KMP) with pre-fitting**, by Vincent and Bengio; statisticians
# call the same rule **forward selection**. A column that has shrunk to nothing is spanned by the
# chosen ones, and is skipped. At the end, the ridge fit of lesson 2 on the chosen columns gives the
# weights; that is called the **back-fit**.

# %%
import matplotlib.pyplot as plt
import numpy as np
from lesson import assert_close, check_exercise, create_frames

from minibfo import kernel_matching_pursuit
from minibfo.kmp import back_fit
from minibfo.sog import gaussians


def select_columns(D, y, n_terms):
    columns, r, chosen = D, y, []
    for _ in range(n_terms):
        norms = (columns**2).sum(axis=0)
        best = np.argmax((r @ columns) ** 2 / np.where(norms > 1e-12, norms, np.inf))  # (4)
        u = columns[:, best] / np.sqrt(norms[best])
        r, columns = r - u * (u @ r), columns - np.outer(u, u @ columns)  # (5)
        chosen.append(best)
    return chosen


rng = np.random.default_rng(1)
x, centers = np.linspace(-5, 5, 101), rng.uniform(-5, 5, 60)
D = gaussians(x, centers, sigma=1.2)  # the matrix of lesson 2
y = D @ rng.standard_normal(60) / 3  # a function of 60 terms


def compute_error(chosen):
    """The squared error of the best fit with these columns."""
    return np.sum((D[:, chosen] @ np.linalg.lstsq(D[:, chosen], y)[0] - y) ** 2)


brute_force = []
for _ in range(5):  # solve a whole least-squares problem for every candidate
    brute_force.append(min(range(60), key=lambda j: compute_error([*brute_force, j])))
assert_close("our columns and brute force", select_columns(D, y, 5), brute_force)
assert_close(
    "our columns and minibfo's", select_columns(D, y, 5), kernel_matching_pursuit(D, y, 5)[0]
)

order, counts = select_columns(D, y, 6), (1, 2, 3, 6)
titles = [f"N = {n}: error {compute_error(order[:n]):.2g}" for n in counts]
for ax, n in zip(create_frames(titles, "x", "h(x)"), counts):
    fit = D[:, order[:n]] @ back_fit(D[:, order[:n]], y, 1e-8)
    ax.fill_between(x, y - fit, color="0.85", label="residual")
    ax.plot(x, y, "k--", label="60 terms")
    ax.plot(x, fit, label="N terms")
    ax.plot(centers[order[:n]], np.zeros(n), "C3^", label="chosen centres")
ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()

# %% [markdown]
# Each new term removes much of the residual that the earlier ones left. How much does the choice
# matter? Compare with centres drawn at random, and given their best weights.

# %%
counts = np.arange(1, 13)
random_errors = [
    [compute_error(rng.choice(60, n, replace=False)) for n in counts] for _ in range(50)
]
low, median, high = np.percentile(random_errors, [10, 50, 90], axis=0)
fig, ax = plt.subplots(figsize=(6.5, 3.6), layout="constrained")
ax.semilogy(counts, [compute_error(select_columns(D, y, n)) for n in counts], "o-", label="KMP")
ax.semilogy(counts, median, "o-", label="random centres: median, and 10% to 90%")
ax.fill_between(counts, low, high, color="C1", alpha=0.2)
ax.set(xlabel="terms kept, N", ylabel="squared error", title="Greedy and random centres")
ax.legend()
plt.show()

# %% [markdown]
# KMP can put a term at any of the candidates in one move. It is still greedy, though: an early
# choice is never revised, so its subset need not be the optimal one.
#
# ## Summary
#
# | method | chooses a column by | refits the weights |
# |---|---|---|
# | matching pursuit | (2), with the original column | never |
# | orthogonal matching pursuit | (2), with the original column | after choosing |
# | KMP with pre-fitting | (4), with the orthogonalised column | while choosing |
#
# Pre-fitting gives the result of a least-squares fit for every candidate, at the cost of two passes
# over the dictionary for each term.
#
# **In the package:** `kmp.py`.
#
# ## Exercises
#
# 1. Return the vector of all the first-step gains from (2), with no loop.
# 2. Write plain matching pursuit: `n_terms` times, pick the best *original* column for the residual
#    by (2), and subtract its multiple. Return the final residual.
# 3. The columns with the indices `chosen` are already selected. Return the index of the column that
#    KMP with pre-fitting takes next. Use (4); `np.linalg.qr` gives an orthonormal basis of the
#    chosen columns. Exclude those from the candidates: their $d_\perp$ is zero, so (4) would divide
#    one rounding error by another.


# %%
def compute_first_gains(D, y):
    raise NotImplementedError


def run_matching_pursuit(D, y, n_terms):
    raise NotImplementedError


def select_next_column(D, y, chosen):
    raise NotImplementedError


def generate_problem(rng):
    """Correlated columns of unequal norms, and a target."""
    D = rng.normal(size=(6, 9)) + 2 * rng.normal(size=(6, 1))
    return D * rng.uniform(0.3, 3, 9), rng.normal(size=6)


def compute_residual(D, y, columns):
    return y - D[:, columns] @ np.linalg.lstsq(D[:, columns], y)[0]


def generate_gains_case(rng):
    D, y = generate_problem(rng)
    return (D, y), [y @ y - np.sum(compute_residual(D, y, [j]) ** 2) for j in range(9)]


def generate_pursuit_case(rng):
    (D, y), n_terms = generate_problem(rng), rng.integers(1, 6)
    r = y
    for _ in range(n_terms):
        r = min((compute_residual(D, r, [j]) for j in range(9)), key=np.linalg.norm)
    return (D, y, n_terms), r


def generate_selection_case(rng):
    (D, y), chosen = (
        generate_problem(rng),
        rng.choice(9, rng.integers(1, 4), replace=False).tolist(),
    )
    return (D, y, chosen), np.argmin(
        [np.linalg.norm(compute_residual(D, y, [*chosen, j])) for j in range(9)]
    )


check_exercise(compute_first_gains, generate_gains_case)
check_exercise(run_matching_pursuit, generate_pursuit_case)
check_exercise(select_next_column, generate_selection_case)

# %% [markdown]
# ## References
#
# - Mallat and Zhang (1993). Matching pursuits with time-frequency dictionaries. *IEEE Transactions
#   on Signal Processing* 41(12), 3397–3415.
# - Vincent and Bengio (2002). Kernel matching pursuit. *Machine Learning* 48(1), 165–187.
# - Zimmermann (2017). *Bayesian Functional Optimization of Neural Network Activation Functions*.
#   Master's thesis, University of Stuttgart. §4.4.
