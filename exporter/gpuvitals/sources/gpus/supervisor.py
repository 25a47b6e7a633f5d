"""Keeps every GPU that can answer answering.

The main worker reads all GPUs. A GPU that it cannot read gets a trial: a worker of its own, whose
crash or hang costs the others nothing. A new start may be refused the devices, so the main worker
is replaced only when none of its handles works, or when a trial has just started well. `spare.py`
describes the one other kind of worker.
"""

import math
import selectors
import time

import structlog

from gpuvitals.catalog import reasons
from gpuvitals.nvml import messages
from gpuvitals.nvml.messages import SYSTEM, Census, Down, Setup
from gpuvitals.sources.gpus import error_codes
from gpuvitals.sources.gpus.inventory import STARTING_SECONDS, Inventory
from gpuvitals.sources.gpus.pool import Pool, Post
from gpuvitals.sources.gpus.process import WorkerProcess
from gpuvitals.sources.gpus.record import Record
from gpuvitals.sources.gpus.spare import Spare
from gpuvitals.sources.gpus.start_guard import StartGuard
from gpuvitals.sources.gpus.tally import REINITIALIZED, Tally
from gpuvitals.sources.source import XidEvent

log = structlog.get_logger()

_CHECK_SECONDS = 0.5
_CENSUS_REFRESHES = 10
_CENSUS_SECONDS = 10
_TRIAL_AFTER_SECONDS = 15
_PROBATION_SECONDS = 60
_CRASH_MEMORY_SECONDS = 600
# Without persistence mode a healthy start takes seconds for each GPU, so each attempt gets longer.
_INIT_SECONDS = (15, 30, 60)


