"""The settings that `gpuvitals_cuda_debug_setting` reports."""

from gpuvitals.client.allocator.debug_settings import _SLOW_VALUES, _TOOL_MARKS

_HEAD = """\
# CUDA debug settings

`gpuvitals_cuda_debug_setting` is 1 for each of these that is on in a program whose
[allocator is watched](../allocator.md#debug-settings).

| `setting` | On when |
|---|---|
"""


def render() -> str:
    conditions = {name: f"It is {_either(values)}" for name, values in _SLOW_VALUES.items()}
    conditions |= {tool: f"{_either(variables)} is set" for tool, variables in _TOOL_MARKS.items()}
    return _HEAD + "".join(f"| `{name}` | {when} |\n" for name, when in conditions.items())


def _either(words: tuple[str, ...]) -> str:
    return " or ".join(f"`{word}`" for word in words)
