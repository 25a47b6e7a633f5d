"""Puts the allocator's figures and the CUDA settings into the segment."""

from collections.abc import Collection

from gpuvitals.client import arguments, cuda, runtime, vitals
from gpuvitals.client.cells import Counters, Gauges, admit, drop
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import Subject

_LARGEST = 2.0**60


class _PoolSeries:
    def __init__(self, subject: Subject) -> None:
        self.gauges = Gauges(subject)
        self._counters = Counters(subject)
        self._totals = {subjects.RETRIES: 0.0, subjects.OOMS: 0.0}

    def count(self, index: int, total: float) -> None:
        """Adds the total's growth.

        If it fell, it was reset, as PyTorch's can be, so all of it is new.
        """
        growth, self._totals[index] = total - self._totals[index], total
        self._counters.add((index, growth if growth >= 0 else total))


_pools: dict[Subject, _PoolSeries] = {}
_settings: dict[str, Gauges] = {}


def publish_pool(
    framework: str,
    device: cuda.CudaDevice,
    *,
    allocated: int | None = None,
    reserved: int | None = None,
    active: int | None = None,
    inactive_split: int | None = None,
    free: int | None = None,
    largest_block: int | None = None,
    fragmentation: float | None = None,
    retries: int | None = None,
    ooms: int | None = None,
) -> None:
    """None is unknown. `retries` and `ooms` are this process's totals so far.

    Any thread may call it, and all is in the segment when it returns.
    """
    names = (arguments.name("a label", label) if label else "" for label in (framework, *device))
    subject = Subject(subjects.POOL, (runtime.program(), *names))
    sizes = (allocated, reserved, active, inactive_split, free, largest_block)
    values = [*(_checked(size, _LARGEST) for size in sizes), _checked(fragmentation, 1)]
    totals = {
        subjects.RETRIES: _checked(retries, _LARGEST),
        subjects.OOMS: _checked(ooms, _LARGEST),
    }
    with runtime.held_back(), runtime.PROCESS.locked():
        if subject not in _pools:
            if not admit(subject):
                return
            _pools[subject] = _PoolSeries(subject)
        pool = _pools[subject]
        for position, value in enumerate(values):
            pool.gauges.set(position, value)
        for index, total in totals.items():
            if total is not None:
                pool.count(index, total)
        pool.gauges.set(subjects.COUNTS_RETRIES, totals[subjects.RETRIES] is not None)
        pool.gauges.set(subjects.COUNTS_OOMS, totals[subjects.OOMS] is not None)
        pool.gauges.show()
    vitals.show()


def publish_cuda_settings(names: Collection[str], core_dumps: bool) -> None:
    """`names` are all the debug settings that are on now."""
    vitals.of_this_process().gauges.set(subjects.CORE_DUMPS, core_dumps)
    vitals.show()
    for name in _settings.keys() - names:
        _settings.pop(name).hide()
    for name in names:
        if name not in _settings:
            _settings[name] = Gauges(Subject(subjects.SETTING, (runtime.program(), name)))
        _settings[name].show()


def _checked(value: object, highest: float) -> float | None:
    number = arguments.measurement(value, highest)
    if number is None and value is not None:
        drop("invalid_allocator_reading", "an allocator's reader gave an impossible figure")
    return number


runtime.on_fork(_pools.clear)