class Supervisor:
    """The policy, with no thread and no lock of its own: see `Station`."""

    def __init__(self, setup: Setup, selector: selectors.BaseSelector) -> None:
        self.inventory, self.tally, self.pool = Inventory(), Tally(), Pool(setup, selector)
        self.census: Census | None = None
        self.error: str | None = None
        """Why NVML is down."""
        self.stalled_first: Record | None = None
        """While the driver hangs, the GPU that stopped before the others, if one did."""
        self.xids: list[XidEvent] = []
        self.next_check = 0.0
        self._main = Post()
        self._trials: dict[int, Post] = {}
        self._spare, self._start_guard = Spare(self.pool), StartGuard(self.pool)
        self._readers: dict[int, WorkerProcess] = {}
        """The worker whose readings of each GPU are being served."""
        self._crashed_at: dict[int, float] = {}
        self._set_aside: set[int] = set()
        self._census_period = min(_CENSUS_REFRESHES * setup.interval, _CENSUS_SECONDS)
        self._census_due = 0.0
        self._census_code = 0
        self._slow_inits = 0

    @property
    def workers(self) -> list[WorkerProcess]:
        return [post.worker for post in self._posts if post.worker]

    @property
    def call_seconds(self) -> float | None:
        """The mean time of the recent calls to the slowest GPU that is not down."""
        times = self._main.worker.progress.call_seconds if self._main.worker else {}
        seats = self.inventory.seats.items()
        working = [i for i, record in seats if record.error in (None, reasons.INITIALIZING)]
        return max((times[index] for index in working if index in times), default=None)

    @property
    def _posts(self) -> list[Post]:
        return [post for post in (self._main, self._spare.post, *self._trials.values()) if post]

    @property
    def calm(self) -> bool:
        """Whether nothing waits on the clock."""
        main = self._main.worker
        return bool(main and not main.asked and not self._trials and not self.pool.reap())

    def ask(self, now: float) -> list[tuple[WorkerProcess, int]]:
        """Start a refresh. Returns the questions that it has put."""
        self.inventory.expect(now)
        return [
            (worker, index)
            for post in self._posts
            if (worker := post.worker) and worker.census
            for index in self._ask(worker, self._questions(post, worker, now))
        ]

    def _ask(self, worker: WorkerProcess, indexes: list[int]) -> list[int]:
        whole = [index for index in indexes if self._readers.get(index, worker) is not worker]
        return worker.ask(indexes, whole)

    def _questions(self, post: Post, worker: WorkerProcess, now: float) -> list[int]:
        if post.gpu is not None:
            return [post.gpu]
        indexes = [index for index in self.inventory.seats if index not in self._set_aside]
        if spare := self._spare.worker:
            shared = [index for index in indexes if index not in self._spare.left_out]
            if worker is spare:
                return shared
            indexes = [i for i in indexes if i not in shared or self._readers.get(i) is not spare]
        if worker.asked or worker.failing or now >= self._census_due:
            self._census_due = now + self._census_period
            indexes.append(SYSTEM)
        return indexes

    def stop(self, reason: str) -> None:
        for post in self._posts:
            self.pool.end(post, failed=False)
        self._spare.stop()
        self._trials.clear()
        self._set_aside.clear()
        self._set_error(reason)

    def allow_for_pause(self, seconds: float) -> None:
        """Time in which the exporter itself did not run is no GPU's hang."""
        self.inventory.allow_for_pause(seconds)
        for worker in self.workers:
            worker.allow_for_pause(seconds)

    def notice_blocked_driver(self, now: float) -> None:
        """Call it with the time at which the GPUs' states are taken, so that the two agree."""
        main = self._main.worker
        if not self.error and main and main.census and self.inventory.is_blocked(now):
            self._set_error(reasons.HUNG)

    def receive(self, post: Post, now: float) -> None:
        if (worker := post.worker) is None:
            return
        if (parcels := worker.receive()) is None:
            self._on_death(post, worker)
            return
        for parcel in parcels:
            self.tally.calls += parcel.calls - worker.calls
            self.tally.cpu_seconds += parcel.cpu_seconds - worker.cpu_seconds
            worker.calls, worker.cpu_seconds = parcel.calls, parcel.cpu_seconds
            self._on_progress(post, worker, parcel.progress, now)
            for message in parcel.messages:
                if post.worker is worker:
                    self._on_message(post, worker, message)

    def _on_progress(
        self, post: Post, worker: WorkerProcess, progress: messages.Progress, now: float
    ) -> None:
        if progress.stalled or worker.progress.stalled:
            self.next_check = 0
        worker.note_progress(progress)
        self.inventory.note_progress(progress.moved, now, main=post is self._main)
        if post is self._main:
            self.inventory.hung_seconds = progress.hung_seconds

    def _on_message(self, post: Post, worker: WorkerProcess, message: messages.Message) -> None:
        match message:
            case messages.Report():
                self._on_report(post, worker, message)
            case Census():
                self._on_census(post, worker, message)
            case Down():
                self._on_down(post, worker, message)
            case messages.Identity(gpu=index) if index in self.inventory.seats:
                self.inventory.identify(message)
            case messages.Xid(gpu=index) if self._speaks_for(post, index):
                uuid = self.inventory.seats[index].uuid
                self.xids.append(XidEvent(uuid, message.xid, message.monotonic))
            case messages.CallFailed():
                self.tally.note_failure(message)
            case messages.Timed() | messages.Answered():
                self.tally.recorded.append(message)
            case messages.Bug():
                log.error("the NVML worker failed", exception=message.traceback)

    def _on_report(self, post: Post, worker: WorkerProcess, report: messages.Report) -> None:
        index, first = report.gpu, worker.first_report is None
        worker.note_answer(index)
        worker.first_report = worker.first_report or time.monotonic()
        self.tally.note_report(report)
        # Changes mean nothing on top of another worker's readings. The next report will be whole.
        if index in self.inventory.seats and (report.whole or self._readers.get(index) is worker):
            self._readers[index] = worker
            self.inventory.apply(report)
        if post is self._main:
            self.error = self.stalled_first = None
            if index in self._trials:
                self.pool.end(self._trials.pop(index))
        elif first and post.gpu is not None and index not in self._set_aside:
            # Its thread is stuck or its handle stale, and a new start has just worked.
            self._replace(REINITIALIZED, "a new start can read a GPU that it cannot")

    def _speaks_for(self, post: Post, index: int) -> bool:
        """A trial speaks for its GPU once it has read it, and the main worker until then."""
        trial = self._trials.get(index)
        serving = trial and trial.worker and trial.worker.first_report is not None
        return index in self.inventory.seats and post is (trial if serving else self._main)

    def _on_census(self, post: Post, worker: WorkerProcess, census: Census) -> None:
        worker.note_answer(SYSTEM)
        previous, worker.census, now = worker.census, census, time.monotonic()
        if post is not self._main:
            known = self.census or census
            if census.gpus > known.gpus:
                # NVML may keep to what it found at its start, and a new start has just worked.
                self._replace(REINITIALIZED, "a new start finds more GPUs")
            if census.gpus != known.gpus:
                self._end(post)  # its indexes are not ours
                return
        elif previous and previous.driver_version != census.driver_version:
            self._replace(REINITIALIZED, "the driver has changed")
            return
        else:
            if self.census and self.census.gpus != census.gpus:
                self._set_aside.clear()  # indexes have moved
            self.census, self._census_code, self._slow_inits = census, 0, 0
            self.inventory.resize(census.gpus)
            worker.failing = {i: since for i, since in worker.failing.items() if i < census.gpus}
            # A driver whose lock is stuck may still say how many GPUs it has.
            if not (self.error == reasons.HUNG and self.inventory.is_blocked(now)):
                if self.error and previous is None:
                    self.inventory.start_over()
                self.error = self.stalled_first = None
        if previous is None:
            self._census_due = now + self._census_period
            self.inventory.expect(now)
            self._ask(worker, self._questions(post, worker, now))

    def _on_down(self, post: Post, worker: WorkerProcess, down: Down) -> None:
        index = down.gpu
        worker.failing.setdefault(index, worker.asked.pop(index))
        self.next_check = 0
        if index != SYSTEM and self._speaks_for(post, index):
            self.inventory.seats[index].error = error_codes.gpu_reason(down.code)
            if self.inventory.is_withheld(index):
                del worker.failing[index]
        if post is self._spare.post and index != SYSTEM:
            self._spare.left_out.add(index)
        elif post is not self._main:
            self._end(post)
        elif index == SYSTEM and worker.census:
            self._census_code = down.code
        elif index == SYSTEM:
            self._set_error(error_codes.driver_reason(down.code))
            self._end(post)

    def _on_death(self, post: Post, worker: WorkerProcess) -> None:
        index, dump = worker.crash()
        now = time.monotonic()
        if post is not self._main:
            if post.gpu in self._set_aside and post.gpu is not None:
                self.inventory.seats[post.gpu].error = reasons.CRASHED
            self._end(post)
            return
        self.tally.restarts[reasons.CRASHED,] += 1
        log.error("the NVML worker died", **{"gpu": index, "dump": dump} if dump else {})
        if index is None or index not in self.inventory.seats:
            self._end(post)
            if post.failures > 1:
                self._set_error(reasons.CRASHED)
            return
        if now - self._crashed_at.get(index, -math.inf) < _CRASH_MEMORY_SECONDS:
            log.error("a GPU keeps crashing the worker, and is set aside", gpu=index)
            self._set_aside.add(index)
            if self._speaks_for(post, index):
                self.inventory.seats[index].error = reasons.CRASHED
        self._crashed_at[index] = now
        self._end(post, failed=False)

    def check(self, now: float) -> None:
        """Act on what time alone changes. Due again at `next_check`."""
        self.pool.reap()
        if self._main.worker:
            self._check_main(self._main.worker, now)
        self._check_trials(now)
        self._spare.check(self._main.worker, now)
        may_start = self._start_guard.check(self._main, self._posts, now)
        self.next_check = now + min(_TRIAL_AFTER_SECONDS, self.pool.seconds_to_next_reap(now))
        for post in self._posts:
            try:
                if post is self._main or may_start:
                    self.pool.start_if_due(post, now)
            except OSError as error:
                log.error("cannot start an NVML worker", error=str(error))
                if post is self._main:
                    self._set_error(reasons.WORKER_FAILED)
            if post.worker:
                self.next_check = min(self.next_check, now + _CHECK_SECONDS)
            elif post.next_start > now:
                self.next_check = min(self.next_check, post.next_start)
        if not self._main.worker and self.pool.jammed(now):
            self._set_error(reasons.HUNG)

    def _check_main(self, worker: WorkerProcess, now: float) -> None:
        if worker.census is None:
            if now - worker.started > _INIT_SECONDS[min(self._slow_inits, len(_INIT_SECONDS) - 1)]:
                self._slow_inits += 1
                self._set_error(reasons.HUNG)
                self._replace(reasons.HUNG, "NVML does not initialise")
            elif now - worker.started > STARTING_SECONDS and self.error in (None, reasons.RELEASED):
                self._set_error(reasons.INITIALIZING)
            return
        ours = self._watched() - self._set_aside
        if any(worker.works(index, now) for index in ours):
            return
        if self._census_code:
            self._set_error(error_codes.driver_reason(self._census_code))
            self._replace(REINITIALIZED, "NVML fails")
            return
        if worker.trouble_seconds(SYSTEM, now) > worker.progress.hung_seconds:
            self._set_error(reasons.HUNG)
        if all(worker.is_hopeless(index, now) for index in ours or [SYSTEM]):
            hung = any(worker.hangs(index, now) for index in worker.asked)
            self._replace(reasons.HUNG if hung else REINITIALIZED, "no GPU answers")

    def _check_trials(self, now: float) -> None:
        wanted = set(self._set_aside)
        if (main := self._main.worker) and main.census:
            for index in self._watched():
                if (
                    not main.works(index, now)
                    and main.trouble_seconds(index, now) > _TRIAL_AFTER_SECONDS
                ):
                    wanted.add(index)
            if self.inventory.any_missing or not self.inventory.seats:
                wanted.add(main.census.gpus)  # the index that one more GPU would have
        for index, post in list(self._trials.items()):
            worker = post.worker
            if worker and worker.first_report is not None and index in self.inventory.seats:
                wanted.add(index)  # until the main worker's next report of it
                if now - worker.first_report > _PROBATION_SECONDS:
                    self._set_aside.discard(index)
            if index not in wanted:
                self.pool.end(self._trials.pop(index))
            elif worker and any(worker.is_hopeless(each, now) for each in worker.asked):
                self._end(post)
        for index in wanted - self._trials.keys():
            self._trials[index] = Post(index)

    def _watched(self) -> set[int]:
        return {index for index in self.inventory.seats if not self.inventory.is_withheld(index)}

    def _set_error(self, reason: str) -> None:
        if reason != self.error:
            main = self._main.worker
            stalled = main.progress.stalled if main and reason == reasons.HUNG else []
            first = stalled[0].gpu if stalled and stalled[0].alone else SYSTEM
            self.stalled_first = self.inventory.seats.get(first)
        self.error = reason
        self.inventory.fail_all(reason)

    def _replace(self, reason: str, cause: str) -> None:
        if self._main.worker:
            log.warning("replacing the NVML worker", cause=cause)
            self.tally.restarts[reason,] += 1
            self._end(self._main)

    def _end(self, post: Post, *, failed: bool = True) -> None:
        if post is self._main:
            self.inventory.allow_for_restart(time.monotonic())
        self.pool.end(post, failed=failed)
        self.next_check = 0
