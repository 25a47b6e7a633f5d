"""Every Xid that has a meaning in the catalog."""

from itertools import groupby

from gpuvitals.catalog import xid


def render() -> str:
    codes: dict[xid.Meaning, list[int]] = {}
    for code, meaning in sorted(xid.MEANINGS.items()):
        codes.setdefault(meaning, []).append(code)
    rows = (f"| {_ranges(each)} | {' | '.join(meaning)} |\n" for meaning, each in codes.items())
    _, *unknown = xid.describe(0)
    return (
        "# Xids\n\n"
        "These are the labels of `gpuvitals_xid_info`. [Xid errors](../xid.md) says where they "
        "come from.\n\n"
        "| Xid | Name | Class | Severity | Action |\n|---|---|---|---|---|\n"
        f"{''.join(rows)}| Any other | | {' | '.join(unknown)} |\n\n"
        "These counters start at 0, so that `increase()` sees their first error: "
        f"{_ranges(sorted(xid.STARTS_AT_ZERO))}.\n"
    )


def _ranges(codes: list[int]) -> str:
    """Writes three or more consecutive codes as `first to last`."""
    parts = []
    for _, group in groupby(enumerate(codes), lambda each: each[1] - each[0]):
        run = [str(code) for _, code in group]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return ", ".join(parts)
