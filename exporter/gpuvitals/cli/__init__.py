"""The `gpuvitals` command."""

import atexit
import gc
import importlib
import pkgutil
import sys
from typing import NoReturn

import click

from gpuvitals import __version__
from gpuvitals.cli import commands
from gpuvitals.settings import SetupError
from gpuvitals.text import printable


class _Commands(click.Group):
    """Each module in `commands` is a command, imported only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="gpuvitals")
def group() -> None:
    """Is it the GPU, its memory, or the pipeline that feeds it?"""


def main() -> NoReturn:
    # The interpreter's last collections would walk every module, which takes a tenth of a second.
    atexit.register(gc.freeze)
    try:
        sys.exit(group.main(prog_name="gpuvitals", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except SetupError as error:
        _fail(str(error), 1)
    except click.Abort:
        sys.exit(130)


def _fail(message: str, exit_code: int) -> NoReturn:
    click.echo(f"gpuvitals: {printable(message)}", err=True)
    sys.exit(exit_code)
