"""Ways to run the steps: each on its own threads, or all in a row on threads or processes."""

import multiprocessing
import os
import queue
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from gpuvitals.demo.thumbnails.steps import Job, Step, TimedStep, Watch

OnDone = Callable[[Job], object]
_STOP = None


class Runner:
    """Takes photographs through `submit`, and hands each finished or failed job to `on_done`.

    As a context manager it finishes every job that was submitted, and then stops its workers.
    """

    def __init__(self, steps: Sequence[Step], watch: Watch | None, inbox: Any) -> None:
        self._pipe = watch.pipeline() if watch else None
        self._inbox = self._watched(inbox, None, steps[0])
        # In the order in which they stop: each queue, with the workers that take from it.
        self._worker_groups: list[tuple[Any, Sequence[Any]]] = []

    def submit(self, source: Path, due: float | None = None) -> None:
        """Blocks while the first queue is full: that is the back-pressure."""
        due = time.monotonic() if due is None else due
        item = self._pipe.begin(trace_id=secrets.token_hex(16), started=due) if self._pipe else None
        self._inbox.put(Job(source, due, source, item))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            return  # The workers are daemons, and an error should not wait for a backlog.
        for inbox, workers in self._worker_groups:
            for _worker in workers:
                inbox.put(_STOP)
            for worker in workers:
                worker.join()

    def _watched(self, inbox: Any, producer: Step | None, consumer: Step) -> Any:
        if self._pipe is None:
            return inbox
        return self._pipe.queue(
            consumer.inbox, inbox, producer=producer and producer.name, consumer=consumer.name
        )

    def _start_threads(
        self, count: int, inbox: Any, target: Callable[..., None], *args: Any
    ) -> None:
        threads = [
            threading.Thread(target=target, args=(inbox, *args), daemon=True) for _ in range(count)
        ]
        self._worker_groups.append((inbox, threads))
        for thread in threads:
            thread.start()


class Staged(Runner):
    """Each step has its own threads, and a bounded queue before it."""

    def __init__(
        self, steps: Sequence[Step], watch: Watch | None, on_done: OnDone, *, capacity: int = 4
    ) -> None:
        super().__init__(steps, watch, queue.Queue(capacity))
        inbox = self._inbox
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            outbox = self._watched(queue.Queue(capacity), step, following) if following else None
            timed_steps = [TimedStep(step, self._pipe)]
            self._start_threads(step.workers, inbox, _work, timed_steps, on_done, outbox)
            inbox = outbox


class Threads(Runner):
    """Each thread takes a photograph through every step. With one, it is the synchronous loop."""

    def __init__(
        self, steps: Sequence[Step], watch: Watch | None, on_done: OnDone, *, workers: int
    ) -> None:
        super().__init__(steps, watch, queue.Queue(2 * workers))
        timed_steps = [TimedStep(step._replace(workers=workers), self._pipe) for step in steps]
        self._start_threads(workers, self._inbox, _work, timed_steps, on_done)


class Processes(Runner):
    """As `Threads`, in processes. Only paths and thumbnails cross between them, never pixels."""

    def __init__(
        self,
        steps: Sequence[Step],
        watch: Watch | None,
        on_done: OnDone,
        *,
        workers: int,
        pinned: bool = False,
    ) -> None:
        context = multiprocessing.get_context("spawn")
        super().__init__(steps, watch, context.Queue(2 * workers))
        results, cores = context.Queue(), sorted(os.sched_getaffinity(0))
        processes = []
        for index in range(workers):
            allowed = [cores[index % len(cores)]] if pinned else cores
            args = self._inbox, steps, watch, results, allowed
            processes.append(context.Process(target=_work_in_process, args=args, daemon=True))
            processes[-1].start()
        self._worker_groups.append((self._inbox, processes))
        self._start_threads(1, results, _collect, on_done)


def _work(
    inbox: Any, timed_steps: Sequence[TimedStep], on_done: OnDone, outbox: Any = None
) -> None:
    for job in iter(inbox.get, _STOP):
        if all(timed_step.process(job) for timed_step in timed_steps) and outbox is not None:
            outbox.put(job)
        else:
            job.finish()
            on_done(job)


def _work_in_process(
    inbox: Any, steps: Sequence[Step], watch: Watch | None, results: Any, cores: list[int]
) -> None:
    os.sched_setaffinity(0, cores)
    pipe = watch.pipeline() if watch else None
    _work(inbox, [TimedStep(step._replace(workers=1), pipe) for step in steps], results.put)


def _collect(results: Any, on_done: OnDone) -> None:
    for job in iter(results.get, _STOP):
        on_done(job)
