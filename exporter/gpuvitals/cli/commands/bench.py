"""`gpuvitals bench`"""

import os
import sys
from pathlib import Path
from typing import Any

import click

from gpuvitals import logs
from gpuvitals.bench import baseline as baselines
from gpuvitals.bench.variants import REFERENCE, VARIANTS
from gpuvitals.cli.options import a_number, against_baseline
from gpuvitals.cli.values import PATH, Duration
from gpuvitals.demo.workspace import require_pillow
from gpuvitals.reports.baselines import REGRESSION_EXIT_CODE
from gpuvitals.settings import SetupError

_VARIANT_LIST = "\b\nVariants:\n" + "\n".join(
    f"  {name:17}{variant.description}" for name, variant in VARIANTS.items()
)


@click.command("bench", epilog=_VARIANT_LIST, context_settings={"show_default": True})
@click.option(
    "--images",
    type=PATH,
    metavar="FOLDER",
    help="Your photographs, of up to 250 megapixels. By default it paints 12-megapixel JPEGs.",
)
@click.option(
    "--sample",
    type=click.IntRange(1),
    default=16,
    help="The most photographs to use, spread evenly over the folder.",
)
@click.option(
    "--variant",
    "variants",
    type=click.Choice(list(VARIANTS)),
    metavar="NAME",
    multiple=True,
    default=list(VARIANTS),
    show_default="all",
    help=f"A variant to compare with {REFERENCE}. May be repeated.",
)
@click.option(
    "--size", type=click.IntRange(1, 65500), default=256, help="A thumbnail's longer side."
)
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    show_default="the cores, up to 8, or fewer if the photographs would fill half the memory",
    help="Threads, processes or tiles, in the variants that have several.",
)
@click.option(
    "--duration",
    "seconds",
    type=Duration(0.1, 3600),
    default="4s",
    help="Of each variant's two phases: flat out, then at the arrival rate. A diagnosis needs 3s.",
)
@click.option(
    "--rate",
    type=click.FloatRange(0.01, 100_000),
    callback=a_number,
    show_default=f"70% of what {REFERENCE} manages",
    help="Arrivals a second, for the latencies.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option("--chart", type=PATH, metavar="FILE.svg", help="Also draw the results to this file.")
@against_baseline("An earlier run's JSON.")
def command(
    as_json: bool, chart: Path | None, baseline: Path | None, tolerance: float, **options: Any
) -> None:
    """Find the fastest way to resize your photographs.

    It runs the reference pipeline in several variants, and gives the throughput, latency, memory,
    quality and bottleneck of each.

    Exit status: 0 done, 3 a regression against --baseline, 1 or 2 an error.
    """
    require_pillow()
    from rich.console import Console
    from rich.progress import Progress

    from gpuvitals.bench import session, terminal
    from gpuvitals.bench.chart import svg

    earlier = baselines.load(baseline, tolerance) if baseline else None
    if chart:
        _check_chart_path(chart)
    logs.configure("warn", "logfmt")
    errors = Console(stderr=True)
    # Redrawing takes CPU time from what is being measured.
    with Progress(
        console=errors, transient=True, refresh_per_second=1, disable=not errors.is_terminal
    ) as progress:
        report = session.run(session.BenchOptions(**options), earlier, progress)

    if as_json:
        click.echo(report.dumps())
    else:
        Console().print(terminal.render(report))
    for regression in report.regressions:
        click.echo(terminal.describe_regression(regression), err=True)
    if earlier and not report.regressions:
        compared = [each.variant for each in report.results if each.variant in earlier.figures]
        click.echo(f"No regression against the baseline in {', '.join(compared)}.", err=True)
    if chart:
        try:
            chart.write_text(svg(report), encoding="utf-8")
        except OSError as error:
            raise SetupError(f"cannot write the chart {chart}: {error.strerror}") from None
    if report.regressions:
        sys.exit(REGRESSION_EXIT_CODE)


def _check_chart_path(chart: Path) -> None:
    """Checks the path early, so that a mistake does not waste minutes of measuring."""
    if chart.suffix.lower() != ".svg":
        raise SetupError(f"the chart is an SVG picture, so its name must end in .svg: {chart}")
    if not os.path.isdir(chart.parent) or not os.access(chart.parent, os.W_OK):
        raise SetupError(f"cannot write the chart {chart}: {chart.parent} is not a writable folder")
