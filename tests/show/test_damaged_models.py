"""A saved model whose values were changed is refused, or is still a model."""

import io
import json
import zipfile

import numpy as np
import pytest

import jgem
from jgem._display import edge_table
from jgem._files.storage import KINDS, VERSION
from tests.show.test_storage import KEPT, rewrite

RUNS = 250
VALUES = [-2, -1, 0, 1, 7, 2**31 - 1, -0.5, 1e-300, 1e300, np.nan, np.inf, -np.inf]
FIELDS = [None, True, -1, 0, 3, 10**30, 1.5, "x", [], ["A", "A"], [1, "B"], [[]], {}]


def copy_of(name, folder, version=VERSION):
    path = folder / "model.jgem"
    path.write_bytes((KEPT / f"version-{version}-{name}.jgem").read_bytes())
    return path


@pytest.mark.parametrize(
    ("kind", "field", "value", "message"),
    [
        ("tgem", "rates", -1, "rates must be finite and not negative, not -1"),
        ("tgem", "durations", np.nan, "durations must be"),
        ("tgem", "structure.windows.parents", 3, "parent 3 is out of range"),
        ("tgem", "structure.windows.hi", 0, "must end after it begins"),
        ("loglinear", "structure.windows.parents", 9, "parent 9 is out of range"),
        ("loglinear", "biases", np.nan, "biases must be"),
        ("par", "weights", np.nan, "weights must be finite"),
        ("par", "decay", 1, "decay must be"),
        ("par", "roles", -1, "roles must be from 0 to 3"),
        ("tgem-context", "structure.roles", 4, "roles must be from 0 to 3"),
        ("tgem-context", "p_values", 1.5, "p_values must be from 0 to 1"),
        ("tgem-context", "structure.context.values", np.inf, "values must be finite"),
        ("tgem-context", "structure.context.values", 1, "spare tables"),
        ("tgem-context", "structure.context.variables", 12, "variables must be from 0 to 11"),
        ("loglinear-context", "structure.context.strides", 1, "stride 1 does not suit"),
        ("loglinear-context", "structure.context.strides", 2**30, "does not suit its table"),
        ("loglinear-context", "structure.context.bins.kinds", -1, "kinds must be"),
        ("loglinear-context", "structure.context.bins.kinds", 3, "does not suit its table"),
        ("loglinear-context", "structure.context.bins.slots", 13, "does not suit its table"),
        ("loglinear-context", "structure.context.bins.origin", np.inf, "origin must be"),
    ],
)
def test_an_impossible_value_is_named(tmp_path, kind, field, value, message):
    path = copy_of(kind, tmp_path)
    with np.load(path) as archive:
        rewrite(path, **{field: np.full_like(archive[field], value)})
    with pytest.raises(jgem.InputError, match=message):
        jgem.load(path)


@pytest.mark.parametrize(
    ("version", "change", "message"),
    [
        (3, {"structure.roles": np.zeros((3, 2), int)}, "roles cannot be"),
        (3, {"structure.context.bins.kinds": np.zeros(3, int)}, "a value for each label"),
        (3, {"structure.context.bins.lags": np.array([1.0, 3, 2, 4])}, "in order"),
        (3, {"header": lambda h: context_of(h).update(sequences=["p"])}, "a column for each"),
        (3, {"header": lambda h: context_of(h).update(reads_order=False)}, "reads_order"),
        (2, {"context.factors": np.full((3, 3, 2, 3), 13)}, "variable 13 is out of range"),
        (2, {"context.weights": np.full((3, 3), np.nan)}, "weights must be finite"),
    ],
)
def test_a_context_at_odds_with_itself_is_refused(tmp_path, version, change, message):
    rewrite(path := copy_of("loglinear-context", tmp_path, version), **change)
    with pytest.raises(jgem.InputError, match=message):
        jgem.load(path)


def context_of(header):
    return header["model"]["structure"]["context"]


def test_repeated_labels_are_refused(tmp_path):
    def repeat(header):
        labels = header["model"]["structure"]["labels"]
        labels[1] = labels[0]

    rewrite(path := copy_of("tgem", tmp_path), header=repeat)
    with pytest.raises(jgem.InputError, match="distinct names"):
        jgem.load(path)


def mutated(name, content, random):
    def pick(choices):
        return choices[random.integers(len(choices))]

    if random.random() < 0.15:
        at = random.integers(min(len(content), 128))
        return content[:at] + bytes([random.integers(256)]) + content[at + 1 :]
    if name == "model.json":
        header = place = json.loads(content)
        while isinstance(place[key := pick(list(place))], dict) or (key == "format"):
            place = place if key == "format" else place[key]
        place[key] = pick(FIELDS)
        return json.dumps(header)
    array, changed = np.load(io.BytesIO(content)), io.BytesIO()
    with np.errstate(all="ignore"):
        if array.size and random.random() < 0.8:
            array.flat[random.integers(array.size)] = np.array(pick(VALUES)).astype(array.dtype)
        else:
            array = pick([array[None], np.atleast_1d(array)[..., :-1], array.astype(pick("?fib"))])
    np.save(changed, array)
    return changed.getvalue()


# Values that are each possible may still not belong together, and then give an interval of NaN.
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("kind", "version"),
    [
        *((kind, VERSION) for kind in (*KINDS, "tgem-context", "loglinear-context")),
        ("loglinear", 2),
        ("loglinear-context", 2),
    ],
)
def test_any_change_gives_a_model_or_an_input_error(tmp_path, kind, version):
    random, path, refused = np.random.default_rng(0), copy_of(kind, tmp_path, version), 0
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(RUNS):
        victim = random.choice([*entries, "model.json", "model.json"])
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in entries.items():
                archive.writestr(
                    name, mutated(name, content, random) if name == victim else content
                )
        try:
            model = jgem.load(path)
        except jgem.InputError:
            refused += 1
        else:
            assert f"among {len(model.labels)} labels" in repr(edge_table(model))
            if kind != "par":
                assert {term.label for term in model.context_terms()} <= set(model.labels)
    assert RUNS / 4 < refused < RUNS
