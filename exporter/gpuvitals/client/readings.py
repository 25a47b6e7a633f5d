"""`gpuvitals.gpus()`: the exporter's latest readings, with no call to the driver."""

import json
import os
from collections.abc import Iterator, Sequence
from time import monotonic
from typing import NamedTuple, overload

from gpuvitals.folders import segment_dir
from gpuvitals.segment import exporter_file, files

# What was read from the file is cached until the next readings are due, within these bounds.
_SHORTEST_CACHE_SECONDS, _LONGEST_CACHE_SECONDS = 0.02, 1.0
_decode = json.JSONDecoder().raw_decode


class Gpu(NamedTuple):
    """One GPU's readings. What the GPU or its driver does not report is None."""

    uuid: str
    index: int | None  # type: ignore[assignment]
    """NVML's index, as in nvidia-smi. It need not be the CUDA index."""
    name: str | None
    up: bool
    simulated: bool
    timestamp: float | None
    """When these readings of it were begun, in seconds since the epoch."""
    utilization_ratio: float | None
    memory_used_bytes: int | None
    memory_free_bytes: int | None
    memory_total_bytes: int | None
    temperature_celsius: float | None
    thermal_margin_celsius: float | None
    power_watts: float | None
    power_limit_watts: float | None
    sm_clock_hertz: float | None
    throttled: Sequence[str] | None
    """The throttle reasons that hold now."""


_FIELDS = len(Gpu._fields)


class Gpus(Sequence[Gpu]):
    """The GPUs in the order of their index. With no readings it is empty, and `error` says why."""

    __slots__ = ("_gpus", "_taken", "error")

    def __init__(self, found: Sequence[Gpu], taken: float | None, error: str | None) -> None:
        self.error = error
        self._gpus = found
        self._taken = taken

    @property
    def age(self) -> float | None:
        """Seconds since the oldest readings of a GPU that is up. None if there is no exporter."""
        return None if self._taken is None else max(monotonic() - self._taken, 0.0)

    @overload
    def __getitem__(self, position: int) -> Gpu: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Gpu]: ...
    def __getitem__(self, position: int | slice) -> Gpu | Sequence[Gpu]:
        return self._gpus[position]

    def __len__(self) -> int:
        return len(self._gpus)

    def __iter__(self) -> Iterator[Gpu]:
        return iter(self._gpus)

    def __repr__(self) -> str:
        return f"Gpus({list(self._gpus)}, age={self.age}, error={self.error!r})"


class _CachedRead(NamedTuple):
    expires: float
    gpus: Gpus
    path: str = ""
    uid: int = -1
    payload: bytes = b""
    due: float = 0.0


_last = _CachedRead(0.0, Gpus((), None, None))


def gpus() -> Gpus:
    """The exporter's latest readings of every GPU on the host. It never raises and never waits.

    It makes no NVML call, so any number of processes may use it. It needs the exporter's
    `pipelines` collector, and notices within a second that the exporter has stopped.
    """
    global _last
    last = _last
    if monotonic() >= last.expires:
        last = _last = (last.path and _read(last.path, last)) or _search(last)
    return last.gpus


def _search(last: _CachedRead) -> _CachedRead:
    folder = "the segment folder"
    try:
        folder = str(segment_dir())
        running = [
            each for each in exporter_file.find_all(folder, os.listdir(folder)) if each.running
        ]
    except OSError as failure:
        files.raise_if_not_ours(failure)
        running = []
    for each in running:
        if each.trusted and (cached := _read(os.path.join(folder, each.name), last)):
            return cached
    error = f"no exporter reads {folder}"
    if any(not each.trusted for each in running):
        error = f"the exporter in {folder} is not trusted: neither it nor root owns that folder"
    return _CachedRead(monotonic() + _SHORTEST_CACHE_SECONDS, Gpus((), None, error))


def _read(path: str, last: _CachedRead) -> _CachedRead | None:
    """None if no exporter holds the file. It is opened each time, so no descriptor is left open."""
    try:
        descriptor = files.open_existing(path)
    except OSError as error:
        files.raise_if_not_ours(error)
        return None
    try:
        status = os.fstat(descriptor)
        if not files.has_writer(descriptor) or (path == last.path and status.st_uid != last.uid):
            return None
        payload = exporter_file.read_payload(descriptor) or exporter_file.read_payload(descriptor)
    except OSError as error:
        files.raise_if_not_ours(error)
        return None
    finally:
        os.close(descriptor)
    if path == last.path and payload in (None, last.payload):
        found, due, payload = last.gpus, last.due, last.payload
    else:
        found, due = _parse(payload)
    now = monotonic()
    expires = min(max(due, now + _SHORTEST_CACHE_SECONDS), now + _LONGEST_CACHE_SECONDS)
    return _CachedRead(expires, found, path, status.st_uid, payload or b"", due)


def _parse(payload: bytes | None) -> tuple[Gpus, float]:
    try:
        content = _decode((payload or b"").decode())[0]
        found = [Gpu._make(row[:_FIELDS]) for row in content["gpus"]]
        return Gpus(found, float(content["monotonic"]), content["error"]), float(content["due"])
    except (ValueError, TypeError, LookupError):
        error = "the exporter has published no readings that this version can read"
        return Gpus((), None, error), 0.0
