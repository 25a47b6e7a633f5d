"""`gpuvitals run`"""

import os
from pathlib import Path

import click
from click.core import ParameterSource

from gpuvitals.cli.options import against_baseline, option, together
from gpuvitals.cli.values import PATH, Duration
from gpuvitals.client import jobs
from gpuvitals.client.integrations.declarations import INTEGRATIONS
from gpuvitals.client.integrations.options import STAGES, VARIABLE, Options
from gpuvitals.run.program import become, isolating_flag


class _Objective(click.ParamType):  # type: ignore[type-arg]  # generic only in newer clicks
    name = "stage=duration"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, float]:
        stage, equals, duration = str(value).partition("=")
        if not equals:
            self.fail(f"{value!r} is not STAGE=DURATION, such as resize=50ms", param, ctx)
        return stage.strip(), Duration().convert(duration, param, ctx)


@click.command("run", context_settings={"allow_interspersed_args": False})
@option("--pipeline", show_default="the program's name", help="The pipeline label.")
@option("--variant", default="default", help="The variant label.")
@together(
    *(
        option(
            f"--{objective}",
            type=_Objective(),
            multiple=True,
            help=f"A stage's {objective} objective. May be repeated. Stages: {', '.join(STAGES)}.",
        )
        for objective in ("p95", "p99")
    )
)
@option(
    "--disable",
    type=click.Choice(list(INTEGRATIONS)),
    multiple=True,
    help="An integration to leave out. May be repeated.",
)
@option(
    "--snapshot-interval",
    type=Duration(),
    help="Take snapshots of PyTorch's pool: exact fragmentation, but each stalls allocation.",
)
@option("--summary", is_flag=True, help="Print the stages, their tails and the verdict at the end.")
# These have no variables, since a `gpuvitals run` inside this one would write to the same file.
@click.option(
    "--report",
    type=PATH,
    metavar="FILE",
    help="Write a report at the end, as HTML or JSON by the extension.",
)
@against_baseline("An earlier run's report, to compare this run with.")
@click.argument("words", metavar="[--] COMMAND [ARGUMENT]...", nargs=-1, type=click.UNPROCESSED)
def command(
    pipeline: str | None,
    variant: str,
    p95: tuple[tuple[str, float], ...],
    p99: tuple[tuple[str, float], ...],
    disable: tuple[str, ...],
    snapshot_interval: float | None,
    summary: bool,
    report: Path | None,
    baseline: Path | None,
    tolerance: float,
    words: tuple[str, ...],
) -> None:
    """Run a Python program, unchanged, with metrics.

    It times the program's requests, tasks, batches and images, samples its stacks, and watches its
    GPU memory pool. The program's own environment needs nothing but Python 3.11 or later.

    \b
    gpuvitals run --summary -- python train.py
    gpuvitals run --report after.html --baseline before.html -- python train.py
    gpuvitals run --p99 resize=50ms -- gunicorn app:app
    """
    if not words or not words[0]:
        raise click.UsageError("no command to run; try: gpuvitals run -- python train.py")
    source = click.get_current_context().get_parameter_source("tolerance")
    if source is ParameterSource.COMMANDLINE and not baseline:
        raise click.UsageError("--tolerance needs a --baseline to compare with")
    options = Options(pipeline, variant, dict(p95), dict(p99), disable, snapshot_interval)
    try:
        options = options.checked()
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    if flag := isolating_flag(words):
        cause = f"{flag} stops it from loading gpuvitals"
        click.echo(f"gpuvitals: this Python runs without metrics: {cause}", err=True)
    # A name that comes from an outer `gpuvitals run` is that one's, and not the user's choice.
    chosen = None if VARIABLE in os.environ else os.environ.get(jobs.VARIABLE)
    environ = {**os.environ, jobs.VARIABLE: chosen or jobs.new()}
    options.export(environ)
    if summary or report or baseline:
        from gpuvitals.run.outputs import Outputs
        from gpuvitals.run.watch import run_and_watch

        run_and_watch(words, environ, Outputs(summary, report, baseline, tolerance))
    become(words, environ)
