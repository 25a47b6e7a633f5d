"""Limits that no timer shows: a lock, a thread or event loop with no idle time, or the cores.

Working time in no stage competes with the stages here. The client marks the time of threads that
are at work for 85% of the time as `flat_out`, an event loop's thread included. The largest part of
that time is the bottleneck.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.bottleneck import Bottleneck
from gpuvitals.diagnosis.load import OUTER_ROLES, StageLoad
from gpuvitals.diagnosis.profile import ALL_KINDS, BY_CHANCE, ON_THREADS, WHOLE_THREADS, Profile
from gpuvitals.diagnosis.report import UNTIMED
from gpuvitals.diagnosis.window import Window
from gpuvitals.segment import code

FULL_THREAD = 0.6
"""A thread takes a moment to be known to have no idle time, so this much of one is enough."""
IN_DOUBT = 0.25
"""From this share of a thread's time in waits that may be idleness, we do not know."""
_QUEUE_AT_LOCK = 0.7
"""The share of the time in which something waits. With random arrivals it is then 85% taken."""
_MOST_WORKERS = 0.75
_FULL_GIL = 0.8


def find_lock(
    stages: Sequence[StageLoad], profile: Profile, saturated: Bottleneck | None
) -> Bottleneck | None:
    """Finds work under a lock that something waits for `_QUEUE_AT_LOCK` of the time.

    The verdict's code is then that work, and its advice has the line that waits. If a stage is
    saturated, only a lock inside that stage can be the reason.
    """
    if not profile.sampled:
        return None
    outermost = {
        key.stages[0] if key.stages else UNTIMED for key, _ in profile.rows if key.kind == code.LOCK
    }
    candidates = (
        [saturated.worker]
        if saturated
        else [s for s in (*stages, profile.untimed_stage()) if s.name in outermost]
    )
    for stage in candidates:
        waits, work = (
            profile.total(stage.name, code.LOCK),
            profile.total(stage.name, *ON_THREADS, code.AWAIT),
        )
        if (
            waits.flat_out >= _QUEUE_AT_LOCK
            and waits.wall >= 0.3 * work.wall
            and profile.code(stage.name, code.LOCK)
        ):
            holder = replace(stage, workers=None, busy=work.wall, split=profile.split(stage.name))
            named = profile.innermost(holder, stages)
            if stage.name == UNTIMED:  # The lock may be taken just outside a stage.
                named = max((named, *stages), key=lambda each: each.busy)
            return Bottleneck(named, holder, limit="lock")
    return None


def find_sampled_limit(
    window: Window, stages: Sequence[StageLoad], profile: Profile
) -> Bottleneck | None:
    if not profile.sampled:
        return None
    return _full_threads(stages, profile) or _full_cores(window, stages, profile)


def _full_threads(stages: Sequence[StageLoad], profile: Profile) -> Bottleneck | None:
    """The largest part of the time of the threads that have none to spare."""
    by_name = {stage.name: stage for stage in (*stages, profile.untimed_stage())}
    parts: dict[str, float] = defaultdict(float)
    for key, times in profile.rows:
        stage = by_name.get(key.stages[0] if key.stages else UNTIMED)
        if (
            stage
            and key.kind in ON_THREADS
            and (key.kind == code.ON_LOOP or _owns_its_threads(stage))
        ):
            parts[stage.name] += times.flat_out
    unsure, for_pools = (
        profile.total(UNTIMED, kind).flat_out for kind in (code.UNSURE, code.POOL_WAIT)
    )
    whole = sum(parts.values()) + unsure + for_pools
    threads = max(round(whole), 1)
    if abs(whole - threads) < WHOLE_THREADS and not profile.total(None, code.ON_LOOP).wall:
        parts = _by_timers(
            parts, by_name, profile, threads - (unsure + for_pools) * threads / whole
        )
        whole = threads
    name = max(parts, key=lambda name: parts[name], default=None)
    if (
        name is None
        or whole < FULL_THREAD
        or unsure >= IN_DOUBT * whole
        or for_pools >= parts[name]
    ):
        return None

    workers = by_name[name].workers or 0
    on_loop = profile.total(name, code.ON_LOOP).flat_out > parts[name] / 2
    if not on_loop and workers > 1 and whole < _MOST_WORKERS * workers:
        return None  # Its other workers have time to spare.
    shares = {each: threads * part / whole for each, part in parts.items()}
    turns = {
        each: replace(by_name[each], workers=threads, busy=share)
        for each, share in shares.items()
        if each == name or share >= 0.02 * threads
    }
    worker = turns[name]
    if on_loop:
        worker = replace(worker, split=profile.split(name, code.ON_LOOP))
    return Bottleneck(
        profile.innermost(worker, stages, *ON_THREADS),
        worker,
        tuple(turns.values()) if len(turns) > 1 else (),
        limit="event loop" if on_loop else "workers",
    )


def _by_timers(
    parts: Mapping[str, float], stages: Mapping[str, StageLoad], profile: Profile, working: float
) -> dict[str, float]:
    """A stage's timers are exact, so samples need only say how much of it is on these threads."""
    timed = {
        name: stages[name].busy * part / profile.total(name, *ALL_KINDS).wall
        for name, part in parts.items()
        if name != UNTIMED
    }
    # Time that no timer accounts for is untimed only as far as the samples have seen it too.
    untimed = min(working - sum(timed.values()), parts.get(UNTIMED, 0.0) + BY_CHANCE)
    return timed | {UNTIMED: max(untimed, 0.0)} if UNTIMED in parts else timed


def _owns_its_threads(stage: StageLoad) -> bool:
    """One busy thread says nothing of a pool of unknown size, and a loader waits for input."""
    if stage.role in OUTER_ROLES:
        # A task that never ends and mostly sleeps is a background loop, such as a heartbeat.
        computes = stage.split is not None and stage.split.off_cpu < 0.5
        return bool(stage.workers) if stage.items else computes
    return stage.role != "loader"


def _full_cores(window: Window, stages: Sequence[StageLoad], profile: Profile) -> Bottleneck | None:
    """A stage that may have any number of items in flight is limited by what they all share."""
    unlimited = [stage for stage in stages if not stage.workers]
    stage = max(
        unlimited, key=lambda each: profile.total(each.name, *ON_THREADS).wall, default=None
    )
    if stage is None or (times := profile.total(stage.name, *ON_THREADS)).wall < 1:
        return None
    worker = replace(stage, split=profile.split(stage.name, *ON_THREADS))
    named = profile.innermost(worker, stages, *ON_THREADS)
    program = load.measure_program(window, stage)
    if times.gil >= FULL_THREAD and profile.total(None, *ON_THREADS).gil >= _FULL_GIL:
        return Bottleneck(named, replace(worker, busy=times.wall), limit="gil")
    used = program.cpu or 0.0
    cpu = times.cpu + times.native_cpu
    if cpu >= max(used / 2, FULL_THREAD) and load.idle_cores(window, program, used) < 0.2 * used:
        return Bottleneck(named, replace(worker, busy=times.wall))
    return None
