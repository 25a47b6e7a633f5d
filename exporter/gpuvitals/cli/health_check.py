"""For commands whose exit status is their answer."""

from typing import Any

import click

from gpuvitals.settings import SetupError

_COULD_NOT_CHECK = 3


class HealthCheck(click.Command):
    """Exits with 3 for a wrong command line or a failure of our own.

    click would exit with 2 and Python with 1, and a script would take those for faults of the node.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.ClickException as error:
            raise _Failure(error.format_message()) from error
        except SetupError as error:
            raise _Failure(str(error)) from error

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            raise _Failure(error.format_message()) from error
        except Exception as error:
            raise _Failure(f"could not check: {error!r}") from error


class _Failure(click.ClickException):
    exit_code = _COULD_NOT_CHECK
