"""`gpuvitals ack`"""

from pathlib import Path

import click

from gpuvitals.cli import options
from gpuvitals.settings import SetupError
from gpuvitals.sources.gpus import control
from gpuvitals.text import printable


@click.command("ack")
@click.argument("devices", metavar="[DEVICE]...", nargs=-1)
@click.option(
    "--intended",
    is_flag=True,
    help="Also forget that links, ports, sensors and ECC were better, after a change on purpose.",
)
@click.option(
    "--repaired",
    is_flag=True,
    help="Also count these GPUs' failures afresh. The journal keeps the earlier ones.",
)
@options.state_dir(control.likely_state_dir)
def command(devices: tuple[str, ...], intended: bool, repaired: bool, state_dir: Path) -> None:
    """Tell the running exporter that a fault has been dealt with.

    The Xids and SXids so far stop counting, and a card that has been removed is no longer
    expected. A fault that still holds, or comes again, is still reported.

    A DEVICE is a GPU's index, UUID or PCI address, an NVSwitch's PCI address, or a network adapter
    such as mlx5_0. With none, it is for the whole node.
    """
    reply = control.request(
        state_dir, command="ack", devices=devices, intended=intended, repaired=repaired
    )
    if not reply["done"]:
        click.echo("There was nothing to acknowledge.")
    for line in (*reply["done"], *(f"Still holds: {each}" for each in reply["still_holds"])):
        click.echo(printable(line))
    if not reply["saved"]:
        raise SetupError(f"the exporter cannot write to {state_dir}, so a restart will undo this")
