import dataclasses

import numpy as np
import pytest

import jgem
from jgem._model import Role
from tests.verbs.models import MODELS, chain, each_model, stream

EVENTS = jgem.from_lists({"A": [1, 8, 9, 9.5, 10], "B": [10]}, start=0, end=20)


def test_each_window_gets_its_events_and_its_ratio():
    found = jgem.explain(chain(), EVENTS, -1)
    assert (found.label, found.time, found.rate, found.baseline) == ("B", 10, 2, 0.2)
    causes = [(c.parent, c.window, c.times.tolist(), c.rate_without) for c in found.causes]
    assert causes == [("A", (0, 1), [9, 9.5], 1), ("A", (1, 2), [8], 3)]
    assert [cause.ratio for cause in found.causes] == [2, 2 / 3]
    assert "0.5, 1" in repr(found)
    assert "Other earlier events" not in repr(found)


def with_role(role, name):
    """The model in which B's influence on C has another role. C's own past stays an edge."""
    model = MODELS[name]
    roles = np.array([[0, 0], [0, 0], [role, Role.EDGE]], np.int8)
    return dataclasses.replace(model, structure=dataclasses.replace(model.structure, roles=roles))


@pytest.mark.parametrize("name", ["tgem", "loglinear"])
@pytest.mark.parametrize("role", [Role.LINK, Role.CONTEXT, Role.INPUT])
def test_only_an_edge_gives_a_cause(name, role):
    events = jgem.from_lists({"B": [9.75], "C": [9.5, 10]}, start=0, end=20)
    found = jgem.explain(with_role(role, name), events, -1)
    as_edges = {cause.parent: cause for cause in jgem.explain(MODELS[name], events, -1).causes}
    assert [cause.parent for cause in found.causes] == ["C"]
    assert found.baseline == as_edges["C"].rate_without
    linked = [(one.parent, one.times.tolist(), one.ratio) for one in found.linked]
    assert linked == ([("B", [9.75], as_edges["B"].ratio)] if role == Role.LINK else [])
    assert ("Linked, not shown to be a cause: B, 0.25 before" in repr(found)) == (role == Role.LINK)
    assert "Other earlier events matter" in repr(found)


def test_a_binned_models_link_is_no_cause_either():
    model = dataclasses.replace(MODELS["par"], roles=np.full((3, 3), Role.LINK, np.int8))
    found = jgem.explain(model, EVENTS, -1)
    assert (found.causes, [one.parent for one in found.linked]) == ((), ["A"])


def test_any_moment_can_be_explained():
    assert jgem.explain(chain(), EVENTS, label="B", at=2.5).causes[0].ratio == 5
    calm = jgem.explain(chain(), EVENTS, label="B", at=5)
    assert (calm.causes, calm.rate) == ((), 0.2)
    assert "No parent event" in repr(calm)


def test_zero_rates_give_infinite_ratios():
    assert jgem.explain(chain(b=[0, 1, 1, 1]), EVENTS, label="B", at=1.5).causes[0].ratio == np.inf


def test_other_sequences_are_no_cause():
    events = jgem.from_arrays([10, 0.5, 3, 3.5], list("ABAB"), list("xyyy"), start=0, end=10)
    assert jgem.explain(chain(), events, 1).causes == ()
    assert jgem.explain(chain(), events, 3).causes[0].times.tolist() == [3]


@each_model
def test_a_ratio_is_the_change_when_its_events_are_deleted(name):
    model, events = MODELS[name], stream(name)
    indices = np.flatnonzero(events.codes == 1)[:10]
    explained = [jgem.explain(model, events, index) for index in indices]
    assert max(cause.ratio for found in explained for cause in found.causes) > 2
    for found in explained:
        assert found.rate == pytest.approx(jgem.intensity(model, events, found.time)[0, 1])
        for cause in found.causes:
            kept = ~np.isin(events.times, cause.times)
            rest = dataclasses.replace(events, ticks=events.ticks[kept], codes=events.codes[kept])
            without = jgem.intensity(model, rest, found.time)[0, 1]
            assert cause.ratio == pytest.approx(found.rate / without)


@pytest.mark.parametrize("width", [1, 0.7])
def test_a_binned_models_causes_lie_in_the_bins_before(width):
    model = jgem.par.model([[0, 0], [0.5, 0]], -1, decay=0, width=width, labels="AB")
    times = np.array([2.9, 3, 3.1, 3.9, 4, 4.2]) * width
    events = jgem.from_lists({"A": times, "B": [4.8 * width]}, start=0, end=10)
    found = jgem.explain(model, events, -1)
    [cause] = found.causes
    assert cause.times == pytest.approx(times[1:4])
    assert cause.ratio == pytest.approx(np.exp(1.5))
    assert found.baseline == found.rate_without_past


def test_an_old_event_still_counts_as_the_latest_one():
    random = np.random.default_rng(0)
    codes = np.cumsum(1 + (random.random(1500) < 0.05)) % 3  # the labels mostly take turns
    events = jgem.from_arrays(np.cumsum(random.exponential(size=1500)), codes)
    fit = jgem.loglinear.learn(events, horizon=0.1)
    assert fit.model.context is not None
    expected = jgem.intensity(fit, events, events.times)[np.arange(1500), events.codes]
    found = [jgem.explain(fit, events, index).rate for index in range(100, 120)]
    assert found == pytest.approx(expected[100:120])

    why = jgem.explain(fit, events, 100 + int(np.argmax(found)))
    later = jgem.from_lists({0: [why.time + 1]}, start=events.origins[0], end=events.times[-1])
    assert why.rate_without_past == pytest.approx(
        jgem.intensity(fit, later, why.time)[0, why.label]
    )
    assert "Other earlier events matter" in repr(why)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"index": 6}, "6 events"), ({"label": "Z", "at": 1}, "'Z'"), ({"label": "B"}, "either")],
)
def test_bad_subjects_are_named(options, message):
    with pytest.raises(jgem.InputError, match=message):
        jgem.explain(chain(), EVENTS, **options)
