"""Search every label of a log: in threads on the host, and in turn under a caller's `jit`."""

import functools
import queue
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from jgem._context.binning import label_sizes
from jgem._context.offer import CELLS, Offer
from jgem._context.sequences import longest_silences
from jgem._context.tables import Context, with_cases
from jgem._context.variables import Bins
from jgem._errors import InputError
from jgem._events.events import Events, as_events, refuse_extras, require_events
from jgem._events.sources import Sources
from jgem._host import compiling_once, is_traced, namespace, pad
from jgem._mesh.dealing import dealt
from jgem._mesh.devices import flat, from_each_process
from jgem._model import Role
from jgem._pytree import Array
from jgem._rates.layout import standardised, with_situations
from jgem._search.backfit import Tables
from jgem._search.label import Outcome, fit_order, search_label
from jgem._search.options import Options, Request, check_options
from jgem._search.prices import Task
from jgem._search.sample import Sample, chunks_for
from jgem._search.scorer import Scorer
from jgem._search.survey import Survey, survey_log
from jgem._search.verdicts import p_values, pair_roles
from jgem._status import Status, raise_unless_ok
from jgem._windows.windows import UNUSED, Windows

_TOGETHER = 2.0  # standard errors of excess that a link must show by itself
_LEAST_FOR_ACTIVITY = 5  # labels; with fewer, "any label" is little more than one of them


class Found(NamedTuple):
    """What the search found in a log, with a leading axis for the labels.

    Attributes:
        request: What was asked.
        survey: The indexed log.
        outcomes: Each label's own.
        windows: Their windows, in the user's unit. The parent `len(labels)` is any label.
        sources: The streams that the parents after it stand for, if there are any.
        context: The context, if any.
        penalty: The prices of each label's windows and context.
        status: A `Status` code.
    """

    request: Request
    survey: Survey
    outcomes: Outcome
    windows: Windows
    sources: Sources | None
    context: Context | None
    penalty: Float[Array, "label"]
    status: Int[Array, ""]

    @property
    def hurdles(self) -> Float[Array, "label"]:
        """The standard errors that an effect needed to pay for its edge."""
        return (2 * (self.outcomes.prices.window + self.outcomes.prices.parent)) ** 0.5

    def judge(self, evidence: Float[Array, "label window"]) -> tuple[Array, Array]:
        """Each window's parent's role and p-value, given its evidence in nats."""
        request, parents, xp = self.request, self.windows.parents, namespace(self.windows, evidence)
        labels, slots = parents.shape
        scores, excesses, tries = (field[:, :slots] for field in self.outcomes.onsets)
        # Choosing a window's end is worth a second try, for the end is tested too. Only one that
        # lies at the horizon was not chosen.
        at_horizon = self.outcomes.fitted.cuts.lags >= xp.asarray(self.survey.horizon)
        tries = 2 * tries - ((parents[..., None] == parents[:, None]) & at_horizon[:, None]).any(-1)
        price = (self.hurdles**2 / 2)[:, None]
        by_window = p_values(scores, tries, evidence, price, xp.asarray(self.survey.octaves))
        is_label = (parents != UNUSED) & (parents != labels)
        children = np.arange(labels)[:, None]
        columns = xp.where(is_label, (parents - (parents > labels)) % labels, labels)
        # A pair has as many chances as it has sources with windows (Bonferroni's correction).
        opens = (self.windows.lo == 0) & is_label
        by_window *= ((columns[..., None] == columns[:, None]) & opens[:, None]).sum(axis=-1)
        by_window = xp.where(is_label, xp.minimum(by_window, 1), 1)
        if xp is np:
            np.minimum.at(by_pair := np.ones((labels, labels + 1)), (children, columns), by_window)
        else:
            by_pair = xp.ones((labels, labels + 1)).at[children, columns].min(by_window)
        masks = request.allowed, request.required, request.is_input
        roles = pair_roles(by_pair[:, :labels], *masks, request.fdr, request.acyclic)
        roles = pad(roles, labels + 1, int(Role.CONTEXT))
        roles = roles[children, columns]
        # Of an edge's sources, the surest is reported, and any other that is sure by itself.
        unsure = by_window > xp.maximum(by_pair[children, columns], request.fdr)
        roles = xp.where((roles == Role.EDGE) & unsure, int(Role.CONTEXT), roles)
        # A window that only corrects other windows is no sign that two labels go together.
        roles = xp.where((roles == Role.LINK) & (excesses < _TOGETHER), int(Role.CONTEXT), roles)
        return roles.astype(np.int8), by_window


