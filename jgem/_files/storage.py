"""Save and load any model, as a ZIP archive of JSON and NumPy arrays (docs/file-format.md)."""

import importlib
import io
import json
import os
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jgem._errors import InputError
from jgem._events.backlog import Backlog
from jgem._files.atomic import replacing
from jgem._files.migration import OldModel, migrate
from jgem._files.model_checks import check_values
from jgem._files.records import check_shapes, flatten, rebuild
from jgem._host import is_traced
from jgem._model import Fit, Model, as_model
from jgem._verbs.monitor import Monitor, monitor

FORMAT, VERSION = "jgem-model", 3
KINDS = ("tgem", "loglinear", "par")
_HEADER = "model.json"
_FIRST_WITH_TABLES = 3  # of the versions

# What zipfile, zlib, json and NumPy raise on bytes that have been changed.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, ValueError)


def save(model: Model | Fit | Monitor, path: str | os.PathLike[str]) -> None:
    """Write a model, a fit's model or a monitor, so that `load` gives back exactly the same.

    The file appears whole or not at all. In a run of several JAX processes only process 0 writes,
    and the others do not wait for it.

    Examples:
        >>> import jgem, tempfile
        >>> model = jgem.tgem.model(jgem.tgem.structure({"B": {"A": [2]}}), {"A": 1, "B": [1, 3]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     save(model, f"{folder}/model.jgem")
        ...     jgem.edges(load(f"{folder}/model.jgem")) == jgem.edges(model)
        True
    """
    backlog = model.backlog if isinstance(model, Monitor) else None
    model = as_model(model.model if isinstance(model, Monitor) else model)
    kind = kind_of(model)
    if is_traced(model):
        raise InputError("a model can be saved only outside jit, vmap and grad")
    try:
        check_shapes(model, len(model.labels))
    except ValueError as error:
        raise InputError(f"this is not a single model ({error}): unstack a batch first") from None
    if jax.process_index() != 0:
        return

    fields, arrays = flatten(model)
    header = {"format": FORMAT, "version": VERSION, "kind": kind, "model": fields}
    if backlog is not None:
        header["monitor"], kept = flatten(backlog, "monitor.")
        arrays |= kept
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(_entry(_HEADER), json.dumps(header, indent=1, allow_nan=False))
        for name, array in arrays.items():
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            archive.writestr(_entry(name), content.getbuffer())


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model or a monitor that `save` wrote. Nothing in the file is run.

    Raises:
        InputError: If the file is missing, damaged, not a model, or from a newer release.
    """
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not content.startswith(b"PK"):
        raise InputError(f"{path} is {'not a saved jgem model' if content else 'empty'}")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _read(archive, path)
    except InputError:
        raise
    except (*_DAMAGE, TypeError, SyntaxError, tokenize.TokenError, MemoryError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def kind_of(model: Model) -> str:
    """The name of the module that a model belongs to."""
    for kind in KINDS:
        if type(model).__module__.startswith(f"jgem.{kind}."):
            return kind
    raise InputError(f"only jgem's own models can be saved, not {type(model).__name__}")


def _read(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> Model | Monitor:
    header = json.loads(archive.read(_HEADER)) if _HEADER in archive.namelist() else None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f"{path} is damaged, or not a saved jgem model")
    if header["version"] > VERSION:
        raise InputError(
            f"{path} has format version {header['version']}, and this jgem reads up to "
            f"{VERSION}: upgrade jgem to open this newer file"
        )
    if header["kind"] not in KINDS:
        raise ValueError(f"it holds an unknown kind of model, {header['kind']!r}")

    def read_array(name: str) -> Any:
        # Reading the whole entry first checks its CRC before NumPy trusts its shape.
        return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)[()]

    model_type = importlib.import_module(f"jgem.{header['kind']}").Model
    # The other kinds have only gained fields, which take their defaults.
    is_old = header["kind"] == "loglinear" and header["version"] < _FIRST_WITH_TABLES
    model = _checked(rebuild(OldModel if is_old else model_type, header["model"], read_array))
    model = _checked(migrate(model)) if is_old else model
    if "monitor" not in header:
        return model
    backlog = rebuild(Backlog, header["monitor"], read_array)
    check_shapes(backlog, len(model.labels))
    backlog.check(len(model.labels))
    return Monitor(monitor(model).model, backlog)


def _checked(model: Any) -> Any:
    check_shapes(model, len(model.labels))
    check_values(model)
    return model


def _entry(name: str) -> zipfile.ZipInfo:
    """An entry with a fixed date, so that the same model always gives the same bytes."""
    entry = zipfile.ZipInfo(name)
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    return entry
