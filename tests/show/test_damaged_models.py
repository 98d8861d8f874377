"""A saved model whose values were changed is refused, or is still a model."""

import io
import json
import zipfile

import numpy as np
import pytest

import jgem
from jgem._display import edge_table
from tests.show.test_storage import KEPT, rewrite

RUNS = 250
VALUES = [-2, -1, 0, 1, 7, 2**31 - 1, -0.5, 1e-300, 1e300, np.nan, np.inf, -np.inf]
FIELDS = [None, True, -1, 0, 3, 10**30, 1.5, "x", [], ["A", "A"], [1, "B"], [[]], {}]


def copy_of(name, folder):
    path = folder / "model.jgem"
    path.write_bytes((KEPT / f"version-2-{name}.jgem").read_bytes())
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
    ],
)
def test_an_impossible_value_is_named(tmp_path, kind, field, value, message):
    path = copy_of(kind, tmp_path)
    with np.load(path) as archive:
        rewrite(path, **{field: np.full_like(archive[field], value)})
    with pytest.raises(jgem.InputError, match=message):
        jgem.load(path)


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
@pytest.mark.parametrize("kind", ["tgem", "loglinear", "loglinear-context", "par"])
def test_any_change_gives_a_model_or_an_input_error(tmp_path, kind):
    random, path, refused = np.random.default_rng(0), copy_of(kind, tmp_path), 0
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
    assert RUNS / 4 < refused < RUNS
