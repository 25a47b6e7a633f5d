"""`make scoreboard`. The exit status is 1 if the verdicts or the advice fall short."""

import sys
import tempfile
from pathlib import Path

import click

from benchmarks.scoreboard import report
from benchmarks.scoreboard.answers import choose
from benchmarks.scoreboard.cases import CASES
from benchmarks.scoreboard.following import Trial, advised_settings
from benchmarks.scoreboard.model import Case, Settings
from benchmarks.scoreboard.running import Runner
from benchmarks.scoreboard.scoring import score

BY_NAME = {case.name: case for case in CASES}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BY_NAME)), metavar="[NAME]...")
@click.option(
    "--python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=".venv-scoreboard/bin/python",
    show_default=True,
    help="The Python that has the programs' libraries.",
)
@click.option("--follow/--no-follow", default=True, help="Run again as each forecast advises.")
@click.option("--verbose", is_flag=True, help="Print each verdict in full.")
def main(names: tuple[str, ...], python: Path, follow: bool, verbose: bool) -> None:
    """Score the verdicts on programs whose bottleneck is known, and try the advice."""
    outcomes = []
    broken = []
    with tempfile.TemporaryDirectory(prefix="scoreboard-") as root:
        runner = Runner(python.absolute(), Path(root))
        runner.make_inputs("make_inputs.py")
        for name in names or BY_NAME:
            try:
                outcome = _try_case(runner, BY_NAME[name], follow)
            except Exception as error:
                # One program that fails should not cost the minutes that the others took.
                broken.append(name)
                click.echo(f"{name}: did not run: {error}", err=True)
                continue
            outcomes.append(outcome)
            click.echo(f"{name}: {': '.join(filter(None, outcome.score))}", err=True)
            if verbose:
                click.echo(report.details(outcome))
    click.echo(f"\n{report.table(outcomes)}\n\n{report.totals(outcomes)}")
    if broken:
        click.echo(f"Did not run: {', '.join(broken)}.")
    sys.exit(0 if report.passed(outcomes) and not broken else 1)


def _try_case(runner: Runner, case: Case, follow: bool) -> report.Outcome:
    run = runner.run(case, case.settings)
    answers = choose(run.polls)
    trials = []
    for answer in (each for each in answers if each["forecast"]):
        forecast = answer["forecast"]
        settings = advised_settings(case, forecast)
        gain = None
        if follow and settings is not None:
            before, after = run.rate, _rate(runner, case, settings)
            # A shared machine has slow spells that can halve the speed of work on the CPU. They
            # only lower a rate, so the better of two runs is the truer one.
            if answer["bound"] != "io":
                before = max(before, _rate(runner, case, case.settings))
                after = max(after, _rate(runner, case, settings))
            gain = after / before
        trials.append(Trial(forecast, settings is not None, gain))
    return report.Outcome(case, run, answers, score(case, answers, run.output), trials)


def _rate(runner: Runner, case: Case, settings: Settings) -> float:
    return runner.run(case, settings, wait_for_summary=False).rate


if __name__ == "__main__":
    main()
