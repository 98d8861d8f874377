"""Fixtures for running commands."""

import os

import pytest

import jgem
from jgem._cli import main
from tests.show.models import chain, log

CACHE = "JAX_COMPILATION_CACHE_DIR"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with a log and a model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JGEM_TRACEBACK", "1")
    # A command in its own process would otherwise write to the user's cache folder.
    monkeypatch.setenv(CACHE, os.environ.get(CACHE, ""))
    jgem.write_events(log(), "log.csv")
    jgem.save(chain("ABC"), "chain.jgem")
    return tmp_path


@pytest.fixture
def run(capsys):
    def call(command, *more, status=0):
        try:
            code = main([*command.split(), *more])
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return call
