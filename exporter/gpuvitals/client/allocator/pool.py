"""Polls one allocator reader, and writes its figures to the segment."""

import atexit
import contextlib
import math
from time import monotonic

from gpuvitals.client import cuda, runtime, threads
from gpuvitals.client.allocator.changes import PoolChanges
from gpuvitals.client.allocator.reading import AllocatorReader, PoolReading, headroom
from gpuvitals.client.publish import publish_pool

_LAST_READING_SECONDS = 0.5


class PoolWatcher:
    """The pool of one framework in this process, polled from now until the process ends."""

    def __init__(self, reader: AllocatorReader) -> None:
        self.reader = reader
        self.gpus_in_use: frozenset[int | str] = frozenset()
        self._inherited = False
        self._start_afresh()
        runtime.on_fork(self._start_afresh)
        atexit.register(self._finish)
        runtime.poll(self._poll, lambda: self._changes.period)

    def _start_afresh(self) -> None:
        # A forked child has a copy of its parent's figures, which must not count twice.
        self._inherited |= bool(self.gpus_in_use)
        self.gpus_in_use = frozenset()
        self._reading = threads.native.allocate_lock()
        self._publishing = threads.native.allocate_lock()
        self._reports = 0
        self._changes = PoolChanges()
        self._read_at = -math.inf

    def report(self, reading: PoolReading) -> None:
        """Publish a reading that cannot wait for the next poll."""
        with runtime.held_back(), self._publishing:
            self._reports += 1
            self._publish(reading)

    def _poll(self) -> None:
        with self._reading:
            if monotonic() - self._read_at >= runtime.TICK - self._changes.period / 2:
                self._read()
            elif not self._inherited:
                # PyTorch's reader can leave out what takes a call to the driver.
                self._changes.read(getattr(self.reader, "_read_counters", self.reader.read))

    def _finish(self) -> None:
        # The lock is never released, so that no poll starts afterwards. A thread that is inside C++
        # when the interpreter ends aborts the process.
        if self._reading.acquire(timeout=_LAST_READING_SECONDS):
            with contextlib.suppress(Exception):
                self._read()

    def _read(self) -> None:
        if self._inherited:
            return
        reports, self._read_at = self._reports, monotonic()
        readings = self._changes.read(self.reader.read)
        with self._publishing:
            # Otherwise `report` has published newer figures in the meantime.
            if reports == self._reports:
                for reading in readings:
                    self._publish(reading)

    def _publish(self, reading: PoolReading) -> None:
        cuda.check(reading.gpu)
        if reading.reserved:
            self.gpus_in_use |= {reading.gpu}
        device = cuda.resolve(reading.gpu)
        if device is None:
            runtime.warn_once(
                f"pool {self.reader.framework}",
                "the pool of %s on CUDA device %s is not reported while CUDA cannot name that GPU",
                self.reader.framework,
                reading.gpu,
            )
            return
        free, largest_block, fragmentation = headroom(reading)
        publish_pool(
            self.reader.framework,
            device,
            allocated=reading.allocated,
            reserved=reading.reserved,
            active=reading.active,
            inactive_split=reading.inactive_split,
            free=free,
            largest_block=largest_block,
            fragmentation=fragmentation,
            retries=reading.retries,
            ooms=reading.ooms,
        )
