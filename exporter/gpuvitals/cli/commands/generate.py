"""`gpuvitals generate`"""

from pathlib import Path

import click

from gpuvitals.catalog.alerts.config import DEFAULTS, AlertConfig
from gpuvitals.cli import options
from gpuvitals.cli.values import PATH
from gpuvitals.generate.folder import write
from gpuvitals.text import printable


@click.command("generate")
@options.alerts()
@click.argument("folder", metavar="DIR", type=PATH)
def command(alerts: AlertConfig | None, folder: Path) -> None:
    """Write the alert rules, dashboards and deployment files.

    The rules and dashboards in DIR are replaced. The Alertmanager files, systemd units and Slurm
    scripts are for you to edit, so those that DIR has already are kept.
    """
    for path in write(folder, alerts or DEFAULTS):
        click.echo(printable(f"Kept {path}, which differs from ours. Remove it to get ours."))
    click.echo(printable(f"Wrote alerts/, dashboards/ and deploy/ in {folder}."))
