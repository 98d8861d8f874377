"""Look-back windows, as the two continuous-time models share them."""

from jaxtyping import Float, Int

from jgem._pytree import Array, pytree

UNUSED = -1  # the parent of a spare slot


@pytree
class Windows:
    """Each label's windows: slot `w` counts events of `parents[w]` at lags in `(lo[w], hi[w]]`.

    Lags are in the user's unit. A label's windows are ordered by parent, then by lag, and its
    spare slots come last, with the parent `UNUSED` and lags of zero.
    """

    parents: Int[Array, "label window"]
    lo: Float[Array, "label window"]
    hi: Float[Array, "label window"]
