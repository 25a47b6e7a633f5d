"""The integrations of `gpuvitals run`, with the versions of each library that have been run."""

from gpuvitals.client.integrations.declarations import INTEGRATIONS

_HEAD = """\
# Integrations

[`gpuvitals run`](../run.md) adapts a library when the program imports one of these modules.
`--disable` takes the name in the first column.

These versions have been run, all on the CPU. Other versions are tried too. If a library is not
built as expected, gpuvitals logs one line and leaves it alone.

| Integration | Versions | Modules |
|---|---|---|
"""


def render() -> str:
    return _HEAD + "".join(
        f"| `{name}` | {each.versions} | {', '.join(f'`{module}`' for module in each.hooks)} |\n"
        for name, each in INTEGRATIONS.items()
    )
