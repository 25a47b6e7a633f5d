"""Collects the figures for `gpuvitals run --summary`, and formats them."""

import os

from rich.console import Console

from gpuvitals.catalog import Metric, allocators, pipelines
from gpuvitals.catalog.labels import PoolLabels
from gpuvitals.diagnosis import Recording, Verdict
from gpuvitals.diagnosis.words import percent, size
from gpuvitals.snapshot import Labels, Snapshot
from gpuvitals.sources.users import user_name
from gpuvitals.terminal.text import plain
from gpuvitals.terminal.verdict import render_verdict

_PEAKS = (
    *(pipelines.PIPELINE_PROCESSES, allocators.ALLOCATED, allocators.RESERVED),
    *(allocators.FRAGMENTATION, allocators.RETRIES, allocators.OOMS),
)


class RunRecord:
    """With `shared`, the snapshots include other jobs.

    The first must be from before the command.
    """

    def __init__(self, *, shared: bool) -> None:
        self._owner = user_name(os.geteuid()) if shared else None
        self._recording = Recording()
        self._before: Snapshot | None = None
        self._peaks: dict[Metric, dict[Labels, float]] = {metric: {} for metric in _PEAKS}

    def add(self, snapshot: Snapshot) -> None:
        self._before = self._before or snapshot
        self._recording.add(snapshot)
        for metric, peaks in self._peaks.items():
            for labels, value in snapshot.family(metric).items():
                peaks[labels] = max(value, peaks.get(labels, 0))

    def __bool__(self) -> bool:
        return bool(self._verdicts() or self._pools())

    def render(self) -> str:
        if not self:
            return (
                "gpuvitals: nothing to summarise: no image, batch or CUDA memory was recorded."
                " It sees Pillow, OpenCV, torchvision and PyTorch.\n"
            )
        console = Console(stderr=True)
        with console.capture() as captured:
            for verdict in self._verdicts():
                console.print("", render_verdict(verdict))
            for pool in self._pools():
                console.print(plain(""), plain(self._describe(pool)), sep="\n")
        return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())

    def _verdicts(self) -> list[Verdict]:
        def is_ours(verdict: Verdict) -> bool:
            running = self._at_start(pipelines.PIPELINE_PROCESSES, verdict.key)
            joined = self._gain(pipelines.PIPELINE_PROCESSES, verdict.key)
            worked = verdict.latency or any(stage.latency for stage in verdict.stages)
            return self._owner in (None, verdict.owner) and bool(joined or (worked and not running))

        return list(filter(is_ours, self._recording.verdicts()))

    def _pools(self) -> list[PoolLabels]:
        keys = {*self._peaks[allocators.RESERVED], *self._peaks[allocators.OOMS]}
        return sorted(
            pool
            for pool in map(PoolLabels._make, keys)
            if self._owner in (None, pool.owner)
            and not self._at_start(allocators.RESERVED, pool)
            and (self._gain(allocators.RESERVED, pool) or self._gain(allocators.OOMS, pool))
        )

    def _describe(self, pool: PoolLabels) -> str:
        figures = (
            (allocators.ALLOCATED, "peak allocated", size),
            (allocators.RESERVED, "peak reserved", size),
            (allocators.FRAGMENTATION, "worst fragmentation", percent),
            (allocators.RETRIES, "retries", round),
            (allocators.OOMS, "OOMs", round),
        )
        known = (
            f"{name} {show(self._gain(metric, pool))}"
            for metric, name, show in figures
            if pool in self._peaks[metric]
        )
        device = pool.mig_uuid or pool.uuid
        return f"{pool.program}, {pool.framework} on {device}: {', '.join(known)}."

    def _at_start(self, metric: Metric, labels: Labels) -> float:
        return self._before.family(metric).get(labels, 0) if self._before else 0

    def _gain(self, metric: Metric, labels: Labels) -> float:
        return self._peaks[metric].get(labels, 0) - self._at_start(metric, labels)
