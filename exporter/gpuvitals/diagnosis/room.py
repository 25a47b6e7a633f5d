"""With no bottleneck found: whether the program is seen to have spare capacity, or we cannot tell.

The state is `unknown`, and not `clear`, in these cases:

- A stage with no known limit always has items in flight.
- `IN_DOUBT` of a thread's time goes to waits that may be either work or idleness.
- Items wait before a stage that is not saturated.
- The one thread that runs a stage has no idle time, for work that is not this pipeline's.
- There are no stack samples, and the program uses most of a core outside its stages, or is under
  `run` with no requests, pools or loaders.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.bottleneck import nearly_saturated
from gpuvitals.diagnosis.load import OUTER_ROLES, StageLoad
from gpuvitals.diagnosis.profile import ON_THREADS, WORKING, Profile
from gpuvitals.diagnosis.report import UNTIMED, Code, State
from gpuvitals.diagnosis.sampled_limits import IN_DOUBT
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import count, percent
from gpuvitals.segment import code

_UNEXPLAINED_CORES = 0.6
_NO_SAMPLES = "Its stacks are not sampled, so work outside the stages cannot be seen."


class Room(NamedTuple):
    state: State
    summary: str
    advice: str
    code: tuple[Code, ...] = ()


def find_room(
    window: Window, stages: Sequence[StageLoad], profile: Profile, config: AlertConfig
) -> Room:
    doubt = (
        _unknown_limit(stages, profile, config)
        or _unsure_waits(profile, config)
        or _backlog(stages, profile)
        or (
            _busy_threads(stages, profile)
            if profile.sampled
            else _unsampled(window, stages, profile)
        )
    )
    if doubt:
        return doubt
    # A loader that waits for an idle queue is not at work.
    working = [stage for stage in stages if stage.role != "loader"] or stages
    busiest = max(working, key=lambda stage: stage.saturation, default=None)
    advice = "No stage keeps even one worker busy."
    if busiest is None:
        advice = "It has no stages."
    elif busiest.workers:
        advice = (
            f"The busiest stage, {busiest.name}, is busy {percent(busiest.saturation)} on "
            f"{count(busiest.workers, 'worker')}."
        )
    seen = "Its threads have idle time." if profile.sampled else _NO_SAMPLES
    return Room("clear", "No bottleneck.", f"{advice} {seen}")


def _doubt(reason: str, advice: str, where: tuple[Code, ...] = ()) -> Room:
    return Room("unknown", f"Too little evidence: {reason}.", advice, where)


def _unknown_limit(
    stages: Sequence[StageLoad], profile: Profile, config: AlertConfig
) -> Room | None:
    for stage in stages:
        if (
            stage.role == "task"
            and not stage.items
            and stage.saturation >= nearly_saturated(config)
        ):
            return _doubt(
                f"{stage.name} is always in progress, and none finishes",
                "That may be a long task, or a loop that runs in the background.",
                profile.code(stage.name),
            )
        if stage.workers or stage.busy < nearly_saturated(config):
            continue
        in_flight = f"It has {count(stage.busy, 'item')} in flight"
        # Greenlets that wait are not sampled, and the few that run would give the wrong picture.
        seen = profile.total(stage.name, *WORKING).wall >= stage.busy / 2
        where = profile.code(stage.name) if seen else ()
        if stage.role == "handler":
            return _doubt(
                "requests are always in flight, and no limit of the service is in sight",
                f"{in_flight}. What they wait for may have no room, or its clients may send no "
                "more.",
                where,
            )
        return _doubt(
            f"{stage.name} does not say how many workers it has",
            f"{in_flight}. Give it workers= to learn whether that is its limit.",
            where,
        )
    return None


def _unsure_waits(profile: Profile, config: AlertConfig) -> Room | None:
    if profile.total(UNTIMED, code.UNSURE).wall >= IN_DOUBT:
        return _doubt(
            "it waits outside every stage, and that may be work or idleness",
            "If the program paces itself there, it has room. If not, that wait is its limit: time "
            "it as a stage.",
            profile.code(UNTIMED, *WORKING, code.UNSURE),
        )
    if profile.total(UNTIMED, code.POOL_WAIT).flat_out >= IN_DOUBT:
        return _doubt(
            "it waits for a pool whose workers are not all busy",
            "If the program has more to do, keep the pool fed: give it more tasks at a time, or as "
            "many workers as a batch has tasks. Tiny tasks in processes need a chunksize.",
            profile.code(UNTIMED, *WORKING, code.POOL_WAIT),
        )
    if (waiting := profile.total(UNTIMED, code.AWAIT).wall) >= nearly_saturated(config):
        return _doubt(
            "its items wait outside every stage",
            f"On average {count(waiting, 'item')} do. Time that wait as a stage, with workers= if "
            "it has a limit.",
            profile.code(UNTIMED),
        )
    return None


def _backlog(stages: Sequence[StageLoad], profile: Profile) -> Room | None:
    for stage in stages:
        if stage.backlog and not stage.held_back and stage.role in ("work", *OUTER_ROLES):
            return _doubt(
                f"items wait in {stage.backlog.name}, yet {stage.name} is not saturated",
                "Its workers are paced, or spend their time outside the timed block.",
                profile.code(UNTIMED),
            )
    return None


def _busy_threads(stages: Sequence[StageLoad], profile: Profile) -> Room | None:
    for stage in stages:
        times = profile.total(stage.name, *ON_THREADS)
        alone = stage.workers == 1 and stage.role not in ("loader", *OUTER_ROLES)
        if alone and times.wall >= 0.05 and times.flat_out > 0.75 * times.wall:
            return _doubt(
                f"the thread that runs {stage.name} has no idle time",
                "It spends the rest in the stages of another pipeline, or in a pool's tasks.",
            )
    return None


def _unsampled(window: Window, stages: Sequence[StageLoad], profile: Profile) -> Room | None:
    if not stages:
        return _doubt("it has no stages", _NO_SAMPLES)
    used = load.measure_program(window, stages[0]).cpu or 0.0
    timed = sum(stage.busy * (stage.split.cpu if stage.split else 1) for stage in stages)
    if used - timed >= _UNEXPLAINED_CORES:
        return _doubt(f"it uses {count(used - timed, 'core')} outside its stages", _NO_SAMPLES)
    # Under `run`, only requests and tasks are timed from their start to their end.
    if profile.job and not any(stage.role in OUTER_ROLES or stage.inputs for stage in stages):
        return _doubt("its stages are only a part of what it does", _NO_SAMPLES)
    return None
