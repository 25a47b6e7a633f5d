"""What the scoreboards' commands have in common."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import click

python_option = click.option(
    "--python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=".venv-scoreboard/bin/python",
    show_default=True,
    help="The Python that has the programs' libraries.",
)
verbose_option = click.option("--verbose", is_flag=True, help="Print each answer in full.")


def names_argument(known: Iterable[str]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.argument("names", nargs=-1, type=click.Choice(list(known)), metavar="[NAME]...")


def run_and_report(
    names: Sequence[str], run: Callable[[str], Any], report: ModuleType, *, verbose: bool
) -> NoReturn:
    """`report` has the functions that turn the outcomes of `run` into text, and judge them."""
    outcomes = []
    broken = []
    for name in names:
        try:
            outcome = run(name)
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
