"""An event log, held as integer ticks on one timeline."""

import dataclasses
from collections.abc import Sequence
from typing import Self, TypeAlias

import jax
import numpy as np
from jaxtyping import Float, Int

from jgem._errors import InputError
from jgem._host import aliased, is_traced, namespace, pad
from jgem._pytree import Array, pytree, static

Label: TypeAlias = str | int


def never(dtype: np.dtype) -> int:
    """A tick later than any timeline ends. Two such values can be added without overflow."""
    return (1 << (8 * np.dtype(dtype).itemsize - 2)) - 1


def find_label(labels: Sequence[Label], label: Label) -> int:
    """A label's place, by name."""
    try:
        return list(map(str, labels)).index(str(label))
    except ValueError:
        raise InputError(f"{label!r} is not one of the labels") from None


def split_origins(origins: Float[Array, "sequence"]) -> Float[Array, "part sequence"]:
    """Write float64 times as exact sums of three float32, which `jit` cannot truncate."""
    rest = np.asarray(origins, np.float64)
    parts = []
    for _ in range(3):
        parts.append(rest.astype(np.float32))
        rest = rest - parts[-1]
    return np.stack(parts)


@pytree
class Covariates:
    """Step functions on a timeline. Each sequence has a row at its floor.

    Attributes:
        ticks: The tick after which each row holds, sorted.
        values: Each row's numbers. A category is held as its place in `categories`.
        names: The covariates' names.
        categories: Each covariate's categories, or nothing if it is a number.
    """

    ticks: Int[Array, "change"]
    values: Float[Array, "change covariate"]
    names: tuple[str, ...] = static()
    categories: tuple[tuple[str, ...], ...] = static()


