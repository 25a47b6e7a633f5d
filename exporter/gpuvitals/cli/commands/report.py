"""`gpuvitals report`"""

import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from gpuvitals import logs
from gpuvitals.catalog.alerts.config import DEFAULTS
from gpuvitals.cli import options
from gpuvitals.cli.values import PATH, Duration
from gpuvitals.diagnosis.words import count
from gpuvitals.doctor.local import own_readings
from gpuvitals.doctor.outcome import NoAnswer
from gpuvitals.doctor.remote import RunningExporter
from gpuvitals.node_report import anonymous, content, text
from gpuvitals.node_report.origins import FromExporter, FromJournal, Json
from gpuvitals.reports import document
from gpuvitals.settings import SetupError
from gpuvitals.sources.gpus import control
from gpuvitals.sources.journal.store import Store
from gpuvitals.text import printable

_NODE_SECONDS = 30 * 86400.0


@click.command("report")
@click.argument("file", type=PATH)
@click.option(
    "--gpu",
    metavar="GPU",
    help="The whole history of one GPU, for an RMA: its index, UUID, serial number or PCI address. "
    "The journal also knows GPUs that have gone. An index that two GPUs have had is refused.",
)
@click.option(
    "--anonymous",
    "withhold",
    is_flag=True,
    help="Leave out the names of users, programs and hosts, and also pods, jobs, verdicts and "
    "stacks. Serial numbers, UUIDs and the PIDs in Xid lines stay. In an Xid line, a short word "
    "after a process's name may be removed with the name.",
)
@click.option(
    "--since",
    type=Duration(1, 36500 * 86400),
    show_default="30d, or with --gpu all of them",
    help="How far back the incidents go.",
)
@click.option(
    "--source",
    type=click.Choice(["auto", "exporter", "local", "journal"]),
    default="auto",
    show_default=True,
    help="Ask a running exporter, read this node and its journal, or read only the journal in "
    "--state.dir. auto tries the first and then the second. With --url or GPUVITALS_URL it only "
    "asks the exporter, and with --state.dir alone it only reads this node.",
)
@options.exporter_url()
@click.option(
    "--timeout",
    type=Duration(2, 3600),
    default="60s",
    show_default=True,
    help="Wait no longer for the exporter or the driver. If the driver hangs, the report has the "
    "journal and whatever else could be read.",
)
@options.state_dir(control.likely_state_dir)
@options.pipeline_dir()
@options.paths()
def command(
    file: Path,
    gpu: str | None,
    withhold: bool,
    since: float | None,
    source: str,
    url: str,
    timeout: float,
    state_dir: Path,
    **settings: Any,
) -> None:
    """Write this node and its incidents to FILE: HTML or JSON, by its extension.

    The exit status is 0 if the report was written, whatever it shows.

    \b
    gpuvitals report node.html
    gpuvitals report --gpu 3 --anonymous rma.html
    """
    document.check_destination(file)
    logs.configure("error", "logfmt")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    seconds = since or (_NODE_SECONDS if gpu is None else None)
    deadline = time.monotonic() + timeout
    # A report on this node must never stand in for one on the node that was asked for.
    given = click.get_current_context().get_parameter_source
    if source == "auto" and given("url") is not ParameterSource.DEFAULT:
        source = "exporter"
    elif source == "auto" and given("state_dir") is ParameterSource.COMMANDLINE:
        source = "local"

    def from_exporter(by: float) -> Json:
        try:
            exporter = RunningExporter(url, None, patient=True)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="'--url'") from error
        return content.gather(FromExporter(exporter, by), gpu, seconds)

    def from_files() -> Json:
        with ExitStack() as stack:
            readings = None
            if source != "journal":
                readings = stack.enter_context(own_readings(state_dir, DEFAULTS, **settings))
            return content.gather(FromJournal(Store(state_dir), readings, deadline), gpu, seconds)

    try:
        if source == "auto":
            try:
                found = from_exporter(deadline - timeout / 2)
            except NoAnswer as error:
                click.echo(printable(f"{error} Reading the node directly."), err=True)
                found = from_files()
        else:
            found = from_exporter(deadline) if source == "exporter" else from_files()
    except NoAnswer as error:
        raise SetupError(str(error)) from error
    if withhold:
        found = anonymous.without_names(found)
    document.write(
        file, found, script="node_report.js", title=text.title(found), text=text.plain_text(found)
    )
    for note in found["notes"]:
        click.echo(printable(note), err=True)
    incidents = count(len(found["incidents"]), "incident")
    click.echo(printable(f"Wrote {file}, on {text.subject(found)}, with {incidents}."))
