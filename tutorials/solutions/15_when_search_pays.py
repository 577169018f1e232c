"""Solutions for lesson 15. Paste each over its stub in the lesson."""


def compute_step_count(eigenvalue, rate, fraction):
    # If rate * eigenvalue exceeds 1, the component alternates in sign as it shrinks.
    return int(np.ceil(np.log(fraction) / np.log(abs(1 - rate * eigenvalue))))


def compute_trial_kernel(distance, a, b, low, high, lengths):
    offsets = np.append(distance, np.log(a / b) / np.log(high / low))
    return np.exp(-((offsets / lengths) ** 2).sum() / 2)


def compute_resumed_cost(q, m, T):
    # In each of the m later rungs, each candidate has already taken 1/q of its steps.
    return q**m * T * (1 + m * (1 - 1 / q))
