"""The command line: `python -m validation [CHECK]... [--full] [--seed N] [--out FOLDER]`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from validation import report
from validation.checks import CHECKS
from validation.runner import Settings, forget, run_or_resume

app = typer.Typer(add_completion=False)


@app.command()
def main(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CHECK]...", help=f"By default all: {', '.join(CHECKS)}."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Use many more replicates.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="The seed of all simulations.")] = 0,
    out: Annotated[
        Path, typer.Option(file_okay=False, help="The folder for the report and the results.")
    ] = Path("validation-report"),
) -> None:
    """Test jgem against its theory. To resume an interrupted run, give the same command again."""
    unknown = [name for name in names or () if name not in CHECKS]
    if unknown:
        raise typer.BadParameter(f"no check is called {unknown[0]!r}: try {', '.join(CHECKS)}")
    checks = [CHECKS[name] for name in dict.fromkeys(names or CHECKS)]
    settings = Settings.of(seed, full)
    out.mkdir(parents=True, exist_ok=True)  # so that a bad path shows before the work

    progress, results = Console(stderr=True, markup=False, highlight=False), []
    for number, check in enumerate(checks, 1):
        stage = f"{number}/{len(checks)} {check.name}"
        with progress.status(stage):
            result, resumed = run_or_resume(check, settings, out)
        note = "kept from an interrupted run" if resumed else f"{result.seconds:.1f} s"
        progress.print(f"{stage}: {'passed' if result.passed else 'FAILED'} ({note})")
        results.append(result)

    console = Console(markup=False, highlight=False)
    console.print(report.table(results))
    console.print(report.summary(results), soft_wrap=True)
    console.print(f"Report: {report.write(results, settings, out)}", soft_wrap=True)
    forget(checks, settings, out)
    raise typer.Exit(0 if report.passed(results) else 1)


if __name__ == "__main__":
    app(prog_name="python -m validation")
