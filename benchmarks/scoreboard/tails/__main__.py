"""`make scoreboard-tails`. The exit status is 1 if the answers fall short."""

import sys
import tempfile
from pathlib import Path

import click

from benchmarks.scoreboard.tails import report
from benchmarks.scoreboard.tails.cases import CASES
from benchmarks.scoreboard.tails.running import TailRunner

BY_NAME = {case.name: case for case in CASES}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BY_NAME)), metavar="[NAME]...")
@click.option(
    "--python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=".venv-scoreboard/bin/python",
    show_default=True,
    help="The Python that has the libraries of the programs under `gpuvitals run`.",
)
@click.option("--long", is_flag=True, help="Include the programs that take several minutes.")
@click.option("--verbose", is_flag=True, help="Print each answer in full.")
def main(names: tuple[str, ...], python: Path, long: bool, verbose: bool) -> None:
    """Score the causes that the diagnosis gives for tails whose cause is known."""
    cases = [BY_NAME[name] for name in names] or [c for c in CASES if long or not c.long]
    outcomes = []
    broken = []
    with tempfile.TemporaryDirectory(prefix="scoreboard-") as root:
        runner = TailRunner(python.absolute(), Path(root))
        for case in cases:
            try:
                outcome = runner.run(case)
            except Exception as error:
                # One program that fails should not cost the minutes that the others took.
                broken.append(case.name)
                click.echo(f"{case.name}: did not run: {error}", err=True)
                continue
            outcomes.append(outcome)
            click.echo(f"{case.name}: {': '.join(filter(None, outcome.score))}", err=True)
            if verbose:
                click.echo(report.details(outcome))
    click.echo(f"\n{report.table(outcomes)}\n\n{report.totals(outcomes)}")
    if broken:
        click.echo(f"Did not run: {', '.join(broken)}.")
    sys.exit(0 if report.passed(outcomes) and not broken else 1)


if __name__ == "__main__":
    main()