def checked(events: Events, options: Options) -> tuple[Events, Request]:
    """A log that can be learned from, and the options. Call it inside `traceable`."""
    events = as_events(require_events(events))
    request = check_options(events, options)
    if is_traced(events):
        events = refuse_extras(events, "learn under jit or vmap")
    else:
        raise_unless_ok(events.status)
        if not len(events) or events.duration <= 0:
            raise InputError("there is nothing to learn from: no events, or no observed time")
    return events, request


def search(
    scorer: Scorer,
    events: Events,
    request: Request,
    sizes: tuple[int, ...],
    mesh: Mesh | None,
    activity: bool = True,
) -> Found:
    """Find each label's windows, context and onsets.

    Args:
        scorer: The model.
        events: The log.
        request: The options.
        sizes: The slots for windows to try in turn, for a label that runs out of them.
        mesh: The devices among which to deal out the labels, if not just the default one.
        activity: Whether the model can have a window on any label.
    """
    sources, labels, settings = Sources.of(events), len(events.labels), request.settings
    plain, copies = standardised(events, sources), 1 + len(sources.names if sources else ())
    survey, bins = survey_log(events, plain, sources, request.horizon)
    has_activity = activity and request.context and labels >= _LEAST_FOR_ACTIVITY
    masks = np.tile(request.allowed, copies), request.required
    allowed, required = (pad(mask, len(plain.labels) + 1, False) for mask in masks)
    allowed[:, -1] = has_activity & ~request.is_input
    tasks = Task(
        np.arange(labels, dtype=np.int32),
        allowed,
        required,
        np.full(labels, labels, np.int32),
        np.full(labels, labels * copies, np.int32),
        np.full(labels, request.context),
        np.full(labels, request.max_windows or sizes[-1], np.int32),
    )
    chunks, mesh = chunks_for(len(plain)), _shared_mesh(mesh, events)

    def for_labels(work: Callable, survey: Survey, own: Any, slots: int, what: str) -> Any:
        memory = functools.partial(Sample.empty, chunks=chunks, slots=slots)
        if is_traced(survey, weights, own):
            return jax.lax.scan(
                lambda spare, one: work(survey, one, spare)[::-1], memory(survey), own
            )[1]
        return _on_host(work, survey, own, memory, weights, mesh, what, request.progress)

    def find(survey: Survey, task: Task, sample: Sample) -> tuple[Outcome, Sample]:
        return search_label(scorer, survey, task, settings, sample)

    traced, weights = is_traced(survey, settings), label_sizes(events)
    for slots in sizes:
        outcomes = for_labels(find, survey, tasks, slots, "Learning")
        if traced or not (outcomes.crowded & (tasks.room > slots)).any():
            break

    if request.context and (traced or outcomes.follows_order.any()):
        timeline = with_situations(survey.timeline, events, plain, bins, reads_order=True)
        ordered = survey._replace(timeline=timeline)

        def follow(
            survey: Survey, own: tuple[Task, Outcome], sample: Sample
        ) -> tuple[Outcome, Sample]:
            task, outcome = own

            def fit() -> tuple[Outcome, Sample]:
                return fit_order(scorer, survey, task, settings, outcome, sample)

            if traced:
                return jax.lax.cond(outcome.follows_order, fit, lambda: (outcome, sample))
            return fit() if outcome.follows_order else (outcome, sample)

        outcomes = for_labels(follow, ordered, (tasks, outcomes), slots, "Fitting the order")
    return _gather(events, request, survey, bins, sources, outcomes)


