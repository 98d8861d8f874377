"""An autoregression's edge in plain units, from its weights and the mean counts."""

import math

import numpy as np
from jaxtyping import Float

from jgem._rates.units import PlainUnits, plain_units

_NEGLIGIBLE = 1e-6  # of an effect, after which its decay is followed no further
_MOST_BINS = 4096  # that are followed singly; a slower decay is followed in even steps
_LARGEST_LOG = 80.0


def units_of(
    weights: Float[np.ndarray, "lag"],
    parent: float,
    child: float,
    decay: float,
    clip: float,
    width: float,
) -> PlainUnits:
    """The figures if the parent's counts were independent Poisson draws with the mean `parent`.

    Each past bin then multiplies the child's mean by `E exp(weight * min(count, clip))`.
    """
    tail = math.ceil(math.log(_NEGLIGIBLE) / math.log(decay)) if decay else 1
    step = math.ceil(tail / _MOST_BINS)
    spans = np.append(np.ones(weights.size - 1), np.full(math.ceil(tail / step), step))
    fading = decay ** (step * np.arange(math.ceil(tail / step)) + (step - 1) / 2)
    portions = spans * _log_factors(np.append(weights[:-1], weights[-1] * fading), parent, clip)
    added = -child * math.expm1(min(-portions.sum(), _LARGEST_LOG))
    ends = (np.cumsum(spans) * width).tolist()
    return plain_units(added, parent, child, list(zip([0.0, *ends], ends, strict=False)), portions)


def _log_factors(
    weights: Float[np.ndarray, "bin"], mean: float, clip: float
) -> Float[np.ndarray, "bin"]:
    from scipy.special import gammaln, logsumexp, xlogy

    if math.isinf(clip):
        return mean * np.expm1(np.minimum(weights, _LARGEST_LOG))
    # The likely counts, in even steps if they are very many.
    margin = 8 * math.sqrt(mean) + 16
    counts = np.unique(np.rint(np.linspace(max(mean - margin, 0), mean + margin, 256)))
    chances = xlogy(counts, mean) - gammaln(counts + 1)
    terms = chances + weights[:, None] * np.minimum(counts, clip)
    return logsumexp(terms, axis=1) - logsumexp(chances)
