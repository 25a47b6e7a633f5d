"""Fills a store with an hour of the fleet. A folder that was filled before is only topped up."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.fleet import nodes, rules
from benchmarks.fleet.series import Series
from benchmarks.fleet.stores import Prometheus, Store


class Models(NamedTuple):
    end: int
    scraped: list[Series]
    recorded: list[Series]
    """What the rules write."""


def models(folder: Path) -> Models:
    saved = folder / "scrapes.json"
    with tempfile.TemporaryDirectory() as scratch:
        if not saved.exists():
            texts = {model: nodes.record(Path(scratch, model), model) for model in nodes.SCENARIOS}
            saved.write_text(json.dumps({"end": int(time.time()), "scrapes": texts}))
        recording = json.loads(saved.read_text())
        end = recording["end"]
        scraped = [
            series
            for model, texts in recording["scrapes"].items()
            for series in nodes.stretch(model, texts, end)
        ]
        with Prometheus(Path(scratch, "models")) as store:
            store.write([(series.labels, series) for series in scraped])
            return Models(end, scraped, rules.backfill(store, end))


def fill(store: Store, folder: Path, source: Models, count: int) -> None:
    """Sends the metrics whose names the store lacks, such as those of a new recording rule."""
    names_file = folder / "names.json"
    held = set(json.loads(names_file.read_text())) if names_file.exists() else set()
    by_model: dict[str | None, list[Series]] = {None: []} | {model: [] for model in nodes.SCENARIOS}
    for series in source.scraped + source.recorded:
        if series.name not in held:
            by_model[series.labels.get("instance")].append(series)

    def send(node: int) -> None:
        model = by_model[nodes.model_of(node)]
        store.write([(nodes.labels_on(node, series.labels), series) for series in model])

    store.write([(series.labels, series) for series in by_model[None]])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, range(count)))
    store.flush()
    names = {series.name for series in source.scraped + source.recorded}
    names_file.write_text(json.dumps(sorted(held | names)))
