"""The clipped Poisson autoregression, as a model of counts and of events."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._events.events import Events, Label
from jgem._events.split import unbroken
from jgem._host import bucket, is_traced, namespace, pad, traceable
from jgem._model import QUANTILE, Edge, Link, RatePath, Role, links_among
from jgem._pytree import Array, static, trainable
from jgem._windows.arrivals import end_parts
from jgem.par import _rate_slopes, _sweep
from jgem.par._binning import Grid, is_broken, lay_grid
from jgem.par._counts import check_cells
from jgem.par._draw_events import draw_events
from jgem.par._history import Dynamics, reach
from jgem.par._inputs import as_floats, as_memory, as_width, sorted_labels
from jgem.par._units import units_of

DECAY, CLIP = 0.25, 6  # the defaults, which are the slides' own examples
_FADED = 0.05  # an edge's last window ends where its effect has decayed to this share
_RATES_AT_ONCE = 2**24
_SMALL = 2**16


@trainable("weights", "bias", "covariate_weights", "decay", rank=0)
class Model:
    """`X[t + 1] ~ Poisson(exp(bias + weights @ g[t]))`, `g[t] = decay g[t - 1] + min(X[t], clip)`.

    Build it with `par.model`, or take it from a fit. With several lags, each has its own weight and
    only the last decays. As a model of events, it spreads each bin's rate evenly over the bin.

    Attributes:
        weights: [child, parent], or [child, parent, lag] if there are several lags.
        bias: The log of the expected count in a bin without a past.
        covariate_weights: [child, covariate]; it may have no columns.
        decay: The share of the memory that each bin keeps.
        clip: The most events of a bin that count; infinite for no clipping.
        width: The length of a bin in the user's unit.
        errors: The weights' standard errors, 0 off the graph; None unless `learn` made the model.
        evidence: The log-likelihood lost without each weight; None likewise.
        roles: Each pair's `Role`, if it has a weight; None likewise, and all are then edges.
        p_values: Each pair's p-value as an edge; None likewise.
        labels: The sorted node names.
        lags: The number of lags.
        dated: Whether the unit is the second, because the events had dates.
        means: Each node's mean count in a bin; None unless `learn` made the model.
    """

    weights: Float[Array, "child parent *lag"]
    bias: Float[Array, "child"]
    covariate_weights: Float[Array, "child covariate"]
    decay: Float[Array, ""]
    clip: Float[Array, ""]
    width: Float[Array, ""]
    errors: Float[Array, "child parent *lag"] | None = None
    evidence: Float[Array, "child parent *lag"] | None = None
    roles: Int[Array, "child parent"] | None = None
    p_values: Float[Array, "child parent"] | None = None
    labels: tuple[Label, ...] = static(default=())
    lags: int = static(default=1)
    dated: bool = static(default=False)
    means: Float[Array, "child"] | None = None

    @property
    def memory(self) -> Float[Array, ""]:
        """The lag beyond which an event's effect is lost in rounding."""
        return reach(self.decay, self.lags) * self.width

    def dynamics(self) -> Dynamics:
        """The numbers that the kernels need, in one precision."""
        if self.bias.ndim != 1:
            raise InputError("this model is a batch or a path: use jax.vmap or jgem.unstack")
        weights = self.weights.reshape(len(self.labels), len(self.labels), self.lags)
        fields = Dynamics(weights, self.bias, self.covariate_weights, self.decay, self.clip)
        dtype = jax.dtypes.canonicalize_dtype(weights.dtype)
        return Dynamics(*(namespace(field).asarray(field, dtype) for field in fields))

    def edges(self) -> list[Edge]:
        """The edges, in no order. `effect` is that of one event on the next bin."""
        return self.influences(Role.EDGE)

    def links(self) -> list[Link]:
        """The pairs that go together with no direction shown, in no order."""
        return links_among(self.influences(Role.LINK))

    def influences(self, role: Role) -> list[Edge]:
        """What each parent does to each child, for the pairs that have a weight and this role."""
        weights, width, decay = self.dynamics().weights, float(self.width), float(self.decay)
        weights = np.reshape(self.weights, weights.shape)
        tail = math.ceil(math.log(_FADED) / math.log(decay)) if decay else 1
        ends = [*range(self.lags), self.lags - 1 + tail]
        windows = tuple((ends[lag] * width, ends[lag + 1] * width) for lag in range(self.lags))

        def edge(child: int, parent: int) -> Edge:
            effects = weights[child, parent]
            intervals, evidence, lag = None, None, int(np.abs(effects).argmax())
            if self.errors is not None and self.evidence is not None:
                margins = QUANTILE * np.atleast_1d(self.errors[child, parent])
                lows, highs = (effects - margins).tolist(), (effects + margins).tolist()
                intervals = tuple(zip(lows, highs, strict=True))
                each = self.evidence[child, parent]
                evidence, lag = float(np.sum(each)), int(np.argmax(each))
            interval = intervals[lag] if intervals else None
            names, effect = (self.labels[parent], self.labels[child]), float(effects[lag])
            p_value = None if self.p_values is None else float(self.p_values[child, parent])
            sizes = tuple(effects.tolist())
            found = Edge(*names, windows, effect, interval, evidence, sizes, intervals, p_value)
            if self.means is None:
                return found
            means = float(self.means[parent]), float(self.means[child])
            units = units_of(effects, *means, decay, float(self.clip), width)
            return dataclasses.replace(found, **units)

        roles = Role.EDGE if self.roles is None else np.asarray(self.roles)
        return [edge(*pair) for pair in np.argwhere(weights.any(axis=2) & (roles == role)).tolist()]

    @traceable
    def log_likelihoods(self, events: Events) -> Float[Array, "label"]:
        """Each label's log-likelihood in nats. Bins are laid from each start, and after gaps."""
        grid = self._grid(self._unbroken(events))
        return _sweep.log_likelihoods(self.dynamics(), grid, self.width)

    @traceable
    def rates_at(
        self, events: Events, sequence: Int[Array, "time"], elapsed: Int[Array, "time"]
    ) -> Float[Array, "time label"]:
        """The rates in the bins that hold the times."""
        events, sequence, elapsed = self._around(events, sequence, elapsed)
        count, grid = len(sequence), self._grid(events, sequence, elapsed)
        times = (
            namespace(each).resize(each, _rounded(count, 1024)) for each in (sequence, elapsed)
        )
        rates = _rate_slopes.rates(self.dynamics(), grid, self.width, *times)
        return namespace(rates).asarray(rates)[:count]

    def window_edges(
        self, events: Events, sequence: int, elapsed: int, lags: tuple[float, float]
    ) -> Int[np.ndarray, "2"]:
        """A window's first tick and the tick after its last, from the start of the sequence."""
        events, piece, within = self._around(events, np.array([sequence]), np.array([elapsed]))
        grid = self._grid(events)
        bins = grid.locate(piece, within) - np.rint(np.divide(lags[::-1], self.width)).astype(int)
        return grid.ruler.edges(bins) + (elapsed - within)

    def rate_paths(self, events: Events) -> Iterator[RatePath]:
        """Each label's rate, with a piece for each bin."""
        grid, dynamics = self._grid(self._unbroken(events)), self.dynamics()
        origins, _, owners = events.stretches
        sequence, bins = grid.observed()
        # An event stands for the clock step that it ends, so a piece ends at its bin's last step.
        phases = (events.clock_marks[owners] - origins)[sequence]
        starts, ends = (grid.ruler.edges(each) - 1 for each in (bins, bins + 1))
        starts, ends = (
            np.maximum(cut - (cut - phases) % events.grain, 0) for cut in (starts, ends)
        )
        ends = np.where(bins == grid.sizes[sequence] - 1, grid.lengths[sequence], ends)
        sequence, starts, ends = (column[starts < ends] for column in (sequence, starts, ends))
        offsets, size = np.asarray(origins)[sequence], _rounded(len(ends), 1024)
        times = pad(sequence, size, 0), pad(ends, size, 0)
        together = max(_RATES_AT_ONCE // size, 1)
        for first in range(0, len(self.labels), together):
            some = slice(first, first + together)
            part = dynamics._replace(weights=dynamics.weights[some], bias=dynamics.bias[some])
            for rates in traceable(_sweep.rates)(part, grid, self.width, *times).T:
                yield RatePath(offsets + starts, offsets + ends, rates[: len(ends)])

    @traceable
    def simulate(
        self, key: Array, duration: float, max_events: int, history: Events | None = None
    ) -> Events:
        """Draw events at each bin's rates. Bins are laid from the end of `history`."""
        self._refuse_covariates()
        dynamics = self.dynamics()
        if not is_traced(duration, self.width):
            check_cells(duration / self.width, len(self.labels))
        memory, origin = dynamics.blank(), np.zeros((3, 1), np.float32)
        if history is not None:
            if history.checked().ends.size != 1:
                raise InputError("the history must be a single sequence")
            past = dataclasses.replace(history, starts=history.ends, gaps=None)
            grid = self._grid(self._unbroken(past))
            memory, origin = _sweep.first_memory(dynamics, grid), end_parts(history)
        events = draw_events(key, dynamics, memory, self.width, duration, origin, max_events)
        return dataclasses.replace(events, labels=self.labels, dated=self.dated)

    def _reach(self, events: Events) -> int:
        """The ticks of history that can matter."""
        if is_traced(self.decay, self.width):
            return int(events.ends[-1])
        return int(events.to_ticks(np.float64(self.memory))) + 1

    def _unbroken(self, events: Events) -> Events:
        """The events with a sequence for each stretch between gaps."""
        return unbroken(events.plain(), self._reach(events)) if is_broken(events) else events

    def _around(
        self, events: Events, sequence: Array, elapsed: Array
    ) -> tuple[Events, Array, Array]:
        """Likewise for the stretches that hold some times, and those times within them.

        A time in a gap belongs to the history of the stretch that follows.
        """
        if not is_broken(events, sequence, elapsed):
            return events, sequence, elapsed
        starts, ends, owners = events.stretches
        ticks = events.starts[sequence].astype(np.int64) + elapsed
        own = np.searchsorted(owners, sequence), np.searchsorted(owners, sequence, "right") - 1
        chosen, pieces = np.unique(np.clip(np.searchsorted(ends, ticks), *own), return_inverse=True)
        within, earliest = ticks - starts[chosen][pieces], np.zeros(chosen.size, np.int64)
        np.minimum.at(earliest, pieces, within)
        events = unbroken(events.plain(), self._reach(events) - earliest, chosen)
        return events, pieces, within.astype(events.ticks.dtype)

    def _grid(self, events: Events, *others: Array) -> Grid:
        self._refuse_covariates()
        events = events.plain()
        if not is_traced(events):
            events = events.padded(_rounded(len(events), 4096), bucket(events.ends.size))
        if is_traced(self, events, others):
            events = jax.tree.map(jnp.asarray, events).checked()
        return lay_grid(events, self.width)

    def _refuse_covariates(self) -> None:
        if self.covariate_weights.size:
            raise InputError(
                "this model needs covariates, which events lack: use par.log_likelihood "
                "and par.simulate, which work on counts"
            )


def model(
    weights: Any,
    bias: Any,
    decay: Any = DECAY,
    clip: Any = CLIP,
    *,
    width: Any = 1,
    labels: Sequence[Label] | None = None,
    covariate_weights: Any = None,
) -> Model:
    """A model with given parameters. It works under `jit`, `vmap` and `grad`.

    Args:
        weights: [child, parent], or [child, parent, lag].
        bias: One for all nodes, or one each.
        decay: 0 for a memory of one bin.
        clip: None for no clipping.
        width: The length of a bin.
        labels: The nodes' names; by default 0, 1, ... Nodes are put in the order of their names.
        covariate_weights: [child, covariate].

    Example:
        >>> (edge,) = model([[0, 0], [0.3, 0]], 0).edges()
        >>> edge.parent, edge.child, edge.effect
        (0, 1, 0.3)
    """
    weights = as_floats(weights, "weights", None)
    if weights.ndim not in (2, 3) or weights.shape[0] != weights.shape[1] or not weights.size:
        raise InputError(f"weights must be [node, node] or [node, node, lag], not {weights.shape}")
    nodes, lags = len(weights), weights[0, 0].size
    bias = as_floats(bias, "bias", (nodes,))
    extra = np.zeros((nodes, 0)) if covariate_weights is None else covariate_weights
    extra = as_floats(extra, "covariate_weights", None)
    if extra.ndim != 2 or len(extra) != nodes:
        raise InputError(f"covariate_weights must be [node, covariate], not {extra.shape}")
    names, order = sorted_labels(labels, nodes)
    if order is not None:
        weights, bias, extra = weights[order][:, order], bias[order], extra[order]
    weights = weights.reshape(weight_shape(nodes, lags))
    settings = *as_memory(decay, clip), as_width(width)
    return Model(weights, bias, extra, *settings, labels=names, lags=lags)


def _rounded(size: int, least: int) -> int:
    """A bucket for a size. Small ones lie far apart, as padding costs less there than compiling."""
    return bucket(size, least, 4 if size <= _SMALL else 2)


def weight_shape(nodes: int, lags: int) -> tuple[int, ...]:
    """A single lag has no axis."""
    return (nodes, nodes) if lags == 1 else (nodes, nodes, lags)
