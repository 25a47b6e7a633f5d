"""Notes when each GPU that a stage uses was throttled, and when each process worked on it."""

from collections.abc import Iterator, Mapping

from gpuvitals.catalog import gpu, pipelines
from gpuvitals.diagnosis.load import SLOWDOWNS
from gpuvitals.snapshot import Family, GpuSpell
from gpuvitals.sources.source import Draft

_MOST_SPELLS = 512
_SOME, _THROUGHOUT = 0.05, 0.9
"""Shares of the time between two readings."""


class GpuSpells:
    def __init__(self) -> None:
        self.by_uuid: Mapping[str, tuple[GpuSpell, ...]] = {}
        self._before: tuple[float, Family, Family] | None = None

    def add(self, draft: Draft) -> None:
        info = pipelines.STAGE_GPU_INFO
        used = {info.label("uuid", key) for key in draft.family(info)}
        self.by_uuid = {uuid: self._extended(uuid, draft) for uuid in used}
        counters, flags = draft.family(gpu.THROTTLED_SECONDS), draft.family(gpu.THROTTLED)
        self._before = draft.monotonic, counters, flags

    def _extended(self, uuid: str, draft: Draft) -> tuple[GpuSpell, ...]:
        spells = list(self.by_uuid.get(uuid, ()))
        for new in self._since_last_reading(uuid, draft):
            for position in reversed(range(len(spells))):
                if spells[position].end < new.start:
                    break
                if spells[position][2:] == new[2:]:
                    new = new._replace(start=spells.pop(position).start)
                    break
            spells.append(new)
        return tuple(spells[-_MOST_SPELLS:])

    def _since_last_reading(self, uuid: str, draft: Draft) -> Iterator[GpuSpell]:
        card = next(
            (key for key in draft.family(gpu.UP) if gpu.UP.label("uuid", key) == uuid), None
        )
        if not (card and self._before):
            return
        (start, counters, flags), end = self._before, draft.monotonic
        for reason in SLOWDOWNS:
            key = (*card, reason)
            total = draft.family(gpu.THROTTLED_SECONDS).get(key, 0.0)
            grown = total - counters.get(key, total)
            was_on, is_on = flags.get(key), draft.family(gpu.THROTTLED).get(key)
            if was_on or is_on or grown > _SOME * (end - start):
                steady = bool(was_on and is_on) and not 0 < grown < (end - start) / 2
                yield GpuSpell(start, end, steady, reason=reason)
        for process in draft.processes:
            if process.uuid == uuid and (busy := process.utilization or 0.0) > _SOME:
                yield GpuSpell(start, end, busy >= _THROUGHOUT, "", process.pid, process.program)
