"""The one measure by which counts are set against what was expected of them."""

from jaxtyping import Float

from jgem._host import namespace
from jgem._pytree import Array


def deviance(counts: Array, expected: Array) -> Float[Array, "..."]:
    """The log-likelihood that each cell wins by its own rate: `n log(n / e) - (n - e)`.

    An error in `e` cancels to first order, so float32 serves for millions of events, where a
    difference of two log-likelihoods would be all rounding.
    """
    xp = namespace(counts, expected)
    excess, events = counts - expected, xp.maximum(counts, 1)
    close = xp.abs(excess) < events / 2
    # log1p is exact near n = e, but not where n dwarfs e.
    near = xp.log1p(xp.where(close, -excess / events, 0))
    far = xp.log(xp.where(counts > 0, expected / events, 1))
    return -counts * xp.where(close, near, far) - excess
