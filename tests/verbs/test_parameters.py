"""Models as the parameters of `jax.grad` and optax, and what stays as it was around them."""

import dataclasses
import pickle

import jax
import numpy as np
import optax
import pytest

import jgem
from jgem import par, tgem
from jgem._files.records import flatten
from tests.loglinear.logs import full_model, full_tgem
from tests.verbs.models import MODELS, each_model

pytestmark = pytest.mark.slow

EVENTS = jgem.from_lists({"A": [1, 4], "B": [1.5, 2.5, 4.25, 9]}, start=0, end=10)
LEARNED = dataclasses.replace(
    MODELS["par"], roles=np.ones((3, 3), np.int32), p_values=np.full((3, 3), 0.5)
)


def two_labels(window, rates=(0.5, 2.0)):
    return tgem.model(tgem.structure({"B": {"A": [window]}}), {"A": 1, "B": rates})


def stacked(items):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *items)


def test_the_gradient_of_a_model_as_it_is_has_the_closed_form():
    slopes = jax.jit(jax.grad(jgem.log_likelihood))(two_labels(1), EVENTS)
    # Each is events / rate - time.
    np.testing.assert_allclose(slopes.rates, [[2 - 10, 0], [2 / 0.5 - 8, 2 / 2 - 2]], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (full_tgem(1), {"rates"}),
        (full_model(1), {"biases", "weights"}),
        (LEARNED, {"weights", "bias", "decay"}),
    ],
    ids=["tgem", "loglinear", "par"],
)
def test_even_weight_decay_moves_only_the_parameters(model, parameters):
    optimiser = optax.adamw(1e-3, weight_decay=1.0)

    @jax.jit
    def step(model):
        slopes = jax.grad(lambda model: -sum(map(np.sum, jax.tree.leaves(model))))(model)
        return optax.apply_updates(model, optimiser.update(slopes, optimiser.init(model), model)[0])

    before, after = flatten(model)[1], flatten(step(model))[1]
    moved = {name for name in before if before[name].tobytes() != after[name].tobytes()}
    assert moved == {f"{name}.npy" for name in parameters}


@each_model
def test_a_model_from_a_batch_of_fits_a_file_or_a_pickle_has_the_same_leaves(name, tmp_path):
    model = MODELS[name]
    fit = jgem.Fit(model, np.float32(0), np.int32(0))
    batch = jax.jit(jax.vmap(lambda fit: fit))(stacked([fit, fit]))
    jgem.save(model, tmp_path / "model.jgem")
    for other in (
        jgem.unstack(batch)[1].model,
        jgem.load(tmp_path / "model.jgem"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert list(map(np.shape, jax.tree.leaves(other))) == list(
            map(np.shape, jax.tree.leaves(model))
        )


def test_jit_compiles_once_for_a_graph_and_never_takes_one_graph_for_another():
    traces = []

    @jax.jit
    def longest(model):
        traces.append(model)
        return getattr(model, "model", model).structure.windows.hi.max()

    models = two_labels(1), two_labels(1, (3.0, 4.0)), two_labels(2)
    assert ([longest(model) for model in models], len(traces)) == ([1, 1, 2], 2)
    assert ([longest(model) for model in jgem.dynamic(models)], len(traces)) == ([1, 1, 2], 3)
    assert ([longest(jgem.Fit(model, 0.0, 0)) for model in models], len(traces)) == ([1, 1, 2], 4)


def test_models_of_different_graphs_stack_once_they_are_dynamic():
    models = [two_labels(1), two_labels(2)]
    with pytest.raises(ValueError, match=r"jgem\.dynamic"):
        stacked(models)
    again = jgem.unstack(jax.vmap(lambda model: model)(stacked(jgem.dynamic(models))))
    assert list(map(jax.tree.structure, again)) == list(map(jax.tree.structure, models))


def test_a_batch_that_is_built_by_hand_has_every_array_as_a_leaf():
    batch = dataclasses.replace(
        stacked(jgem.dynamic([par.model([[0.0]], 0, clip=c) for c in (1, 2)]))
    )
    np.testing.assert_array_equal(jax.vmap(lambda model: model.clip)(batch), [1, 2])


@each_model
def test_a_tree_keeps_its_shape_whatever_its_leaves(name):
    for model in (MODELS[name], jgem.dynamic(MODELS[name]), jgem.Fit(MODELS[name], 0.0, 0)):
        for change in (np.zeros_like, lambda leaf: np.stack([leaf] * 2), lambda _: object()):
            assert jax.tree.structure(jax.tree.map(change, model)) == jax.tree.structure(model)


@pytest.mark.parametrize("name", ["loglinear", "par"])
def test_traced_rates_and_their_slopes_are_the_hosts(name):
    # They fall on events, on the ends of windows and bins, between those, and outside the log.
    model, at = MODELS[name], np.array([1, 1.5, 2, 2.1, 3, 4.25, 4.75, 10, 10.4, -1])

    def total(model, events, at):
        rates = jgem.intensity(model, events, at)
        return rates.sum(), rates

    slopes, rates = jax.jit(jax.grad(total, has_aux=True))(model, EVENTS, at)
    np.testing.assert_allclose(rates, jgem.intensity(model, EVENTS, at), rtol=1e-5)
    above, below = (
        total(jax.tree.map(lambda leaf, h=h: leaf * (1 + h), model), EVENTS, at)[0]
        for h in (1e-6, -1e-6)
    )
    along = optax.tree_utils.tree_vdot(slopes, model)
    assert along == pytest.approx((above - below) / 2e-6, rel=1e-4)


def test_no_event_sees_itself_at_a_traced_time_and_a_lost_time_has_no_rate():
    times = np.cumsum(np.random.default_rng(0).uniform(2, 3, 50))
    events = jgem.from_lists({"A": times, "B": []}, start=0, end=200)
    at = np.concatenate([times, times + 1e-3, times + 1, times + 1.001, [np.nan, 1e30]])
    rate = jax.jit(
        jax.vmap(lambda at, events: jgem.intensity(two_labels(1), events, at)[0, 1], (0, None))
    )
    expected = np.append(np.repeat([0.5, 2, 2, 0.5], 50), [np.nan] * 2)
    np.testing.assert_allclose(rate(at, events), expected, rtol=1e-6)
