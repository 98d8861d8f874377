"""Shares and rate ratios, as the scoreboard prints them."""

from collections.abc import Sequence

import numpy as np


def share(outcomes: Sequence[bool]) -> str:
    """How many of the outcomes hold, such as `38/40 (95%)`."""
    return f"{sum(outcomes)}/{len(outcomes)} ({np.mean(outcomes):.0%})" if outcomes else "0/0"


def ratio(effect: float) -> str:
    """A log rate ratio as a factor, such as `x2.03`."""
    factor = np.exp(effect)
    return f"x{factor:,.0f}" if 100 <= factor < 1e9 else f"x{factor:.3g}"


def median_ratio(effects: Sequence[float]) -> str:
    """The median of some log rate ratios, as a factor."""
    return ratio(float(np.median(effects))) if effects else "none"
