"""Slow, plain float64 references for the penalised Poisson regression."""

import numpy as np
from scipy.optimize import minimize


def gradients(design, counts, exposure, weights, bias):
    """The gradient of the summed loss in the weights and in the bias."""
    design = np.asarray(design, float)
    residuals = exposure * np.exp(float(bias) + design @ np.asarray(weights, float)) - counts
    return residuals @ design, residuals.sum()


def lasso_violation(design, counts, exposure, weights, bias, l1):
    gradient, bias_gradient = gradients(design, counts, exposure, weights, bias)
    at_zero = np.maximum(np.abs(gradient) - l1, 0)
    violations = np.where(weights == 0, at_zero, np.abs(gradient + l1 * np.sign(weights)))
    return max(violations.max(), abs(bias_gradient))


def lasso(design, counts, exposure, l1, ridge=0.0, positive=True, negative=True):
    """Weights and bias by SciPy's L-BFGS-B, with each weight a difference of two positive parts."""
    size = design.shape[1]
    centre = design.mean(axis=0)
    design = design - centre

    def objective(x):
        weights = x[:size] - x[size:-1]
        eta = x[-1] + design @ weights
        gradient, bias_gradient = gradients(design, counts, exposure, weights, x[-1])
        gradient = gradient + ridge * weights
        value = np.sum(exposure * np.exp(eta) - counts * eta) + np.sum(ridge * weights**2) / 2
        value += np.sum(l1 * (x[:size] + x[size:-1]))
        return value, np.concatenate([l1 + gradient, l1 - gradient, [bias_gradient]])

    allowed = np.concatenate([np.broadcast_to(side, size) for side in (positive, negative)])
    bounds = [(0, None if free else 0) for free in allowed] + [(None, None)]
    start = np.append(np.zeros(2 * size), np.log(counts.sum() / exposure.sum()))
    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 20_000, "maxfun": 50_000}
    x = minimize(objective, start, jac=True, bounds=bounds, method="L-BFGS-B", options=options).x
    weights = x[:size] - x[size:-1]
    return weights, x[-1] - centre @ weights
