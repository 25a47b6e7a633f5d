"""`make scoreboard`. The exit status is 1 if the verdicts or the advice fall short."""

import tempfile
from pathlib import Path

import click

from benchmarks.scoreboard import command, report
from benchmarks.scoreboard.answers import choose
from benchmarks.scoreboard.cases import CASES
from benchmarks.scoreboard.following import Trial, advised_settings
from benchmarks.scoreboard.model import Case, Settings
from benchmarks.scoreboard.running import Runner
from benchmarks.scoreboard.scoring import score

BY_NAME = {case.name: case for case in CASES}


@click.command()
@command.names_argument(BY_NAME)
@command.python_option
@click.option("--follow/--no-follow", default=True, help="Run again as each forecast advises.")
@command.verbose_option
def main(names: tuple[str, ...], python: Path, follow: bool, verbose: bool) -> None:
    """Score the verdicts on programs whose bottleneck is known, and try the advice."""
    with tempfile.TemporaryDirectory(prefix="scoreboard-") as root:
        runner = Runner(python.absolute(), Path(root))
        runner.make_inputs("make_inputs.py")
        command.run_and_report(
            names or list(BY_NAME),
            lambda name: _try_case(runner, BY_NAME[name], follow),
            report,
            verbose=verbose,
        )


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
