"""`gpuvitals verify`"""

import io
import json
import signal
import sys
from dataclasses import asdict
from pathlib import Path

import click
from rich.console import Console

from gpuvitals import logs
from gpuvitals.cli.health_check import HealthCheck
from gpuvitals.cli.values import PATH, Duration
from gpuvitals.verify import capture, session
from gpuvitals.verify.nvidia_smi import CannotCheck
from gpuvitals.verify.render import render_conclusion, render_details
from gpuvitals.verify.verification import EXIT_CODES, Verification


@click.command("verify", cls=HealthCheck)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--save",
    type=PATH,
    metavar="FILE",
    help="Write a capture for a bug report, without serial numbers, UUIDs, host or process names.",
)
@click.option(
    "--timeout",
    type=Duration(2, 3600),
    default="2m",
    show_default=True,
    help="Give up after this long, as when the driver hangs.",
)
def command(as_json: bool, save: Path | None, timeout: float) -> int:
    """Compare our readings with those of nvidia-smi, and time each NVML call.

    Exit status: 0 they agree, 1 they differ, 3 could not check.
    """
    logs.configure("error", "logfmt")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that nvidia-smi is ended too
    try:
        evidence = session.verify(timeout)
    except CannotCheck as error:
        unsaved = " No capture was written." if save else ""
        _print(Verification(status="unknown", summary=f"{error}{unsaved}"), as_json)
        return EXIT_CODES["unknown"]
    _print(evidence.verification, as_json)
    if save:
        try:
            save.write_text(capture.render(evidence), encoding="utf-8")
        except OSError as error:
            raise click.ClickException(f"cannot write {save}: {error.strerror}") from error
    return EXIT_CODES[evidence.verification.status]


def _print(verification: Verification, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(asdict(verification), indent=2))
        return
    console = Console()
    if not console.is_terminal:
        console.width = 120  # a file or a bug report has room for the tables
    console.print(render_details(verification))
    console.print(render_conclusion(verification), soft_wrap=True)
