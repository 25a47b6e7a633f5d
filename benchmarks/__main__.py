"""`make bench`"""

import importlib
import importlib.metadata
import os
import platform
import re
from pathlib import Path

import click

from benchmarks import results

PARTS = (
    "exporter",
    "lock",
    "faults",
    "client",
    "sampler",
    "binding",
    "overhead",
    "run",
    "polling",
    "growth",
    "diagnosis",
)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--runs", type=click.IntRange(1), help="Runs of each part, in place of its own.")
def main(parts: tuple[str, ...], runs: int | None) -> None:
    """Measure the PARTS and print their rows. With none named, run all and rewrite the docs."""
    lines = []
    for name in parts or PARTS:
        part = importlib.import_module(f"benchmarks.{name}")
        for line in results.table([list(part.rows()) for _ in range(runs or part.RUNS)]):
            print(line, flush=True)
            lines.append(line)
    if not parts:
        results.publish(_machine(), lines)


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = (f"{n} {importlib.metadata.version(n)}" for n in ("prometheus-client", "nvidia-ml-py"))
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores"
        f" ({model[1] if model else platform.machine()}),"
        f" with Python {platform.python_version()}, {' and '.join(peers)}."
    )


main()
