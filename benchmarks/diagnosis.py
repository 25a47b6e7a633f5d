"""The diagnosis of a chain of 1,000 stages, beside that of 100.

A figure is the CPU time of one whole report on invented readings: the median of alternating rounds.
"""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.results import Heading, Row, at_most, ratio
from rig.chains import SHAPES
from rig.scenes import Scene

RUNS = 3


def rows() -> Iterator[Row]:
    yield Heading("One diagnosis", "1,000 stages", "100 stages")
    for title, build in SHAPES.items():
        scenes = build(1000), build(100)
        rounds = [[_milliseconds(scene) for scene in scenes] for _ in range(5)]
        large, small = (median(column) for column in zip(*rounds, strict=True))
        yield ratio(title, "ms", large, small, at_most(15))


def _milliseconds(scene: Scene) -> float:
    started = time.process_time()
    scene.source.diagnosis.report(scene.snapshot)
    return (time.process_time() - started) * 1000
