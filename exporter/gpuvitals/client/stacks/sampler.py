"""Looks at the program's threads many times a second, and adds up where their time goes."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from gpuvitals.client import thread_state, threads
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.stacks import activity, frames, registry, watched
from gpuvitals.client.stacks.activity import Activity
from gpuvitals.client.stacks.schedule import Schedule
from gpuvitals.client.stacks.table import RowKey, Table
from gpuvitals.client.stacks.watched import Watched
from gpuvitals.segment import code, layout
from gpuvitals.segment.code import Times
from gpuvitals.segment.layout import Subject

_QUIET = 0.01
"""A program that uses less of a core than this, and waits for nothing, is idle."""
_HELPED = 0.5
_LONGEST_UNSURE_SECONDS = 5.0
"""A single wait that may be idleness, and lasts longer than this, is idleness."""
_WORTH_A_PIPELINE_SECONDS = 0.5
_MOST_TASKS = 4
"""Only this many of a loop's suspended tasks are looked at each time. They stand for the rest."""


class _Sample(NamedTuple):
    pipeline: registry.PipelineName
    stages: tuple[Subject, ...]
    activity: Activity
    times: Times


class Sampler:
    def __init__(self, main_ident: int) -> None:
        self._main_ident = main_ident
        self._threads: dict[int, Watched] = {}
        self._table = Table()
        self._last = time.monotonic()
        self._active_at = self._last
        self._process_cpu = time.process_time() - time.thread_time()
        self._unshown_seconds = 0.0
        self._follow_threads(self._last, first=True)

    def run(self, pause: threads.Pause) -> None:
        schedule = Schedule(pause)
        while schedule.wait(self._last - self._active_at):
            if frames.are_safe_to_read():
                self._sample(schedule)

    def _sample(self, schedule: Schedule) -> None:
        now = time.monotonic()
        before, self._process_cpu = self._process_cpu, time.process_time() - time.thread_time()
        cpu = self._process_cpu - before
        # A long gap with no CPU time means that the process was stopped.
        seconds, self._last = min(now - self._last, 2 * schedule.period + max(cpu, 0.25)), now
        self._follow_threads(now)
        native_cpu = max(cpu - sum(thread.cpu for thread in self._threads.values()), 0.0)
        self._look(now, seconds, helped=native_cpu >= _HELPED * seconds)

        samples = [
            *self._of_threads(now, seconds, native_cpu, gil_was_held=schedule.gil_was_held),
            *(
                each
                for thread in self._threads.values()
                for each in _of_tasks(thread, now, seconds)
            ),
        ]
        if cpu > _QUIET * seconds or any(not each.activity.cpu_only for each in samples):
            self._active_at = now
        self._record(samples)

    def _follow_threads(self, now: float, *, first: bool = False) -> None:
        known, self._threads = self._threads, {}
        for ident, native_id in watched.native_ids(self._main_ident).items():
            thread = known.get(ident)
            if thread is None or thread.native_id != native_id:
                thread = Watched(ident, native_id, now, new=not first)
            if thread.read_cpu():
                self._threads[ident] = thread

    def _look(self, now: float, seconds: float, *, helped: bool) -> None:
        """A thread that has had no CPU time is where it was, so its stack is not read again."""
        moved = [
            each for each in self._threads.values() if each.cpu or each.activity is activity.UNSEEN
        ]
        if not moved:
            return
        stacks = frames.of_threads([thread.ident for thread in moved])
        automatic = registry.automatic.name if registry.automatic else None
        alone = len(self._threads) == 1 and not PROCESS.has_relatives
        for thread in moved:
            stack, state = stacks[thread.ident], thread_state.of(thread.ident)
            if state and state.on_stack:
                state.on_stack(stack, now)
            thread.moved_at = now
            thread.read_timers(state)
            thread.stages = thread.stages_of(stack)
            context = activity.Context(
                stages=thread.stages,
                cpu_share=thread.cpu / seconds,
                helped=helped,
                has_item=bool(state and state.works_on_an_item),
                feeds=bool(state and (state.items_taken or state.items_passed)),
                drives=alone or thread.pipeline is not None,
                instrumented=(thread.pipeline or registry.pipeline_for_untimed_work()) != automatic,
            )
            thread.activity = activity.of_thread(stack, context) if stack else activity.IDLE

    def _of_threads(
        self, now: float, seconds: float, native_cpu: float, *, gil_was_held: bool
    ) -> Iterator[_Sample]:
        at_work = []
        for thread in self._threads.values():
            doing = thread.activity
            if doing.kind == code.UNSURE and now - thread.moved_at > _LONGEST_UNSURE_SECONDS:
                doing = thread.activity = activity.IDLE
            if doing.starting:
                thread.unbooked_cpu = 0.0
                continue
            wall = min(thread.cpu, seconds) if doing.cpu_only else seconds
            busy = 0.0 if doing.kind in (None, code.NO_INPUT) else wall
            flat_out = thread.note_busy(seconds, busy) and busy > 0
            thread.unbooked_cpu += thread.cpu
            if doing.kind is not None and wall:
                at_work.append((thread, wall, wall * flat_out))

        awake = [thread for thread, *_ in at_work if not thread.activity.asleep]
        cpu_of_awake = sum(thread.cpu for thread in awake)
        at_locks = sum(thread.activity.kind == code.LOCK for thread, *_ in at_work)
        for thread, wall, flat_out_seconds in at_work:
            doing = thread.activity
            times = Times(wall, wall / at_locks if doing.kind == code.LOCK else flat_out_seconds)
            if doing.asleep:
                times = times._replace(asleep=wall)
            else:
                # Samples come at random moments, so on average each line gets its own CPU time.
                cpu, thread.unbooked_cpu = min(thread.unbooked_cpu, 3 * wall), 0.0
                held = seconds * thread.cpu / cpu_of_awake if gil_was_held and thread.cpu else 0.0
                times = Times(*times[:2], cpu, thread.core_wait(cpu), native_cpu / len(awake), held)
            yield from _samples(thread, thread.stages, doing, times)

    def _record(self, samples: list[_Sample]) -> None:
        automatic = registry.automatic
        for pipeline, stages, doing, times in samples:
            assert doing.kind is not None
            if pipeline in registry.pipelines:
                self._table.add(RowKey(pipeline, stages, doing.kind, doing.site), times)
            elif automatic and pipeline == automatic.name and not doing.cpu_only:
                # Launchers and helpers that only start up and wait get no pipeline.
                self._unshown_seconds += times.wall * (doing.kind != code.POOL_WAIT)
                if self._unshown_seconds >= _WORTH_A_PIPELINE_SECONDS:
                    automatic.show()
        if PROCESS.reports:
            PROCESS.writer.cells[layout.SAMPLED] = self._last


def _of_tasks(thread: Watched, now: float, seconds: float) -> Iterator[_Sample]:
    state = thread_state.of(thread.ident) if thread.pipeline else None
    if not (state and state.tasks):
        return
    tasks = [reference for reference, keeps_item in state.tasks.copy().items() if keeps_item]
    step = len(tasks) // (_MOST_TASKS + 1) + 1
    found = []
    for reference in tasks[int(now * 1e7) % step :: step]:
        stack = frames.of_task(reference)
        if (doing := activity.of_task(stack)).kind is not None:
            found.append((thread.stages_of(stack), doing))
    at_locks = sum(doing.kind == code.LOCK for _, doing in found)
    for stages, doing in found:
        waited = seconds / at_locks if doing.kind == code.LOCK else 0.0
        yield from _samples(thread, stages, doing, Times(seconds * step, waited))


def _samples(
    thread: Watched, stages: tuple[Subject, ...], doing: Activity, times: Times
) -> Iterator[_Sample]:
    for pipeline, its_stages in watched.by_pipeline(stages).items():
        yield _Sample(pipeline, its_stages, doing, times)
    if not stages and (owner := thread.pipeline or registry.pipeline_for_untimed_work()):
        yield _Sample(owner, (), doing, times)
