"""`make scoreboard-tails`. The exit status is 1 if the answers fall short."""

import tempfile
from pathlib import Path

import click

from benchmarks.scoreboard import command
from benchmarks.scoreboard.tails import report
from benchmarks.scoreboard.tails.cases import CASES
from benchmarks.scoreboard.tails.running import TailRunner

BY_NAME = {case.name: case for case in CASES}


@click.command()
@command.names_argument(BY_NAME)
@command.python_option
@click.option("--long", is_flag=True, help="Include the programs that take several minutes.")
@command.verbose_option
def main(names: tuple[str, ...], python: Path, long: bool, verbose: bool) -> None:
    """Score the causes that the diagnosis gives for tails whose cause is known."""
    chosen = names or [case.name for case in CASES if long or not case.long]
    with tempfile.TemporaryDirectory(prefix="scoreboard-") as root:
        runner = TailRunner(python.absolute(), Path(root))
        command.run_and_report(
            chosen, lambda name: runner.run(BY_NAME[name]), report, verbose=verbose
        )


if __name__ == "__main__":
    main()