def _on_host(
    work: Callable,
    survey: Survey,
    own: Any,
    memory: Callable[[Survey], Sample],
    weights: Array,
    mesh: Mesh | None,
    what: str,
    progress: bool,
) -> Any:
    """Stack `work(survey, own[label], sample)`. Each sample's memory serves label after label."""
    devices = [None] if mesh is None else mesh.local_devices
    surveys = {device: jax.device_put(survey, device) for device in devices}
    spares: dict[Any, queue.SimpleQueue] = {device: queue.SimpleQueue() for device in devices}
    work, memory = compiling_once(work), compiling_once(memory)

    def run(label: int, device: Any) -> Any:
        try:
            sample = spares[device].get_nowait()
        except queue.Empty:
            sample = jax.device_put(memory(surveys[device]), device)
        result, sample = work(surveys[device], jax.tree.map(lambda leaf: leaf[label], own), sample)
        spares[device].put(jax.block_until_ready(sample))
        return result

    # The busiest labels go first, so that no core is left with one of them at the end.
    order = np.argsort(-np.asarray(weights), kind="stable")
    results = dealt(run, order, mesh, what, progress)
    return jax.tree.map(lambda leaf: leaf[np.argsort(order)], results)


def _shared_mesh(mesh: Mesh | None, events: Events) -> Mesh | None:
    """The mesh as one row, once it is known that all its processes have the same log."""
    if mesh is None:
        return None
    if is_traced(events):
        raise InputError("mesh= works outside jit and vmap: jgem.vmap_on spreads a batch")
    mesh = flat(mesh)
    digest = zlib.crc32(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(events)))
    if len(set(from_each_process(digest, mesh))) > 1:
        raise InputError("with mesh=, every process must pass the same whole log")
    return mesh


def _gather(
    events: Events,
    request: Request,
    survey: Survey,
    bins: Bins,
    sources: Sources | None,
    outcomes: Outcome,
) -> Found:
    xp, labels, cuts = namespace(outcomes), len(events.labels), outcomes.fitted.cuts
    if xp is np:
        cuts = jax.tree.map(lambda field: field[:, : cuts.used.sum(axis=1).max()], cuts)
        outcomes = outcomes._replace(fitted=outcomes.fitted._replace(cuts=cuts))
        hi = np.vectorize(events.to_lag, [float])(cuts.lags)
    else:
        hi = cuts.lags * events.tick
    opens = cuts.parents != xp.pad(cuts.parents, ((0, 0), (1, 0)), constant_values=UNUSED)[:, :-1]
    lo = xp.where(cuts.used & ~opens, xp.roll(hi, 1, axis=1), 0)
    prices = outcomes.prices.window * cuts.used.sum(axis=1)
    prices += outcomes.prices.parent * (cuts.used & opens).sum(axis=1)
    status = xp.where(outcomes.crowded.any(), int(Status.MAX_WINDOWS), int(Status.OK))
    is_any = cuts.parents == survey.timeline.any_label
    parents = xp.where(is_any, labels, cuts.parents + (cuts.parents >= labels)).astype(np.int32)
    return Found(
        request,
        survey,
        outcomes,
        Windows(parents, lo, hi),
        sources and sources.keeping(parents),
        with_cases(_context(events, bins, outcomes.tables), events) if request.context else None,
        prices + outcomes.tables.penalties.sum(axis=1),
        xp.where(events.status != 0, events.status, status).astype(np.int32)[()],
    )


def _context(events: Events, bins: Bins, tables: Tables) -> Context | None:
    """The tables, with each label's used ones first."""
    xp, sequences, offer = namespace(tables), events.ends.size, Offer.of(bins)
    used: Bool[Array, "label table"] = tables.penalties[:, :-1] > 0
    order = xp.argsort(~used, axis=1, stable=True)
    used = xp.take_along_axis(used, order, axis=1)
    if xp is np:
        order, used = (field[:, : used.sum(axis=1).max()] for field in (order, used))
    has_levels = sequences > 1 and (xp is not np or tables.penalties[:, -1].any())
    # Linked sequences are the same devices in any log, so their names alone tell their levels.
    silences = longest_silences(events) if has_levels and events.topology is None else None
    context = Context(
        bins,
        xp.asarray(offer.variables)[order] * used[..., None],
        xp.asarray(offer.strides)[order] * used,
        xp.take_along_axis(tables.values[:, :-1, :CELLS], order[..., None], axis=1),
        *(
            (tables.values[:, -1, :sequences], silences, events.sequence_names)
            if has_levels
            else ()
        ),
    )
    return context.trimmed() if xp is np else jax.tree.map(jnp.asarray, context)
