"""A case-control sample of times, on which one label's likelihood is cheap to maximise.

The *cases* are the label's events, and the *controls* are times drawn at a known density. Telling
them apart by logistic regression, with that density as an offset, estimates the same rates as the
point process's likelihood does (Baddeley et al., 2014). So the cost follows the label's own events.
The controls are a mixture, with one part uniform and one inside each window, so that even a window
which covers a millionth of the time has some.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int, UInt8

from jgem._context.offer import Offer
from jgem._context.variables import Variable
from jgem._pytree import Array
from jgem._search.cuts import Cuts
from jgem._search.survey import Survey
from jgem._windows.locate import take
from jgem._windows.loop import get, put

T = TypeVar("T")

CHUNK = 1024  # points that are worked on at once, few enough to stay in the cache
_LEAST_CONTROLS = 3  # chunks
_MOST_CHUNKS = 256
_MOST_IN_WINDOWS = 0.65  # of the controls
# Each control's place within its stratum. A regular pattern would resonate with a log's own period.
_JITTER = np.random.default_rng(0).random((2, CHUNK), np.float32)
_IRRATIONALS = np.sqrt(np.array([[2], [3]], np.float32))  # which shift it from chunk to chunk
_CERTAIN = 1e4  # the log odds of a spare point, which then adds nothing to any sum


class Sample(NamedTuple):
    """Chunks of cases, then chunks of controls, then chunks that are not in use.

    Attributes:
        ticks: Each point's time, on the recording clock; 0 for a spare point.
        sequences: Its sequence.
        counts: The parent's events within each cut's lag: first for the survey's scales.
        situations: The context's variables.
        log_density: The log density of controls, over the label's mean rate.
        densities: What an event in each window adds to that density.
        context: The context's log factor.
        totals: The scorer's sums over the windows.
        drive: The log factor that the scorer makes of them.
        case_chunks: How many chunks hold cases.
        chunks: How many are in use.
        offer: The tables that read the situations.
    """

    ticks: Int[Array, "chunk point"]
    sequences: Int[Array, "chunk point"]
    counts: Int[Array, "chunk row point"]
    situations: UInt8[Array, "chunk variable point"]
    log_density: Float[Array, "chunk point"]
    densities: Float[Array, "row"]
    context: Float[Array, "chunk point"]
    totals: Float[Array, "chunk 2 point"]
    drive: Float[Array, "chunk point"]
    case_chunks: Int[Array, ""]
    chunks: Int[Array, ""]
    offer: Offer

    @staticmethod
    @functools.partial(jax.jit, static_argnums=(1, 2))
    def empty(survey: Survey, chunks: int, slots: int) -> "Sample":
        """Room for so many chunks and windows."""

        def zeros(dtype: jnp.dtype, *axes: int) -> Array:
            return jnp.zeros((chunks, *axes, CHUNK), dtype)

        rows, real, none = survey.scales.size + slots, jnp.float32, jnp.int32(0)
        return Sample(
            *(zeros(survey.cases.dtype), zeros(jnp.int32), zeros(jnp.int32, rows)),
            *(zeros(jnp.uint8, survey.offer.rows), zeros(real), jnp.zeros(rows, real)),
            *(zeros(real), zeros(real, 2), zeros(real), none, none, survey.offer),
        )

    def fold(self, step: Callable[[Array, T], T], initial: T) -> T:
        """Apply `step(chunk, total)` to the chunks in use."""
        return lax.fori_loop(jnp.int32(0), self.chunks, step, initial)

    def is_case(self, chunk: Array) -> Bool[Array, ""]:
        """Whether a chunk holds cases."""
        return chunk < self.case_chunks

    def offset(self, chunk: Array) -> Float[Array, "point"]:
        """The log odds of a case, but for the windows."""
        return get(self.context, chunk) - get(self.log_density, chunk)

    def log_odds(self, chunk: Array) -> Float[Array, "point"]:
        """The fitted log odds of a case."""
        return self.offset(chunk) + get(self.drive, chunk)

    def within(self, chunk: Array, row: Array) -> Int[Array, "point"]:
        """A parent's events within one cut's lag."""
        return lax.dynamic_slice(self.counts, (chunk, row, jnp.int32(0)), (1, 1, CHUNK))[0, 0]

    def window_counts(self, chunk: Array, cuts: Cuts) -> Int[Array, "window point"]:
        """The parents' events in some windows. Spare slots hold any numbers."""
        within, rows = get(self.counts, chunk), cuts.rows
        below = jnp.where(cuts.opens[:, None], 0, take(within, jnp.roll(rows, 1)))
        return jnp.maximum(take(within, rows) - below, 0)


