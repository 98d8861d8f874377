"""Saved models come back exactly, and other files are refused."""

import dataclasses
import io
import itertools
import json
import os
import stat
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jgem
from jgem._files.storage import KINDS, VERSION
from tests.loglinear.logs import END, draw, full_model, full_tgem, with_context
from tests.show.models import HOSTILE, chain, fitted, log
from tests.show.saved.make import SEED, small_log

KEPT = Path(__file__).parent / "saved"


def assert_same(one, other):
    one, other = jgem.dynamic((one, other))
    assert jax.tree.structure(one) == jax.tree.structure(other)
    for mine, theirs in zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True):
        np.testing.assert_array_equal(mine, theirs, strict=True)


@pytest.fixture
def path(tmp_path):
    jgem.save(chain("AB"), tmp_path / "model.jgem")
    return tmp_path / "model.jgem"


def rewrite(path, header=lambda header: None, **arrays):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    fields = json.loads(entries["model.json"])
    header(fields)
    entries["model.json"] = json.dumps(fields)
    for name, array in arrays.items():
        np.save(content := io.BytesIO(), array)
        entries[f"{name}.npy"] = content.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_has_identical_edges_scores_and_simulations(kind, path):
    fit = fitted(kind)
    jgem.save(fit, path)
    loaded = jgem.load(path)
    assert_same(loaded, fit.model)
    assert jgem.edges(loaded) == jgem.edges(fit) != []
    assert jgem.log_likelihood(loaded, log()) == jgem.log_likelihood(fit, log())
    assert_same(jgem.simulate(1, loaded, 50), jgem.simulate(1, fit, 50))


@pytest.mark.parametrize("make", [full_model, full_tgem])
def test_a_context_comes_back_whole(make, path):
    """With an odd seed, the origin of the stages is NaN."""
    jgem.save(make(1), path)
    assert_same(jgem.load(path), make(1))


@pytest.mark.parametrize(
    ("version", "kind"),
    [
        *itertools.product(range(1, VERSION + 1), [*KINDS, "loglinear-context"]),
        *itertools.product(range(3, VERSION + 1), ["tgem-context"]),
    ],
)
def test_files_of_every_format_still_open(version, kind):
    """These files are kept with what their models said in the release that wrote them."""
    recorded = json.loads((KEPT / f"version-{version}.json").read_text())
    model, expected = jgem.load(KEPT / f"version-{version}-{kind}.jgem"), recorded[kind]
    events, edges = small_log(recorded, model), jgem.edges(model)
    effects = [[edge.parent, edge.child, edge.effect] for edge in edges]
    assert effects == [[*pair, pytest.approx(effect)] for *pair, effect in expected["edges"]]
    assert [edge.p_value for edge in edges] == expected.get("p_values", [None] * len(edges))
    assert [list(link.labels) for link in jgem.links(model)] == expected.get("links", [])
    assert jgem.log_likelihood(model, events) == pytest.approx(expected["log_likelihood"])
    if kind.endswith("context"):
        dated = jgem.log_likelihood(model, draw(SEED)[1])
        assert dated == pytest.approx(expected["dated"], rel=1e-10)


def test_an_old_files_background_and_inputs_are_context(path):
    path.write_bytes((KEPT / "version-2-loglinear-context.jgem").read_bytes())
    rewrite(path, header=lambda header: header["model"].update(inputs=["B"]))
    model = jgem.load(path)
    assert {(edge.parent, edge.child) for edge in jgem.edges(model)} == {("A", "A"), ("A", "B")}
    terms = {(term.label, term.kind) for term in model.context_terms() if " in (" in term.detail}
    assert terms == {("A", "outside input"), ("A", "overall activity"), ("C", "recent mix")}


def test_an_old_files_levels_need_no_other_context(path):
    path.write_bytes((KEPT / "version-2-loglinear-context.jgem").read_bytes())
    rewrite(path, header=lambda header: header["model"].update(context=None))
    model, events = jgem.load(path), draw(SEED)[1]
    with np.load(path) as archive:
        levels = archive["levels"]
    rates = [
        jgem.intensity(one, events, np.datetime64(END, "s"), "q")[0]
        for one in (model, with_context(model, None))
    ]
    np.testing.assert_allclose(np.log(rates[0] / rates[1]), levels[:, 1])
    jgem.save(model, path)
    assert_same(jgem.load(path), model)


@given(
    st.sampled_from([HOSTILE, ("007", "7"), (7, 10**20)])
    | st.lists(st.text(st.characters(), min_size=1), min_size=1, max_size=4, unique=True)
)
def test_labels_keep_their_text_and_type(tmp_path_factory, labels):
    path, model = tmp_path_factory.getbasetemp() / "labels.jgem", chain(labels)
    jgem.save(model, path)
    assert_same(jgem.load(path), model)


def test_numpy_opens_the_file_and_the_same_model_gives_the_same_bytes(path):
    with np.load(path) as archive:
        assert json.loads(archive["model.json"])["kind"] == "tgem"
        np.testing.assert_allclose(archive["rates"], [[0.3, 0], [0.2, 0.6]])
    before = path.read_bytes()
    jgem.save(jgem.load(path), path)
    assert path.read_bytes() == before


def test_a_changed_byte_or_a_cut_never_gives_a_different_model(path):
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 3):
        for content in (
            whole[:at],
            whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :],
        ):
            path.write_bytes(content)
            try:
                loaded = jgem.load(path)
            except jgem.InputError:
                refused += 1
            else:  # the byte was one, such as a date, that holds nothing of the model
                assert_same(loaded, chain("AB"))
    assert refused > len(whole) / 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"header": lambda h: h.update(version=VERSION + 1)}, "upgrade jgem"),
        ({"header": lambda h: h.update(format="other")}, "not a saved jgem model"),
        ({"header": lambda h: h.update(kind="_cli")}, "unknown kind"),
        ({"header": lambda h: h["model"].update(colour=1)}, "unknown field 'colour'"),
        ({"header": lambda h: h["model"].pop("rates")}, "damaged.*rates"),
        ({"header": lambda h: h["model"].update(rates=None)}, "cannot hold"),
        ({"header": lambda h: h["model"]["structure"].update(labels=["A"])}, "shape"),
        ({"rates": np.ones(2)}, r"rates cannot be float64 of shape \(2,\)"),
        ({"rates": np.array([{}], object)}, "damaged.*allow_pickle"),
    ],
)
def test_a_file_that_is_not_ours_to_read_is_refused_with_the_cause(path, change, message):
    rewrite(path, **change)
    with pytest.raises(jgem.InputError, match=message):
        jgem.load(path)


def test_other_files_are_refused(path):
    path.write_text("time,label\n")
    with pytest.raises(jgem.InputError, match="not a saved jgem model"):
        jgem.load(path)
    with pytest.raises(jgem.InputError, match="cannot read"):
        jgem.load(path.with_name("absent"))


def test_a_batch_is_refused(path):
    batch = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), chain("AB"))
    with pytest.raises(jgem.InputError, match="unstack"):
        jgem.save(batch, path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("no space left")

    before = path.read_bytes()
    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(OSError, match="no space"):
        jgem.save(chain("ABC"), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")
def test_saving_keeps_links_and_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    jgem.save(dataclasses.replace(chain("AB"), dated=True), link)
    assert link.is_symlink()
    assert jgem.load(path).dated
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_only_process_0_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(jax, "process_index", lambda: 1)
    jgem.save(chain("AB"), tmp_path / "model.jgem")
    assert not list(tmp_path.iterdir())
