"""The supervisor's thread, and what other threads may ask of it."""

import math
import os
import selectors
import threading
import time
from collections.abc import Callable

import structlog

from gpuvitals.catalog import reasons
from gpuvitals.nvml.messages import Setup
from gpuvitals.sources.gpus.supervisor import Supervisor

log = structlog.get_logger()

# Each refresh brings a check anyway, so at the default interval this never wakes the thread.
_IDLE_SECONDS = 1.5
_PAUSE_SECONDS = 0.25
_DEATH_SECONDS = 5
_RESUMING_SECONDS = 30
_NOT_YET_BACK = {reasons.RELEASED, reasons.INITIALIZING}


class SupervisorThread:
    """Hold `lock` to call a method or to read `supervisor`."""

    def __init__(self, setup: Setup) -> None:
        self.lock = threading.Condition()
        self._selector = selectors.DefaultSelector()
        self.supervisor = Supervisor(setup, self._selector)
        self._released_until = -math.inf
        self._resuming = self._closing = False
        self._due = math.inf
        """The latest time at which the thread should wake up."""
        self._wakeup_fd = os.eventfd(0)
        self._selector.register(self._wakeup_fd, selectors.EVENT_READ)
        self._awaited: list[Callable[[], bool]] = []
        self._thread = threading.Thread(target=self._run, name="nvml-supervisor", daemon=True)
        self._thread.start()

    def now(self) -> float:
        """The current time, for judging the GPUs' deadlines.

        If our thread is overdue, this process has been frozen, so the deadlines are first extended
        by that long.
        """
        now = time.monotonic()
        if now - self._due > _PAUSE_SECONDS:
            self.supervisor.allow_for_pause(now - self._due)
            self._due = now
        return now

    @property
    def settled(self) -> bool:
        """Whether every GPU has given a reading or a failure, or NVML has failed."""
        supervisor = self.supervisor
        if supervisor.error:
            return True
        return bool(supervisor.driver_info) and supervisor.inventory.settled(self.now())

    @property
    def released(self) -> bool:
        """Stays true after a resume until the GPUs answer, so that no alert sees them as down."""
        if time.monotonic() > self._released_until + _RESUMING_SECONDS:
            self._resuming = False
        elif self._resuming:
            states = self.supervisor.inventory.states(self.now()).values()
            self._resuming = not _NOT_YET_BACK.isdisjoint([self.supervisor.error, *states])
        return self._resuming

    def refresh(self, patience: float) -> None:
        """Asks for readings and waits briefly.

        Answers that come later go into the next snapshot.
        """
        questions = self.supervisor.ask(self.now())

        def answered() -> bool:
            while questions and questions[-1][1] not in questions[-1][0].asked:
                questions.pop()
            return not questions

        self.wait_for(answered, patience)

    def wait_for(self, condition: Callable[[], bool], seconds: float) -> bool:
        self._awaited.append(condition)
        try:
            return self.lock.wait_for(condition, seconds)
        finally:
            self._awaited.remove(condition)

    def release(self, seconds: float) -> list[int]:
        """Ends every worker. Returns the PIDs of those that are stuck in the driver."""
        self._released_until, self._resuming = time.monotonic() + seconds, True
        log.warning("NVML is released", seconds=seconds)
        return self._end_workers(_DEATH_SECONDS)

    def resume(self) -> bool:
        """False if NVML was not released."""
        if time.monotonic() >= self._released_until:
            return False
        self._released_until = time.monotonic()
        os.eventfd_write(self._wakeup_fd, 1)
        return True

    def close(self) -> None:
        """Call without `lock`."""
        with self.lock:
            self._released_until = math.inf
            self._end_workers(2)
            self._closing = True
            os.eventfd_write(self._wakeup_fd, 1)
        self._thread.join()
        self.supervisor.pool.close()
        self._selector.close()
        os.close(self._wakeup_fd)

    def _end_workers(self, patience: float) -> list[int]:
        self.supervisor.stop(reasons.RELEASED)
        os.eventfd_write(self._wakeup_fd, 1)
        self.wait_for(lambda: not self.supervisor.pool.reap(), patience)
        return self.supervisor.pool.reap()

    def _run(self) -> None:
        timeout = 0.0
        while not self._closing:
            ready = self._selector.select(timeout)
            with self.lock:
                try:
                    timeout = self._step([key for key, _ in ready])
                except Exception:
                    # If this thread ended, the GPUs' state would never be updated again.
                    log.exception("the NVML supervisor failed")
                    self.supervisor.stop(reasons.WORKER_FAILED)
                    self.supervisor.next_check = time.monotonic() + _DEATH_SECONDS
                    timeout = _DEATH_SECONDS
                self._due = time.monotonic() + timeout
                if any(condition() for condition in self._awaited):
                    self.lock.notify_all()

    def _step(self, ready: list[selectors.SelectorKey]) -> float:
        """Returns the seconds to sleep."""
        supervisor, now = self.supervisor, self.now()
        for key in ready:
            if key.data is None:
                os.eventfd_read(self._wakeup_fd)
                supervisor.next_check = 0
            else:
                supervisor.receive(key.data, now)
        now = self.now()
        if now < self._released_until:
            supervisor.pool.reap()
            pause = min(self._released_until - now, supervisor.pool.seconds_to_next_reap(now))
            return min(pause, 3600)
        if now >= supervisor.next_check:
            supervisor.check(now)
        return _IDLE_SECONDS if supervisor.idle else supervisor.next_check - now
