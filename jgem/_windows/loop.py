"""A while loop of many cheap steps, for one stream or for a batch."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

from jgem._pytree import Array

# Called like `lax.while_loop`, but free to stop after one pass.
Repeat: TypeAlias = Callable[[Callable, Callable, Any], Any]

_FEWEST_TOGETHER = 8  # a smaller batch is quicker one member after another


def run_while(running: Callable, step: Callable, fixed: Any, state: Any) -> Any:
    """Apply `step(fixed, state, repeat)` while `running(fixed, state)`.

    XLA dispatches each operation of each step, which costs more than a small operation does. So
    under `vmap` all members take each step together, and share that cost. The step must leave a
    finished state alone. It should write to a long array before it reads it, or XLA copies it.
    """

    @custom_vmap
    def alone(fixed: Any, state: Any) -> Any:
        body = functools.partial(step, fixed, repeat=lax.while_loop)
        return lax.while_loop(functools.partial(running, fixed), body, state)

    @alone.def_vmap
    def together(size: int, batched: list[Any], fixed: Any, state: Any) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda mapped: 0 if mapped else None, tuple(batched))

        def member(place: Array) -> Any:
            def pick(leaf: Array, mapped: bool) -> Array:
                return leaf[place] if mapped else leaf

            return alone(*jax.tree.map(pick, [fixed, state], list(batched)))

        if size < _FEWEST_TOGETHER:
            states = lax.map(member, jnp.arange(size, dtype=jnp.int32))
        else:
            states = jax.vmap(functools.partial(_in_lockstep, running, step), axes)(fixed, state)
        return states, jax.tree.map(lambda _: True, states)

    return alone(fixed, state)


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
    """`array[index]`, as a slice unless it is batched."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def put(array: Array, index: Array, value: Array) -> Array:
    """`array.at[index].set(value)`, likewise."""
    value = value.astype(array.dtype)
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


@custom_vmap
def _in_any_member(flag: Array) -> Array:
    """The flag, or under `vmap` whether any is set: else each step would copy the whole state."""
    return flag


@_in_any_member.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _in_any_member(flags.any()), False
