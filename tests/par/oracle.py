"""The autoregression written out step by step, in NumPy float64."""

import numpy as np

from tests.poisson import oracle as poisson


def history(counts, decay, clip, lags=1):
    """Row t is what bin t sees, as [parent, lag]; there is one more row than there are bins."""
    clipped = np.minimum(np.asarray(counts, float), np.inf if clip is None else clip)
    rows = np.zeros((len(clipped) + 1, clipped.shape[1], lags))
    for time, newest in enumerate(clipped):
        rows[time + 1] = np.column_stack([newest, rows[time, :, :-1]])
        rows[time + 1, :, -1] += decay * rows[time, :, -1]
    return rows


def regression(trials, decay=0.25, clip=6, lags=1):
    """The design and the responses of a list of trials."""
    design = np.concatenate([history(trial, decay, clip, lags)[1:-1] for trial in trials])
    return design.reshape(len(design), -1), np.concatenate([trial[1:] for trial in trials])


def gradient(model, design, responses):
    """Of the mean loss, in the weights and then the covariates' weights."""
    weights = np.hstack([model.weights.reshape(len(model.bias), -1), model.covariate_weights])
    residuals = np.exp(model.bias + design @ weights.astype(float).T) - responses
    return residuals.T @ design / len(design)


def violation(model, design, responses, penalty):
    """The largest KKT violation of the lasso, over all nodes' weights and biases."""
    size = len(design)
    shares, weights = np.full(size, 1 / size), model.weights.reshape(len(model.bias), -1)
    return max(
        poisson.lasso_violation(design, counts / size, shares, row, bias, penalty)
        for counts, row, bias in zip(responses.T, weights, model.bias, strict=True)
    )


def network(seed, nodes):
    """Up to three weights a row, of either sign."""
    rng = np.random.default_rng(seed)
    weights = np.zeros((nodes, nodes))
    for row in weights:
        row[rng.choice(nodes, 3)] = rng.uniform(0.2, 0.3, 3) * rng.choice([-1, 1], 3)
    return weights


def draw(seed, weights, steps, decay=0.25, clip=6, mean=0.6):
    """Counts whose mean is near the one given."""
    rng = np.random.default_rng(seed)
    bias = np.log(mean) - min(mean, clip) / (1 - decay) * weights.sum(axis=1)
    counts, memory = np.zeros((steps, len(weights)), np.int32), np.zeros(len(weights))
    for row in counts:
        row[:] = rng.poisson(np.exp(bias + weights @ memory))
        memory = decay * memory + np.minimum(row, clip)
    return counts
