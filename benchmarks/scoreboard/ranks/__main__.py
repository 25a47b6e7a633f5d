"""`make scoreboard-ranks`. The exit status is 1 if the answers fall short."""

import tempfile
from pathlib import Path

import click

from benchmarks.scoreboard import command
from benchmarks.scoreboard.ranks import report
from benchmarks.scoreboard.ranks.cases import CASES
from benchmarks.scoreboard.ranks.running import RankRunner

BY_NAME = {case.name: case for case in CASES}


@click.command()
@command.names_argument(BY_NAME)
@command.python_option
@command.verbose_option
def main(names: tuple[str, ...], python: Path, verbose: bool) -> None:
    """Score the rank and the cause that the diagnosis gives for jobs whose fault is known."""
    with tempfile.TemporaryDirectory(prefix="scoreboard-") as root:
        runner = RankRunner(python.absolute(), Path(root))
        command.run_and_report(
            names or list(BY_NAME), lambda name: runner.run(BY_NAME[name]), report, verbose=verbose
        )


if __name__ == "__main__":
    main()
