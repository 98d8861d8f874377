"""A reader for text or bytes, as a file of any name."""

import pytest

import jgem


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")

    def call(content, name="log.csv", **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return jgem.read_events(folder / name, **options)

    return call
