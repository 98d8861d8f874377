"""The boundary between the host layer and the compiled core."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

from jgem._pytree import Array

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


def is_traced(*values: Any) -> bool:
    """Whether any leaf of the values belongs to a caller's `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def namespace(*values: Any) -> Any:
    """`jax.numpy` for traced values, and NumPy for concrete ones, which then compile nothing."""
    return jax.numpy if is_traced(*values) else np


@contextmanager
def full_precision() -> Iterator[None]:
    """Evaluate at once and in 64 bits, on this thread only, even inside a caller's `jit`."""
    with jax.core.eval_context(), jax.enable_x64(True):
        yield


def to_numpy(tree: T) -> T:
    """Fetch a result, so that its 64-bit values survive outside `full_precision`."""

    def fetch(leaf: Any) -> Any:
        is_key = hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return np.asarray(leaf)[()] if isinstance(leaf, jax.Array) and not is_key else leaf

    return jax.tree.map(fetch, tree)


def aliased(tree: T) -> T:
    """The same values, with a new view of each NumPy array, so that no array serves two precisions.

    While a trace holds its converted copy of an array, JAX (0.10 to 0.12) finds that copy by the
    array's identity, whatever `enable_x64` says. A model that a caller's 32-bit `jit` closes over
    would then reach 64-bit code in 32 bits.
    """
    return jax.tree.map(lambda leaf: leaf.view() if isinstance(leaf, np.ndarray) else leaf, tree)


def traceable(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a public function that serves both layers.

    Concrete arguments are evaluated in 64 bits and give NumPy results, whatever JAX's flag says.
    Traced arguments keep the caller's precision, because `enable_x64` is unsound inside a trace.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        args, kwargs = aliased((args, kwargs))
        if is_traced(args, kwargs):
            return function(*args, **kwargs)
        with full_precision():
            return to_numpy(function(*args, **kwargs))

    return call


def bucket(size: int, least: int = 1, base: int = 2) -> int:
    """Round a size up to `least` times a power of `base`, so that similar inputs compile once."""
    while least < size:
        least *= base
    return least


def pad(array: Array, size: int, fill: Any) -> Array:
    """Lengthen the last axis of an array."""
    xp = namespace(array, fill)
    spare = xp.full((*array.shape[:-1], size - array.shape[-1]), fill, array.dtype)
    return xp.concatenate([array, spare], axis=-1)


def as_the_caller(work: Callable[..., R]) -> Callable[..., R]:
    """The same work for another thread: in full precision, and on this thread's default device."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]

    def run(*arguments: Any) -> R:
        with full_precision(), jax.default_device(device):
            return work(*arguments)

    return run


class _OneBlasThread:
    """Holds NumPy's BLAS to one thread while any pool runs.

    The limit belongs to the process, so the first pool to start sets it and the last to end lifts
    it. Each by itself would restore whatever limit it had found.
    """

    def __init__(self) -> None:
        self._lock, self._pools, self._limit = threading.RLock(), 0, ExitStack()

    @functools.cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._pools:
                self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._pools += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._pools -= 1
            if not self._pools:
                self._limit.close()


_one_blas_thread = _OneBlasThread()


def count_cores() -> int:
    """The cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def compiling_once(work: Callable[..., R]) -> Callable[..., R]:
    """The same work for many threads, of which only one at a time meets a new shape.

    JAX would otherwise compile the same function in each thread that calls it meanwhile.
    """
    lock, seen = threading.Lock(), set()

    def call(*arguments: Any) -> R:
        shapes = tuple(map(np.shape, jax.tree.leaves(arguments)))
        with lock:
            if shapes not in seen:
                seen.add(shapes)
                return work(*arguments)
        return work(*arguments)

    return call


def on_all_cores(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map in threads, in order and in full precision. Compiled kernels release the GIL."""
    run = as_the_caller(lambda item: to_numpy(work(item)))
    pool = ThreadPoolExecutor(count_cores() + 1)  # one spare, for when a thread waits for the GIL
    try:
        # The cores are full already, and NumPy's own threads would spin while they wait for one.
        with _one_blas_thread:
            yield from pool.map(run, items)
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the whole queue
