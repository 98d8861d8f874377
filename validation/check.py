"""What a check is given, and what it gives back."""

import dataclasses
import inspect
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .evidence import Finding
from .figures import Panel, Series

T = TypeVar("T")

Output: TypeAlias = Iterator[Finding | Panel]


@dataclass(frozen=True)
class Trial:
    """One check's level and its source of randomness."""

    full: bool
    rng: np.random.Generator

    @staticmethod
    def of(name: str, seed: int, full: bool) -> "Trial":
        """Each check has its own stream, so its result does not depend on which others run."""
        return Trial(full, np.random.default_rng([seed, zlib.crc32(name.encode())]))

    def pick(self, quick: T, full: T) -> T:
        """The setting for this level."""
        return full if self.full else quick

    def keys(self, count: int) -> np.ndarray:
        """Fresh JAX random keys, as raw data."""
        return self.rng.integers(2**32, size=(count, 2), dtype=np.uint32)


@dataclass(frozen=True)
class Check:
    """A result of a paper, the method that tests it, and the code that does so."""

    name: str
    title: str
    method: str
    run: Callable[[Trial], Output]

    @staticmethod
    def of(module: ModuleType) -> "Check":
        """The check that a module holds: its docstring describes its function `run`."""
        title, _, method = str(inspect.getdoc(module)).partition("\n\n")
        return Check(module.__name__.rpartition(".")[2], title.rstrip("."), method, module.run)


@dataclass(frozen=True)
class Result:
    """What one check found. `error` says why it stopped early, if it did."""

    name: str
    title: str
    method: str
    findings: list[Finding]
    panels: list[Panel]
    seconds: float
    error: str | None = None

    @property
    def passed(self) -> bool:
        """Whether it ran to its end, every claim stood and every control was rejected."""
        return self.error is None and all(finding.passed for finding in self.findings)

    @staticmethod
    def from_dict(fields: dict[str, Any]) -> "Result":
        """The inverse of `dataclasses.asdict`."""
        findings = [Finding(**finding) for finding in fields["findings"]]
        panels = [
            Panel(**panel | {"series": [Series(**series) for series in panel["series"]]})
            for panel in fields["panels"]
        ]
        return dataclasses.replace(Result(**fields), findings=findings, panels=panels)
