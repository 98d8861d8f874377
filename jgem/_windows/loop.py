"""A while loop of many cheap steps, arranged to suit the device."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
from jax import lax
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata

from jgem._pytree import Array

C = TypeVar("C")
S = TypeVar("S")


def run_while(running: Callable[[C, S], Array], step: Callable[[C, S], S], fixed: C, state: S) -> S:
    """Apply `step` while `running`. It must leave a finished state alone, and use no scatter."""
    return lax.platform_dependent(
        fixed,
        state,
        cpu=functools.partial(_as_one_kernel, running, step),
        default=functools.partial(_in_lockstep, running, step),
    )


def _as_one_kernel(
    running: Callable[[C, S], Array], step: Callable[[C, S], S], fixed: C, state: S
) -> S:
    """Compile the whole loop to native code, and run the members of a batch one after another."""

    @jax.jit
    def loop(fixed: C, state: S) -> tuple[C, S]:
        state = lax.while_loop(lambda s: running(fixed, s), lambda s: step(fixed, s), state)
        return lax.optimization_barrier((fixed, state))  # XLA aborts on an unused argument

    @sequential_vmap
    def call(fixed: C, state: S) -> S:
        # XLA's CPU runtime dispatches each operation of each step, which costs more than the
        # operation. It spares only loops that it marks as small, so this one is marked likewise.
        marked = set_xla_metadata(loop(fixed, state), xla_cpu_small_call="true", inlineable="false")
        return lax.optimization_barrier(marked)[1]

    return call(fixed, state)


def _in_lockstep(
    running: Callable[[C, S], Array], step: Callable[[C, S], S], fixed: C, state: S
) -> S:
    """Step all members of a batch together until the last is done."""
    return lax.while_loop(
        lambda s: _in_any_member(running(fixed, s)), lambda s: step(fixed, s), state
    )


@custom_vmap
def _in_any_member(flag: Array) -> Array:
    """The flag, or under `vmap` whether any is set: else each step would copy the whole state."""
    return flag


@_in_any_member.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _in_any_member(flags.any()), False