@pytree
class Events:
    """Labelled events in one or more sequences. Build it with `read_events` or a `from_` function.

    The sequences lie end to end on one timeline that begins at tick 0. Sequence `q` holds the
    events in `(ends[q - 1], ends[q]]` and is observed on `(starts[q], ends[q]]`; its events at or
    before `starts[q]` are history. Every real sequence takes at least one tick of the timeline.
    An event at tick `t` sees the state that holds on `(t - 1, t]`.

    Batches and simulations under `jit` are padded: spare events have the tick `never(dtype)` and
    the code `len(labels)`, and spare sequences start and end where the last real one ends.

    Attributes:
        ticks: Each event's place on the timeline, sorted; ties are sorted by code.
        codes: Each event's index into `labels`, as int32.
        starts: The tick after which each sequence is observed.
        ends: The last tick of each sequence.
        leads: The ticks by which `split` or the like has moved each start, and otherwise 0.
        origin_parts: `origins`, as `split_origins` writes them.
        tick: The length of a tick in the user's unit.
        step: The ticks in one step of the recording clock, or 0 if time is continuous. Ticks are
            finer than the clock where there is room, so a window may end between two steps.
        status: `Status.OK`, unless a simulation under `jit` was cut short.
        labels: The sorted label names. Every label axis follows them.
        sequences: The sequences' names, or nothing if they are just numbered.
        dated: Whether times are dates, held as seconds from the Unix epoch.
        zoned: Whether those dates had a time zone or offsets. They are then held in UTC.
        wide: Whether the ticks need 64 bits.
        notes: What the reader chose or dropped, a line each.
        zone: The zone in which dates without one are read, if `timezone=` named it.
        gaps: Sorted intervals `(lo, hi]` that were not observed, each after its sequence's start.
            Events in them are history. Spare ones are empty, and lie at the last tick.
        gaps_inferred: Whether the reader found the gaps, and the user did not give them.
        marks: A number on each event.
        spans: The ticks that each event lasts; `never(dtype)` if it has not ended.
        topology: The pairs of sequences that are linked, by position.
        covariates: What else is known at each time.
    """

    ticks: Int[Array, "event"]
    codes: Int[Array, "event"]
    starts: Int[Array, "sequence"]
    ends: Int[Array, "sequence"]
    leads: Int[Array, "sequence"]
    origin_parts: Float[Array, "part sequence"]
    tick: Float[Array, ""]
    step: Int[Array, ""]
    status: Int[Array, ""]
    labels: tuple[Label, ...] = static()
    sequences: tuple[Label, ...] = static(default=())
    dated: bool = static(default=False)
    zoned: bool = static(default=False)
    wide: bool = static(default=False)
    notes: tuple[str, ...] = static(default=())
    zone: str | None = static(default=None)
    gaps: Int[Array, "gap 2"] | None = None
    gaps_inferred: bool = static(default=False)
    marks: Float[Array, "event"] | None = None
    spans: Int[Array, "event"] | None = None
    topology: Int[Array, "pair 2"] | None = None
    covariates: Covariates | None = None

    def __len__(self) -> int:
        return self.ticks.shape[-1]

    def __repr__(self) -> str:
        if not isinstance(self.ticks, np.ndarray) or self.ticks.ndim != 1:
            return f"Events(labels={self.labels}, ticks={getattr(self.ticks, 'shape', None)})"
        clock = "continuous time" if self.resolution is None else f"clock {self.resolution:.6g}"
        return (
            f"Events({len(self):,} events, {len(self.labels):,} labels, "
            f"{self.ends.size:,} sequences, duration {self.duration:.6g}, {clock})"
        )

    @property
    def duration(self) -> Float[Array, ""]:
        """The observed time of all sequences together, in the user's unit."""
        ticks = (self.ends - self.starts).sum(axis=-1)
        if self.gaps is not None:
            ticks = ticks - (self.gaps[..., 1] - self.gaps[..., 0]).sum(axis=-1)
        return ticks * self.tick

    @property
    def stretches(self) -> tuple[Int[Array, "stretch"], ...]:
        """The intervals `(starts, ends]` between gaps, and the sequence of each. Some are empty."""
        xp = namespace(self.starts, self.ends, self.gaps)
        if self.gaps is None:
            return self.starts, self.ends, xp.arange(self.ends.size, dtype=np.int32)
        starts = xp.sort(xp.concatenate([self.starts, self.gaps[:, 1]]))
        ends = xp.sort(xp.concatenate([self.ends, self.gaps[:, 0]]))
        return starts, ends, xp.searchsorted(self.ends, ends).astype(np.int32)

    @property
    def extras(self) -> tuple[str, ...]:
        """What the events carry besides times and labels, in words."""
        fields = self.topology, self.covariates, self.marks, self.spans
        words = "a topology", "covariates", "marks", "durations"
        return tuple(word for word, field in zip(words, fields, strict=True) if field is not None)

    @property
    def resolution(self) -> float | None:
        """One step of the recording clock in the user's unit, or None if time is continuous."""
        return float(f"{float(self.tick) * int(self.step):.15g}") if self.step else None

    @property
    def grain(self) -> int:
        """The ticks between times that the log can tell apart: a step of its clock, or one."""
        return max(int(self.step), 1)

    @property
    def sequence_names(self) -> tuple[Label, ...]:
        """The sequences' names, which are their positions if they have none."""
        return self.sequences or tuple(range(self.ends.size))

    @property
    def origins(self) -> Float[np.ndarray, "sequence"]:
        """The time, in the user's unit, after which each sequence is observed."""
        return np.asarray(self.origin_parts, np.float64).sum(axis=-2)

    @property
    def floors(self) -> Int[Array, "sequence"]:
        """The tick after which each sequence's events lie, history included."""
        xp = namespace(self.ends)
        return xp.concatenate([xp.zeros_like(self.ends[:1]), self.ends[:-1]])

    @property
    def clock_marks(self) -> Int[np.ndarray, "sequence"]:
        """A tick on each sequence's recording clock: that of its first event."""
        first = np.searchsorted(self.ticks, self.floors, side="right")
        return self.ticks.take(first, mode="clip") if len(self) else self.starts

    @property
    def sequence_codes(self) -> Int[np.ndarray, "event"]:
        """Each event's sequence, by position. Like `scored` and `times`, it omits padding."""
        sizes = np.diff(np.searchsorted(self.ticks, self.ends, side="right"), prepend=0)
        return np.repeat(np.arange(sizes.size, dtype=np.int32), sizes)

    @property
    def scored(self) -> Array:
        """Which events were observed, as opposed to being history."""
        scored = self._elapsed(self.sequence_codes) > 0
        if self.gaps is not None:
            scored &= np.searchsorted(np.ravel(self.gaps), self.ticks[: scored.size]) % 2 == 0
        return scored

    @property
    def times(self) -> Float[np.ndarray, "event"]:
        """Each event's time in the user's unit."""
        sequence = self.sequence_codes
        return self.origins[sequence] + self._elapsed(sequence) * float(self.tick)

    @property
    def until(self) -> Float[np.ndarray, "event"] | None:
        """When each event ended, in the user's unit, or NaN if it has not. None if not known."""
        if self.spans is None:
            return None
        has_ended = self.spans < never(self.spans.dtype)
        return np.where(has_ended, self.times + self.spans * float(self.tick), np.nan)

    def _elapsed(self, sequence: Int[np.ndarray, "event"]) -> Int[np.ndarray, "event"]:
        return np.asarray(self.ticks)[: sequence.size] - np.asarray(self.starts)[sequence]

    def to_ticks(self, lags: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
        """The whole ticks within each lag. A lag within rounding of a tick reaches it."""
        xp = namespace(self, lags)
        dtype = self.ticks.dtype
        per_step = xp.maximum(self.step, 1)
        lags = xp.asarray(lags)
        lags = lags.astype(xp.result_type(lags.dtype, xp.float32))
        # Whole steps are counted apart from the rest, which keeps them exact in float32.
        steps = xp.minimum(lags / (self.tick * per_step), never(dtype) // 2 // per_step * 2)
        slack = 4 * max(xp.finfo(lags.dtype).eps, xp.finfo(steps.dtype).eps) * steps
        nearest = xp.round(steps)
        on_clock = xp.abs(steps - nearest) <= slack
        whole = xp.where(on_clock, nearest, xp.floor(steps))
        rest = xp.where(on_clock, 0, xp.floor((steps - whole + slack) * per_step))
        ticks = whole.astype(dtype) * per_step + rest.astype(dtype)
        return xp.minimum(ticks, never(dtype)).astype(dtype)

    def to_lag(self, ticks: int) -> float:
        """The inverse of `to_ticks`, free of a decimal clock's rounding: 0.3, not 3 * 0.1."""
        exact = ticks * float(self.tick)
        short = float(f"{exact:.15g}")
        return short if self.to_ticks(np.float64(short)) == ticks else exact

    def checked(self) -> Self:
        """Refuse what compiled code would get wrong without a sign: lost bits, or a whole batch.

        Host code calls this inside `full_precision`.
        """
        if self.ticks.ndim != 1:
            raise InputError("these events are a batch: map over them with jax.vmap, or unstack")
        if self.wide and jax.dtypes.canonicalize_dtype(self.ticks.dtype) != np.int64:
            raise InputError(
                "these events need 64-bit ticks, which JAX has cut to 32: call this outside jit, "
                "wrap the outermost call in jax.enable_x64(True), or use a coarser resolution="
            )
        return self

    def relabelled(self, labels: Sequence[Label]) -> Self:
        """The same events with codes into other labels, matched by name."""
        if tuple(labels) == self.labels:
            return self
        known = {str(label): code for code, label in enumerate(labels)}
        unknown = [label for label in self.labels if str(label) not in known]
        if unknown:
            shown = ", ".join(map(repr, unknown[:5])) + (", ..." if len(unknown) > 5 else "")
            raise InputError(f"the events have labels that the model lacks: {shown}")
        recode = np.array([*(known[str(label)] for label in self.labels), len(labels)], np.int32)
        codes = namespace(self.codes).asarray(recode)[self.codes]
        return dataclasses.replace(self, codes=codes, labels=tuple(labels))

    def plain(self) -> Self:
        """The same events without a topology, covariates, marks or durations."""
        return dataclasses.replace(self, marks=None, spans=None, topology=None, covariates=None)

    def selected(self, chosen: Int[np.ndarray, "chosen"] | slice) -> Self:
        """Just some of the events, on the same timeline, on the host."""
        fields = {name: getattr(self, name) for name in ("ticks", "codes", "marks", "spans")}
        return dataclasses.replace(
            self, **jax.tree.map(lambda field: np.asarray(field)[chosen], fields)
        )

    def retyped(self, dtype: np.dtype | type) -> Self:
        """The same events, which have no padding, in a type of tick that has room for them."""
        names = "ticks", "starts", "ends", "leads", "step", "gaps", "spans"
        fields = {name: getattr(self, name) for name in names}
        fields = jax.tree.map(lambda field: np.asarray(field).astype(dtype)[()], fields)
        if self.spans is not None:
            fields["spans"][self.spans >= never(self.spans.dtype)] = never(np.dtype(dtype))
        if (known := self.covariates) is not None:
            fields["covariates"] = dataclasses.replace(known, ticks=known.ticks.astype(dtype))
        return dataclasses.replace(self, **fields, wide=np.dtype(dtype) == np.int64)

    def padded(self, events: int, sequences: int, gaps: int | None = None) -> Self:
        """The same events in arrays of the given sizes, without their marks and durations."""
        spare = self.gaps
        if gaps is not None:
            spare = np.zeros((0, 2), self.ends.dtype) if spare is None else spare
            spare = pad(spare.T, gaps, self.ends[-1]).T
        return dataclasses.replace(
            self,
            ticks=pad(self.ticks, events, never(self.ticks.dtype)),
            codes=pad(self.codes, events, len(self.labels)),
            starts=pad(self.starts, sequences, self.ends[-1]),
            ends=pad(self.ends, sequences, self.ends[-1]),
            leads=pad(self.leads, sequences, 0),
            origin_parts=pad(self.origin_parts, sequences, 0),
            gaps=spare,
            marks=None,
            spans=None,
        )

    def trimmed(self) -> Self:
        """The same events without padding, on the host."""
        real = slice(np.count_nonzero(np.asarray(self.codes) < len(self.labels)))
        kept = slice(np.searchsorted(self.ends, self.ends[-1]) + 1)
        gaps = np.zeros((0, 2)) if self.gaps is None else np.asarray(self.gaps)
        gaps = gaps[gaps[:, 0] < gaps[:, 1]]
        return dataclasses.replace(
            self.selected(real),
            starts=np.asarray(self.starts)[kept],
            ends=np.asarray(self.ends)[kept],
            leads=np.asarray(self.leads)[kept],
            origin_parts=np.asarray(self.origin_parts)[:, kept],
            gaps=gaps if gaps.size else None,
        )


def refuse_extras(events: Events, who: str, tolerated: tuple[str, ...] = ()) -> Events:
    """The plain events, unless they carry something that `who` would lose without a sign."""
    if unusable := [extra for extra in events.extras if extra not in tolerated]:
        raise InputError(
            f"{who} cannot use {' or '.join(unusable)}: call jgem.learn or tgem.learn outside "
            "jit, or pass events.plain() to leave that out"
        )
    return events.plain()


def require_events(events: object) -> Events:
    """Refuse anything else, such as the path or the frame that they were to be read from."""
    if not isinstance(events, Events):
        raise InputError(
            f"expected Events, not {type(events).__name__}: build them with jgem.read_events, "
            "jgem.from_frame, jgem.from_arrays or jgem.from_lists"
        )
    return events


def as_events(events: Events) -> Events:
    """One log, without padding unless it is traced."""
    events = aliased(require_events(events).checked())
    return events if is_traced(events) else events.trimmed()
