"""Collects the figures for `gpuvitals run --summary`, and formats them."""

from rich.console import Console

from gpuvitals.catalog import Metric, allocators
from gpuvitals.catalog.labels import PoolLabels
from gpuvitals.diagnosis import Recording
from gpuvitals.diagnosis.words import percent, size
from gpuvitals.snapshot import Labels, Snapshot
from gpuvitals.terminal.text import plain
from gpuvitals.terminal.verdict import render_verdict

_PEAKS = (
    *(allocators.ALLOCATED, allocators.RESERVED),
    *(allocators.FRAGMENTATION, allocators.RETRIES, allocators.OOMS),
)


class RunRecord:
    """Its snapshots have the command's processes, and no others."""

    def __init__(self) -> None:
        self._recording = Recording()
        self._peaks: dict[Metric, dict[Labels, float]] = {metric: {} for metric in _PEAKS}

    def add(self, snapshot: Snapshot) -> None:
        self._recording.add(snapshot)
        for metric, peaks in self._peaks.items():
            for labels, value in snapshot.family(metric).items():
                peaks[labels] = max(value, peaks.get(labels, 0))

    def render(self) -> str:
        """Empty if nothing was recorded."""
        verdicts, pools = self._recording.verdicts(), self._pools()
        if not (verdicts or pools):
            return ""
        console = Console(stderr=True)
        with console.capture() as captured:
            for verdict in verdicts:
                console.print("", render_verdict(verdict))
            for pool in pools:
                console.print(plain(""), plain(self._describe(pool)), sep="\n")
        return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())

    def _pools(self) -> list[PoolLabels]:
        used = (self._peaks[metric].items() for metric in (allocators.RESERVED, allocators.OOMS))
        return sorted({PoolLabels._make(key) for peaks in used for key, peak in peaks if peak})

    def _describe(self, pool: PoolLabels) -> str:
        figures = (
            (allocators.ALLOCATED, "peak allocated", size),
            (allocators.RESERVED, "peak reserved", size),
            (allocators.FRAGMENTATION, "worst fragmentation", percent),
            (allocators.RETRIES, "retries", round),
            (allocators.OOMS, "OOMs", round),
        )
        known = (
            f"{name} {show(self._peaks[metric][pool])}"
            for metric, name, show in figures
            if pool in self._peaks[metric]
        )
        device = pool.mig_uuid or pool.uuid
        return f"{pool.program}, {pool.framework} on {device}: {', '.join(known)}."
