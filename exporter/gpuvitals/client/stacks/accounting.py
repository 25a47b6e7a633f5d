"""Turns looks at the program's threads into time in the segment's rows."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuvitals.client import thread_state, threads
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.stacks import activity, frames, registry, sites, watched
from gpuvitals.client.stacks.activity import Activity
from gpuvitals.client.stacks.registry import Sighting
from gpuvitals.client.stacks.table import RowKey, Table
from gpuvitals.client.stacks.watched import ThreadSample, Watched
from gpuvitals.segment import code, layout
from gpuvitals.segment.code import Times
from gpuvitals.segment.layout import Subject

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


class Look(NamedTuple):
    """The whole program at one moment. It stands for the time since the one before."""

    now: float
    seconds: float
    cpu: float
    gil_was_held: bool
    threads: list[Watched]
    moved: dict[Watched, ThreadSample]
    """A thread that has had no CPU time is where it was, so its stack is not read again."""


class Accounting:
    def __init__(self) -> None:
        self._table = Table()
        self._unshown_seconds = 0.0

    def add(self, looks: list[Look]) -> bool:
        """The last look must be fresh. Returns whether any of them showed a wait that is work."""
        samples: list[_Sample] = []
        for look in looks:
            native_cpu = max(look.cpu - sum(each.cpu for each in look.moved.values()), 0.0)
            _interpret(look, helped=native_cpu >= _HELPED * look.seconds)
            samples += _of_threads(look, native_cpu)
        for thread in look.threads:
            samples += _of_tasks(thread, look.now, look.seconds)
            _look_at_timed_tasks(thread, look.now)
        self._record(samples)
        if PROCESS.reports:
            PROCESS.writer.cells[layout.SAMPLED] = look.now
        return any(not each.activity.cpu_only for each in samples)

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


def _interpret(look: Look, *, helped: bool) -> None:
    automatic = registry.automatic.name if registry.automatic else None
    alone = len(look.threads) == 1 and not PROCESS.has_relatives
    for thread in look.threads:
        thread.cpu = 0.0
    for thread, sample in look.moved.items():
        stack, state = sample.stack, sample.state
        if state and state.on_stack:
            state.on_stack(stack, look.now)
        thread.cpu, thread.moved_at = sample.cpu, look.now
        thread.note_timers(sample)
        thread.stages = thread.stages_of(stack)
        context = activity.Context(
            stages=thread.stages,
            cpu_share=thread.cpu / look.seconds,
            helped=helped,
            has_item=sample.has_item,
            in_greenlet=any(frame for _, _, frame in sample.timers) and threads.are_greenlets(),
            feeds=bool(state and (state.items_taken or state.items_passed)),
            drives=alone or thread.pipeline is not None,
            instrumented=(thread.pipeline or registry.pipeline_for_untimed_work()) != automatic,
        )
        thread.activity = activity.of_thread(stack, context) if stack else activity.IDLE


def _of_threads(look: Look, native_cpu: float) -> Iterator[_Sample]:
    now, seconds, gil_was_held = look.now, look.seconds, look.gil_was_held
    at_work = []
    for thread in look.threads:
        doing = thread.activity
        if doing.kind == code.UNSURE and now - thread.moved_at > _LONGEST_UNSURE_SECONDS:
            doing = thread.activity = activity.IDLE
        if doing.starting:
            thread.uncounted_cpu = 0.0
            continue
        wall = min(thread.cpu, seconds) if doing.cpu_only else seconds
        busy = 0.0 if doing.kind in (None, code.NO_INPUT) else wall
        flat_out = thread.note_busy(seconds, busy) and busy > 0
        thread.uncounted_cpu += thread.cpu
        if doing.kind is not None and doing.site.function:
            running = thread.cpu > 0 and not doing.asleep
            registry.sightings.append(Sighting(now, thread.ident, 0, doing.site, running))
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
            cpu, thread.uncounted_cpu = min(thread.uncounted_cpu, 3 * wall), 0.0
            held = seconds * thread.cpu / cpu_of_awake if gil_was_held and thread.cpu else 0.0
            times = Times(*times[:2], cpu, thread.core_wait(cpu), native_cpu / len(awake), held)
        yield from _samples(thread, thread.stages, doing, times)


def _of_tasks(thread: Watched, now: float, seconds: float) -> Iterator[_Sample]:
    state = thread_state.of(thread.ident) if thread.pipeline else None
    if not (state and state.tasks):
        return
    tasks = [each for each in state.tasks.copy().items() if each[1] is not False]
    step = len(tasks) // (_MOST_TASKS + 1) + 1
    found = []
    for reference, has_item in tasks[int(now * 1e7) % step :: step]:
        stack = frames.of_task(reference)
        stages = thread.stages_of(stack)
        if (doing := activity.of_task(stack, at_work=bool(has_item or stages))).kind is not None:
            found.append((stages, doing))
            registry.sightings.append(Sighting(now, thread.ident, id(reference()), doing.site))
    at_locks = sum(doing.kind == code.LOCK for _, doing in found)
    for stages, doing in found:
        waited = seconds / at_locks if doing.kind == code.LOCK else 0.0
        yield from _samples(thread, stages, doing, Times(seconds * step, waited))


def _look_at_timed_tasks(thread: Watched, now: float) -> None:
    """The task that has been longest in a stage is the likeliest to have a slow item."""
    state = thread_state.of(thread.ident)
    if not (state and state.timer_tasks and thread.running):
        return
    oldest = min(thread.running, key=lambda timer: timer[1])
    for cell, _, _ in {oldest, thread.running[int(now * 1e7) % len(thread.running)]}:
        if reference := state.timer_tasks.get(cell):
            stack = frames.of_task(reference)
            if (own := sites.own_frame(stack)) is not None:
                site = sites.site_of(stack, own)
                registry.sightings.append(Sighting(now, thread.ident, id(reference()), site))


def _samples(
    thread: Watched, stages: tuple[Subject, ...], doing: Activity, times: Times
) -> Iterator[_Sample]:
    for pipeline, its_stages in watched.by_pipeline(stages).items():
        yield _Sample(pipeline, its_stages, doing, times)
    if not stages and (owner := thread.pipeline or registry.pipeline_for_untimed_work()):
        yield _Sample(owner, (), doing, times)