def log_likelihood(is_case: Array, log_odds: Array) -> Float[Array, "point"]:
    """Each point's term of the logistic likelihood."""
    against = jnp.where(is_case, -log_odds, log_odds)
    # This is softplus, in operations that a CPU vectorises.
    return -jnp.maximum(against, 0) - jnp.log(1 + jnp.exp(-jnp.abs(against)))


def chunks_for(events: int) -> int:
    """The chunks that any label of a log may need. A label with more events than fit is thinned."""
    return min(4 * -(-events // CHUNK) + _LEAST_CONTROLS + 1, _MOST_CHUNKS)


def count_cases(survey: Survey, child: Array) -> Int[Array, ""]:
    """A label's events that count as evidence."""
    return survey.firsts[child + 1] - survey.firsts[child]


def draw(
    survey: Survey, child: Array, cuts: Cuts, sample: Sample, controls: Array, limit: Array
) -> tuple[Cuts, Sample]:
    """Fill a sample's arrays for these windows, but for the context and the scorer's sums.

    It takes at most `limit` cases. The points are stratified with a fixed jitter, so the
    same log always gives the same sample.
    """
    timeline, scales = survey.timeline, survey.scales.size
    after_any = Cuts.empty(scales, cuts.lags.dtype)
    after_any = after_any._replace(
        parents=0 * after_any.rows + timeline.any_label, lags=survey.scales
    )
    parts = jax.tree.map(lambda *fields: jnp.concatenate(fields), after_any, cuts)
    lo = jnp.concatenate([after_any.lo, cuts.lo])
    opens = jnp.concatenate([after_any.opens, cuts.opens])
    sizes = take(timeline.index.sizes, parts.parents)
    # A lasting parent's window has no fixed lags, and so no controls of its own.
    has_lags = parts.used & (take(timeline.spans, parts.parents) == 0)
    volumes = jnp.where(has_lags, sizes * (parts.lags - lo).astype(jnp.float32), 0)

    room, events = sample.ticks.shape[0], count_cases(survey, child)
    most = (room / (1 + jnp.minimum(controls, _LEAST_CONTROLS))).astype(jnp.int32)
    cases = jnp.minimum(
        jnp.minimum(events, limit).astype(jnp.int32),
        jnp.minimum(most, room - _LEAST_CONTROLS) * CHUNK,
    )
    case_chunks = -(-cases // CHUNK)
    control_chunks = jnp.round(cases * controls / CHUNK).astype(jnp.int32)
    control_chunks = jnp.clip(control_chunks, _LEAST_CONTROLS, room - case_chunks)
    sample = sample._replace(case_chunks=case_chunks, chunks=case_chunks + control_chunks)
    points = jnp.arange(CHUNK, dtype=jnp.int32)

    def allot(hits: Array) -> tuple[Array, Array]:
        """The controls in each window, and the ticks between two uniform ones."""
        excess = jnp.maximum(hits + cases * jnp.expm1(-volumes / survey.observed), 0) * (
            volumes > 0
        )
        # Square roots give a rare window enough controls for its own weight.
        shares = jnp.sqrt(excess) / jnp.maximum(jnp.sqrt(excess).sum(), 1e-9)
        budget = (control_chunks * CHUNK).astype(jnp.float32)
        wanted = excess * budget / jnp.maximum(cases, 1)
        numbers = jnp.minimum(wanted, _MOST_IN_WINDOWS * budget * shares).astype(jnp.int32)
        uniform = (control_chunks * CHUNK - numbers.sum(dtype=jnp.int32)).astype(lo.dtype)
        return numbers, timeline.observed.total // uniform + 1

    def case_ticks(chunk: Array, _: Array) -> tuple[Array, Array]:
        place = chunk * CHUNK + points
        skipped = (place * ((events - cases) / jnp.maximum(cases, 1))).astype(jnp.int32)
        ticks = jnp.where(
            place < cases, take(survey.cases, survey.firsts[child] + place + skipped), 0
        )
        return ticks, ticks

    def control_ticks(chunk: Array, hits: Array) -> tuple[Array, Array]:
        numbers, spacing = allot(hits)
        bounds, place = jnp.cumsum(numbers, dtype=jnp.int32), (chunk - case_chunks) * CHUNK + points
        part = jnp.searchsorted(bounds, place, side="right", method="scan_unrolled")
        place -= take(jnp.pad(bounds, (1, 0)), part)
        one, other = (_JITTER + chunk.astype(jnp.float32) * _IRRATIONALS % 1) % 1
        uniform = timeline.observed.tick_after(place * spacing + (one * spacing).astype(lo.dtype))
        event = ((place + other) / take(numbers, part) * take(sizes, part)).astype(jnp.int32)
        guards = take(take(timeline.index.guards, parts.parents), part)
        source = take(timeline.index.by_label, guards + 1 + event)
        ticks = source + take(lo, part) + (one * take(parts.lags - lo, part)).astype(lo.dtype) + 1
        is_uniform = part == bounds.size
        return jnp.where(is_uniform, uniform, ticks), jnp.where(is_uniform, uniform, source)

    def fill(chunk: Array, carry: tuple[Sample, Array]) -> tuple[Sample, Array]:
        sample, hits = carry
        ticks, sources = lax.cond(chunk < case_chunks, case_ticks, control_ticks, chunk, hits)
        sequence = timeline.sequences.containing(jnp.clip(sources - 1, 0, timeline.last))
        starts, ends, floors = (take(field, sequence) for field in timeline.sequences[:3])
        observed = (starts < ticks) & (ticks <= ends)
        observed &= ~timeline.observed.hides(jnp.clip(ticks - 1, 0, timeline.last))
        ticks += (take(survey.marks, sequence) - ticks) % survey.grain
        ticks = jnp.where(observed, jnp.minimum(ticks, ends), 0)
        now = jnp.maximum(ticks - 1, floors)

        def count(row: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            counts, hits, latest, below = carry
            parent = parts.parents[row]
            latest = lax.cond(
                opens[row], lambda: timeline.slots(parent, now, floors), lambda: latest
            )
            oldest = timeline.slots(parent, now - parts.lags[row], floors)
            within = timeline.held(parent, latest, oldest)
            holds = (within > jnp.where(opens[row], 0, below)) & (chunk < case_chunks)
            counts = lax.dynamic_update_slice(
                counts, within[None, None], (chunk, row, jnp.int32(0))
            )
            return counts, put(hits, row, hits[row] + holds.sum(dtype=jnp.int32)), latest, within

        start = sample.counts, hits, 0 * points, 0 * points
        counts, hits, _, _ = lax.fori_loop(jnp.int32(0), scales + cuts.size, count, start)
        situations, _ = timeline.situations.after(np.zeros(len(Variable), bool), now, sequence)
        return sample._replace(
            ticks=put(sample.ticks, chunk, ticks),
            sequences=put(sample.sequences, chunk, sequence),
            counts=counts,
            situations=put(sample.situations, chunk, situations),
        ), hits

    sample, hits = sample.fold(fill, (sample, jnp.zeros_like(volumes)))
    numbers, spacing = allot(hits)
    # A thinned label's cases come at its mean rate times the share that was kept.
    mean_rate = jnp.maximum(cases, 1) / survey.observed
    densities = numbers / jnp.maximum(volumes, 1) / mean_rate
    # The counts are cumulative within a parent, so each is weighed by a difference.
    closes = jnp.concatenate([after_any.closes, cuts.closes])

    def weigh(chunk: Array, logs: Array) -> Array:
        def add(row: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            within = sample.within(chunk, row)
            return carry[0] + densities[row] * (within - carry[1]), within * ~closes[row]

        uniform = jnp.full(CHUNK, 1 / (spacing * mean_rate), jnp.float32)
        density, _ = lax.fori_loop(jnp.int32(0), scales + cuts.size, add, (uniform, 0 * points))
        spare = jnp.where(sample.is_case(chunk), -_CERTAIN, _CERTAIN)
        return put(logs, chunk, jnp.where(get(sample.ticks, chunk) > 0, jnp.log(density), spare))

    sample = sample._replace(
        log_density=sample.fold(weigh, sample.log_density), densities=densities
    )
    return cuts._replace(rows=scales + jnp.arange(cuts.rows.size, dtype=jnp.int32)), sample
