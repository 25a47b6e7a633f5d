"""`gpuvitals doctor`"""

import contextlib
import io
import json
import signal
import sys
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, Literal

import click
from click.core import ParameterSource
from rich.console import Console, Group
from rich.live import Live

from gpuvitals import logs
from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.catalog.alerts.config import DEFAULTS, AlertConfig
from gpuvitals.cli import options
from gpuvitals.cli.health_check import HealthCheck
from gpuvitals.cli.values import Duration
from gpuvitals.diagnosis.findings import CHECKS, HARDWARE
from gpuvitals.doctor.outcome import EXIT_CODES, NoAnswer, Outcome, Question, ReportSource
from gpuvitals.doctor.remote import RunningExporter
from gpuvitals.doctor.render import render_conclusion, render_details
from gpuvitals.sources.gpus import control
from gpuvitals.text import printable

_EXIT_SECONDS = 0.75
"""The part of the time limit that is kept for stopping the worker, and printing."""
_WATCH_EVERY_SECONDS = 2


def _names(known: Collection[str]) -> Callable[[click.Context, click.Parameter, Any], set[str]]:
    spellings = {name.lower(): (name,) for name in known} | {"hardware": HARDWARE}

    def parse(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> set[str]:
        words = [word.strip() for value in values for word in value.split(",")]
        for word in words:
            if word.lower() not in spellings:
                raise click.BadParameter(f"{word!r} is not one of hardware, {', '.join(known)}")
        return {name for word in words for name in spellings[word.lower()]}

    return parse


@click.command("doctor", cls=HealthCheck)
@click.option(
    "--source",
    type=click.Choice(["auto", "exporter", "local"]),
    default="auto",
    show_default=True,
    help="Ask a running exporter, read the node directly, or try the first and then the second.",
)
@options.exporter_url()
@click.option(
    "--check",
    metavar="NAMES",
    multiple=True,
    callback=_names(CHECKS),
    help=f"Make only these checks: {', '.join(CHECKS)}; hardware is the first six.",
)
@click.option(
    "--ignore",
    metavar="NAMES",
    multiple=True,
    callback=_names([*CHECKS, *sorted(ALERTS)]),
    help="Leave out these checks, or the findings with these alerts' names.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["warning", "critical"]),
    default="warning",
    show_default=True,
    help="The least severe finding that changes the exit status.",
)
@click.option(
    "--timeout",
    type=Duration(2, 3600),
    default="30s",
    show_default=True,
    help="End within this time, even if the driver hangs.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --watch, a line each time.")
@click.option("--watch", is_flag=True, help="Look again every 2 s, until Ctrl-C.")
@options.alerts()
@options.expectations()
@options.state_dir(control.likely_state_dir)
@options.pipeline_dir()
@options.paths()
def command(
    source: str,
    url: str,
    check: set[str],
    ignore: set[str],
    fail_on: Literal["warning", "critical"],
    timeout: float,
    as_json: bool,
    watch: bool,
    alerts: AlertConfig | None,
    **settings: Any,
) -> int:
    """Check this node's GPUs, driver, memory and pipelines.

    Exit status: 0 healthy, 1 warning, 2 critical, 3 could not check.
    """
    context = click.get_current_context()
    for name in ("expect_gpus", "expect_pcie_width"):
        # An exporter goes by its own flags, and would pass a node that lacks what is asked for.
        if source != "local" and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError("give --expect.* to the exporter, or add --source local")
    question = Question((check or set(CHECKS)) - ignore, ignore, fail_on, patient=not watch)
    if not question.checks:
        raise click.UsageError("--ignore leaves no check to make")
    try:
        exporter = RunningExporter(url, alerts, patient=not watch)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--url'") from error
    logs.configure("error", "logfmt")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # So that a scheduler's SIGTERM also stops the worker and removes the private folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with ExitStack() as stack:
        local: ReportSource | None = None

        def look(spent: float = 0) -> Outcome:
            nonlocal local
            seconds = timeout - _EXIT_SECONDS - spent
            deadline = time.monotonic() + seconds
            try:
                if source == "exporter":
                    return question.ask(exporter, deadline)
                if source == "auto":
                    share = min(seconds / 2, _WATCH_EVERY_SECONDS) if local else seconds / 2
                    try:
                        outcome = question.ask(exporter, time.monotonic() + share)
                    except NoAnswer as error:
                        if local is None:
                            click.echo(printable(f"{error} Reading the node directly."), err=True)
                    else:
                        # Once it is back, handles of our own would only block a GPU's reset.
                        stack.close()
                        local = None
                        return outcome
                if local is None:
                    from gpuvitals.doctor.local import own_readings

                    local = stack.enter_context(own_readings(alerts=alerts or DEFAULTS, **settings))
                return question.ask(local, deadline)
            except NoAnswer as error:
                return Outcome(status="unknown", summary=str(error))

        outcome = look(spent=time.process_time())  # on starting Python
        if watch:
            outcome = _watch(outcome, look, as_json)
        else:
            _print(outcome, as_json, indent=2)
    return EXIT_CODES[outcome.status]


def _watch(outcome: Outcome, look: Callable[[], Outcome], as_json: bool) -> Outcome:
    console = Console()
    with ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        live = None
        if console.is_terminal and not as_json:
            live = stack.enter_context(Live(console=console, screen=True, auto_refresh=False))
        while True:
            if live:
                # The conclusion goes first here, because a small screen loses the end.
                live.update(
                    Group(render_conclusion(outcome), render_details(outcome)), refresh=True
                )
            else:
                _print(outcome, as_json, indent=None)
            time.sleep(_WATCH_EVERY_SECONDS)
            outcome = look()
    return outcome


def _print(outcome: Outcome, as_json: bool, indent: int | None) -> None:
    if as_json:
        click.echo(json.dumps(asdict(outcome), indent=indent))
        return
    console = Console()
    console.print(render_details(outcome), crop=False)
    console.print(render_conclusion(outcome), soft_wrap=True)
