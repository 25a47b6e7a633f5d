"""The pipeline's steps, the jobs that pass through them, and how both report to gpuvitals."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import gpuvitals
from gpuvitals.demo.thumbnails.imaging import Recipe, explain

PIPELINE = "thumbnails"


class Step(NamedTuple):
    name: str
    work: Callable[[Any], Any]
    inbox: str
    """The name of the queue that it takes from."""
    workers: int = 1
    p95: float | None = None
    p99: float | None = None
    gpu: str | None = None
    size: Callable[[Any], float] | None = None
    """Gives the size of its input."""


def thumbnail_steps(recipe: Recipe, workers: int = 1) -> list[Step]:
    """The three steps. Compressing a thumbnail is so quick that one worker keeps up with any."""
    return [
        Step("decode", recipe.decode, "incoming", workers),
        Step("resize", recipe.resize, "decoded", workers),
        Step("compress", recipe.compress, "resized"),
    ]


class Watch(NamedTuple):
    """What to tell gpuvitals. A runner that is given None in its place runs uninstrumented."""

    variant: str = "default"
    p95: float | None = None
    p99: float | None = None

    def pipeline(self) -> gpuvitals.Pipeline:
        return gpuvitals.Pipeline(PIPELINE, variant=self.variant, p95=self.p95, p99=self.p99)


@dataclass
class Job:
    source: Path
    due: float
    """When it should have entered the pipeline, on the monotonic clock."""
    value: Any
    """The last step's result: the thumbnail's bytes, in the end."""
    item: gpuvitals.Item | None
    seconds: dict[str, float] = field(default_factory=dict)
    """Each step's time by the pipeline's own clock, which gpuvitals never sees."""
    error: str | None = None
    finished: float = 0.0

    def finish(self) -> None:
        self.finished = time.monotonic()
        if self.item is not None and self.error is None:
            self.item.end()


class TimedStep:
    """Runs one step in this process, and times it as a stage."""

    def __init__(self, step: Step, pipe: gpuvitals.Pipeline | None) -> None:
        self._step = step
        self._timer: Callable[..., Any] = lambda size: nullcontext()
        if pipe is not None:
            self._timer = pipe.stage(
                step.name, workers=step.workers, p95=step.p95, p99=step.p99, gpu=step.gpu
            ).time

    def process(self, job: Job) -> bool:
        """Returns False if the job failed.

        Decoders raise many exception types, and one bad file must not stop the others.
        """
        try:
            with self._timer(size=self._step.size(job.value) if self._step.size else None):
                started = time.perf_counter()
                try:
                    job.value = self._step.work(job.value)
                finally:
                    job.seconds[self._step.name] = time.perf_counter() - started
        except Exception as error:
            job.value, job.error = None, explain(error)
        return job.error is None
