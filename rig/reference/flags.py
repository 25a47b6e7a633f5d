"""The flags of `gpuvitals serve`, as its --help gives them."""

import click

from gpuvitals.catalog import COLLECTORS
from gpuvitals.cli.commands.serve import command

_INTRODUCTION = """\
# The flags of `gpuvitals serve`

[Running the exporter](../configuration.md#flags) says how to set them as variables. Each
[collector](../metrics.md#collectors) also has `--collector.NAME` and `--no-collector.NAME`.

| Flag | Default | Meaning |
|---|---|---|
"""


def render() -> str:
    collectors = {f"--collector.{name}" for name in COLLECTORS}
    return _INTRODUCTION + "".join(
        f"| `{option.opts[0]}` | {_default(option)} | {option.help}{_choices(option)} |\n"
        for option in command.params
        if isinstance(option, click.Option) and option.opts[0] not in collectors
    )


def _default(option: click.Option) -> str:
    if option.is_flag:
        return "on" if option.default is True else "off"
    if isinstance(option.show_default, str):
        return option.show_default
    default = option.to_info_dict()["default"]
    values = default if isinstance(default, list | tuple) else [default]
    return ", ".join(f"`{value}`" for value in values if value is not None)


def _choices(option: click.Option) -> str:
    if not isinstance(option.type, click.Choice):
        return ""
    return f" It is one of {', '.join(f'`{each}`' for each in option.type.choices)}."
