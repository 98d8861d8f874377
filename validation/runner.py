"""Run a check, and keep its result until the whole run is reported."""

import contextlib
import dataclasses
import hashlib
import json
import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import jax

import jgem

from .check import Check, Result, Trial
from .evidence import Finding
from .figures import Panel

_UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Settings:
    """All that a result depends on. A kept result is reused only under the same settings."""

    seed: int
    full: bool
    bits: int
    jax: str
    source: str  # a digest of jgem's code and the suite's

    @staticmethod
    def of(seed: int, full: bool) -> "Settings":
        """The settings of a run in this process."""
        digest = hashlib.sha256()
        for package in (jgem.__file__, __file__):
            for path in sorted(Path(package).parent.rglob("*.py")):
                digest.update(path.read_bytes())
        bits = 8 * jax.dtypes.canonicalize_dtype(float).itemsize
        return Settings(seed, full, bits, jax.__version__, digest.hexdigest()[:12])


def run_check(check: Check, seed: int, full: bool) -> Result:
    """Run one check. An exception fails it, and leaves the others to run."""
    began, error = time.monotonic(), None
    outputs: list[Finding | Panel] = []
    try:
        outputs.extend(check.run(Trial.of(check.name, seed, full)))
    except Exception as cause:
        error = f"{type(cause).__name__}: {cause}\n\n{traceback.format_exc()}"
    findings = [output for output in outputs if isinstance(output, Finding)]
    panels = [output for output in outputs if isinstance(output, Panel)]
    if error is None and {finding.is_control for finding in findings} != {False, True}:
        error = "a check needs both a claim and a negative control"
    seconds = time.monotonic() - began
    return Result(check.name, check.title, check.method, findings, panels, seconds, error)


def run_or_resume(check: Check, settings: Settings, folder: Path) -> tuple[Result, bool]:
    """A check's result, and whether it was kept from an interrupted run."""
    path = _kept(check, settings, folder)
    if path.exists():
        return Result.from_dict(json.loads(path.read_text("utf-8"))), True
    result = run_check(check, settings.seed, settings.full)
    if result.error is None:  # an error may have a passing cause, such as a lack of memory
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps(dataclasses.asdict(result)), "utf-8")
        draft.replace(path)  # in one step, so that an interruption never leaves half a file
    return result, False


def forget(checks: Iterable[Check], settings: Settings, folder: Path) -> None:
    """Drop a finished run's kept results, so that the next run measures afresh."""
    for check in checks:
        _kept(check, settings, folder).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # another run's results may still be there
        (folder / _UNFINISHED).rmdir()


def _kept(check: Check, settings: Settings, folder: Path) -> Path:
    run = "-".join(map(str, dataclasses.astuple(settings)))
    return folder / _UNFINISHED / f"{check.name}-{run}.json"
