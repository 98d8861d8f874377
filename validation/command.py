"""What `jgem validate` does: run the chosen checks, and report them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.console import Console

from . import report
from .check import Check, Result
from .checks import CHECKS, THEOREMS
from .runner import Settings, forget, run_or_resume

__all__ = ["CHECKS", "validate"]


def validate(names: Sequence[str], seed: int, full: bool, out: Path) -> bool:
    """Run the named checks, or else all. Print and write the report, and say if they passed."""
    checks = [CHECKS[name] for name in dict.fromkeys(names or CHECKS)]
    settings = Settings.of(seed, full)
    out.mkdir(parents=True, exist_ok=True)  # so that a bad path shows before the work

    results = list(_run_all(checks, settings, out))
    console = Console(markup=False, highlight=False)
    console.print(report.table(results))
    console.print(report.summary(results), soft_wrap=True)
    console.print(f"Report: {report.write(results, settings, out)}", soft_wrap=True)
    forget(checks, settings, out)
    return report.passed(results)


def _run_all(checks: list[Check], settings: Settings, out: Path) -> Iterator[Result]:
    """Each check's result in turn, with its progress on standard error."""
    progress, pool = Console(stderr=True, markup=False, highlight=False), ThreadPoolExecutor(1)
    # The theorems' checks use one core and compile other kernels, so they run beside the rest.
    ahead = {
        check.name: pool.submit(run_or_resume, check, settings, out)
        for check in checks
        if check.name in THEOREMS
    }
    try:
        for number, check in enumerate(checks, 1):
            stage = f"{number}/{len(checks)} {check.name}"
            with progress.status(stage):
                begun = ahead.get(check.name)
                result, resumed = begun.result() if begun else run_or_resume(check, settings, out)
            note = "kept from an interrupted run" if resumed else f"{result.seconds:.1f} s"
            progress.print(f"{stage}: {'passed' if result.passed else 'FAILED'} ({note})")
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
