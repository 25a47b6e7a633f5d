"""`make bench-fleet`. The exit status is 1 if anything is over its limit."""

import contextlib
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import click

from benchmarks.fleet import load, series_counts, timing
from benchmarks.fleet.stores import STORES, Store


@click.command()
@click.option("--nodes", type=click.IntRange(2, 99999), default=1000, show_default=True)
@click.option("--store", "kind", type=click.Choice(list(STORES)), default="victoriametrics")
@click.option(
    "--keep",
    type=click.Path(path_type=Path),
    help="Keep the data here. A second run then loads only the metrics with new names.",
)
def main(nodes: int, kind: str, keep: Path | None) -> None:
    """Time the rules and the Fleet and Usage dashboards on an hour of a fleet."""
    with contextlib.ExitStack() as stack:
        root = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        root.mkdir(parents=True, exist_ok=True)
        models = load.models(root)
        _print_series_counts(models)
        folder = root / f"{kind}-{nodes}"
        store = stack.enter_context(STORES[kind](folder))
        started = time.monotonic()
        load.fill(store, folder, models, nodes)
        print(f"\n{nodes} nodes loaded into {kind} in {time.monotonic() - started:.0f} s")
        if (found := _count_nodes(store, models.end)) != nodes:
            raise click.ClickException(f"the store has {found} nodes, not {nodes}")
        groups = _print("Rule group", timing.rule_groups(store, models.end))
        queries = _print("Fleet query", timing.dashboard(store, "fleet", models.end))
        queries += _print("Usage query", timing.dashboard(store, "usage", models.end))
        _print_size(store)
    faults = [
        f"{row.name} is over its limit" for row in groups + queries if row.seconds >= row.limit
    ]
    # A panel with nothing to show is quick for the wrong reason.
    panels = {row.name.partition(":")[0] for row in queries}
    shown = {row.name.partition(":")[0] for row in queries if row.series}
    faults += [f"{panel} found nothing" for panel in sorted(panels - shown)]
    sys.exit("\n".join(faults) or 0)


def _count_nodes(store: Store, end: int) -> int:
    return len(store.api("query", query="up", time=end)["result"])


def _print_size(store: Store) -> None:
    status = store.api("status/tsdb")
    series = status.get("totalSeries") or status["headStats"]["numSeries"]
    memory = store.peak_resident_bytes() / 2**30
    disk = sum(path.stat().st_size for path in store.data.rglob("*") if path.is_file()) / 2**30
    print(f"\n{series:,} series; {memory:.1f} GiB of memory at the peak; {disk:.2f} GiB on disk")


def _print_series_counts(models: load.Models) -> None:
    scraped, recorded = (
        series_counts.series_per_part(
            [one for one in series if one.labels.get("instance") == "healthy"]
        )
        for series in (models.scraped, models.recorded)
    )
    print("| Series for each | Scraped | Recorded |\n|---|---|---|")
    for part, count in scraped.items():
        print(f"| {part} | {count:.0f} | {recorded.get(part, 0):.0f} |")


def _print(heading: str, timings: Iterable[timing.Timing]) -> list[timing.Timing]:
    print(f"\n| {heading} | Limit, s | Took, s | CPU, s | Series | Slowest rule, s |")
    print("|---" * 6 + "|")
    rows = []
    for row in timings:
        figures = f"{row.limit:g} | {row.seconds:.2f} | {row.cpu_seconds:.2f} | {row.series}"
        print(f"| {row.name} | {figures} | {row.remark} |", flush=True)
        rows.append(row)
    return rows


main()
