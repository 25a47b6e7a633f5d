"""Invented runs, played to the recorder of `gpuvitals run`."""

import json
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from gpuvitals.catalog import host, pipelines
from gpuvitals.histogram import Histogram, bucket_of
from gpuvitals.run import baseline
from gpuvitals.run.comparison import compare
from gpuvitals.run.ending import ending_of
from gpuvitals.run.record import RunRecord
from rig.scenes import PIPE, Scene

SAMPLE = Path(__file__).with_name("samples") / "run-1.json"
"""A real report of format 1. It must always open, so never rewrite it."""


class Run:
    def __init__(self, others=0.0):
        """`others` is the number of cores that other programs use."""
        self.scene = Scene().grow(host.CPU_BUSY, (), 1 + others)
        self.record = RunRecord(["python", "app.py"], pid=0)
        self._items = {}
        self.play(1)

    def stage(self, name, durations, *, over=10, pipe=PIPE, errors=0, **options):
        """Its items take these times in all, in a run of `over` seconds."""
        busy, items = sum(durations) / over, len(durations) / over
        self.scene.stage(name, busy, items=items, pipe=pipe, **options)
        self.scene.grow(pipelines.STAGE_ERRORS, (*pipe, name), errors / over)
        self._items[*pipe, name] = histogram(durations)
        return self

    def play(self, seconds):
        for _ in range(seconds):
            self.record.add(self.scene.play(1).snapshot)
        return self

    def report(self, seconds=10, result=0, cpu_seconds=0):
        self.play(seconds - 1)
        self.scene.histograms[pipelines.STAGE_DURATION] = self._items
        return self.play(1).record.report(ending_of(result, None), seconds, cpu_seconds, None)


def histogram(durations):
    return Histogram(Counter(map(bucket_of, durations)), sum(durations))


def compared(before, after, tolerance=0.2):
    """`after` with its comparison. The baseline passes through JSON, as a real one does."""
    stored = baseline.parse(json.loads(json.dumps(asdict(before))))
    return replace(after, comparison=compare(stored, after, tolerance))
