"""A while loop of many cheap steps, arranged to suit the device."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata

from jgem._pytree import Array

# Called like `lax.while_loop`, but free to stop after one pass.
Repeat: TypeAlias = Callable[[Callable, Callable, Any], Any]

# The mark on the CPU's loop is not a stable part of XLA, so it is used only where it was tested.
_NEWEST_TESTED = (0, 12)


def run_while(running: Callable, step: Callable, fixed: Any, state: Any) -> Any:
    """Apply `step(fixed, state, repeat)` while `running(fixed, state)`.

    The step must leave a finished state alone, and use no scatter, sort or matrix product.
    """
    lockstep = functools.partial(_in_lockstep, running, step)
    if jax.__version_info__[:2] > _NEWEST_TESTED:
        return lockstep(fixed, state)
    native = functools.partial(_as_one_kernel, running, step)
    return lax.platform_dependent(fixed, state, cpu=native, default=lockstep)


def _as_one_kernel(running: Callable, step: Callable, fixed: Any, state: Any) -> Any:
    """Compile the whole loop to native code, and run the members of a batch one after another."""

    @jax.jit
    def loop(fixed: Any, state: Any) -> Any:
        body = functools.partial(step, fixed, repeat=lax.while_loop)
        state = lax.while_loop(functools.partial(running, fixed), body, state)
        return lax.optimization_barrier((fixed, state))  # XLA aborts on an unused argument

    @sequential_vmap
    def call(fixed: Any, state: Any) -> Any:
        # XLA's CPU runtime dispatches each operation of each step, which costs more than the
        # operation. It spares only loops that it marks as small, so this one is marked likewise.
        marked = set_xla_metadata(loop(fixed, state), xla_cpu_small_call="true", inlineable="false")
        return lax.optimization_barrier(marked)[1]

    return call(fixed, state)


def _in_lockstep(running: Callable, step: Callable, fixed: Any, state: Any) -> Any:
    """Step all members of a batch together until the last is done."""

    def once(condition: Callable, body: Callable, value: Any) -> Any:
        return jax.tree.map(functools.partial(jnp.where, condition(value)), body(value), value)

    body = functools.partial(step, fixed, repeat=once)
    return while_any(functools.partial(running, fixed), body, state)


def while_any(condition: Callable, body: Callable, value: Any) -> Any:
    """`lax.while_loop` for a body that does no harm to a member of a batch that has finished."""
    return lax.while_loop(lambda value: _in_any_member(condition(value)), body, value)


def get(array: Array, index: Array) -> Array:
    """`array[index]`, as a slice and not a gather."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def put(array: Array, index: Array, value: Array) -> Array:
    """`array.at[index].set(value)`, without a scatter."""
    value = value.astype(array.dtype)
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


@custom_vmap
def _in_any_member(flag: Array) -> Array:
    """The flag, or under `vmap` whether any is set: else each step would copy the whole state."""
    return flag


@_in_any_member.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _in_any_member(flags.any()), False
