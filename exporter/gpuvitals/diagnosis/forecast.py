"""How many workers to advise, the throughput that they should bring, and what limits it then.

Each resource can take on more work in proportion to its idle time, and the first to run out is the
next bottleneck.

Throughput is taken to grow with the workers until something else runs out: another stage, the
cores, the GIL's time, the rate at which items arrive, or the tasks that a pool is given at a time.
"""

import math
from collections.abc import Callable

from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.bottleneck import GIL_TAKEN
from gpuvitals.diagnosis.case import Case
from gpuvitals.diagnosis.profile import ON_THREADS
from gpuvitals.diagnosis.report import UNTIMED, Forecast
from gpuvitals.diagnosis.words import count

LARGEST_STEP = 4
"""No advice multiplies the workers by more: another limit would probably be reached first."""
SMALLEST_GAIN = 1.15
"""No workers are advised if the best throughput is less than this multiple of today's."""
_GOOD_ENOUGH = 0.95
"""The fewest workers that give this share of the best throughput are advised."""
_USABLE = 0.92
"""The share of the cores, or of the GIL's time, that work can fill."""
_FAIR_SHARE = 0.25
"""The scheduler gives a program that mostly sleeps about this much of a core on a full host too."""
_START_SECONDS = 0.02
"""What each worker of a loader adds to each pass, unless it is persistent."""
_CORES, _GIL = "the cores", "the GIL"

Outcome = tuple[float, str]
"""A multiple of today's throughput, and the stage or resource that limits it to that."""


def forecast(case: Case, *, processes: bool = False) -> Forecast | None:
    """None if more workers cannot be had, or would gain little."""
    if not case.can_have_workers or case.stage.devices:
        return None
    if case.bottleneck.stage.role == "loader":
        return _for_loader(case)
    workers = max(round(case.stage.workers or case.stage.busy), 1)
    if processes:  # Each process does as much as all the threads do now, since they share one GIL.
        workers = round(case.program.processes)
    limit = min(_cores(case), *_other_stages(case))
    processes |= case.bottleneck.limit == "event loop"
    if not processes and workers > 1 and workers <= case.program.processes:
        gil = math.inf, _GIL  # Its workers are processes already.
        processes = case.program.gil_taken >= GIL_TAKEN
    else:
        gil = _gil(case)
        on_cpu = not case.split or case.split.off_cpu < 0.5
        processes |= on_cpu and gil[0] < 0.8 * min(limit[0], LARGEST_STEP)
    if not processes:
        limit = min(limit, gil)
    own = case.bottleneck.stage.name
    return _best(case, workers, lambda more: min(limit, (more / workers, own)), processes=processes)


def _cores(case: Case) -> Outcome:
    used = max(case.used_cores, 0.01)
    share = min(_FAIR_SHARE, case.program.cores or math.inf)
    return _USABLE * max(used + case.idle_cores, share) / used, _CORES


def _gil(case: Case) -> Outcome:
    sampled = case.profile.total(None, *ON_THREADS).gil / case.program.processes
    held = sampled if case.profile.sampled else case.program.gil_taken
    return _USABLE / max(held, 0.01), _GIL


def _other_stages(case: Case) -> list[Outcome]:
    found, profile = case.bottleneck, case.profile
    shared = {stage.name for stage in (found.stage, found.worker, *found.turns)}
    outer = [stage for stage in case.stages if stage.role in load.OUTER_ROLES]
    limits = [
        (1 / stage.saturation, stage.name)
        for stage in case.stages
        if stage.name not in shared and stage.saturation and stage.role != "loader"
        if not (stage.role == "work" and profile.is_inside(stage, outer))
    ]
    # Untimed work on threads that have idle time is that of a feeder, or of a server's own loop.
    untimed = profile.total(UNTIMED, *ON_THREADS)
    limits.append((case.program.processes / max(untimed.wall - untimed.flat_out, 0.01), UNTIMED))
    queue, rate = case.stage.backlog, case.stage.items / case.window.seconds
    if queue and queue.growing and not queue.full and rate:
        limits.append((1 + queue.growth / rate, "its input"))
    # A pool can use no more workers than the tasks that it is given at a time.
    elif case.stage.role in load.OUTER_ROLES and case.stage.inputs and case.stage.workers:
        waiting = max(each.deepest for each in case.stage.inputs)
        limits.append((1 + waiting / case.stage.workers, "its input"))
    return limits


def _for_loader(case: Case) -> Forecast | None:
    """Workers shorten only the passes over their own loader, and not the steps in those."""
    found, view = case.bottleneck, case.bottleneck.loader
    loops = load.loops(case.stages)
    shares = {stage.name: stage.saturation for stage in found.turns}
    step = next((stage.name for stage in found.turns if stage.role == "step"), found.stage.name)
    waited, stepped = (
        (view.waited, view.stepped) if view else (found.stage.saturation, shares.get(step, 0.0))
    )
    fetches = case.stage.role == "fetch"
    workers = view.workers if view else round((case.stage.workers or 0) / loops) * fetches
    loading = min(case.stage.busy / loops, workers * (waited + stepped)) if fetches else waited
    first = view.waited_for_first if view else 0.0
    rest = max(1 - waited - stepped, 0.0)
    on_cores = 1 / _cores(case)[0] * (waited + stepped)

    def outcome(more: int) -> Outcome:
        rounds = (
            math.ceil(view.batches / more) / view.batches if view and view.batches else 1 / more
        )
        passes, limit = max(
            (stepped + first, ""), (loading * rounds, found.stage.name), (on_cores, _CORES)
        )
        if not limit or passes < rest:
            left = shares | {
                found.stage.name: shares.get(found.stage.name, waited) - waited + passes - stepped
            }
            limit = max(left, key=lambda name: left[name])
        starting = (more - workers) * _START_SECONDS * (view.passes_per_second if view else 0.0)
        return 1 / max(rest + passes + starting, 0.01), limit

    return _best(case, workers, outcome, processes=False)


def _best(
    case: Case, workers: int, outcome: Callable[[int], Outcome], *, processes: bool
) -> Forecast | None:
    counts = range(workers + 1, LARGEST_STEP * max(workers, 1) + 1)[:4096]
    choices = [more for more in counts if more <= 12 or more % 4 == 0]
    best = max(outcome(more)[0] for more in choices)
    if best < SMALLEST_GAIN:
        return None
    more = next(more for more in choices if outcome(more)[0] >= _GOOD_ENOUGH * best)
    speedup, limit = outcome(more)
    own = case.bottleneck.stage.name
    is_stage = limit == UNTIMED or any(stage.name == limit for stage in case.stages)
    then = f"{own} still limits" if limit == own else f"then {limit} limit{'s' * (limit != _CORES)}"
    change = f"{more} processes" if processes else count(more, "worker")
    return Forecast(
        stage=case.stage.name,
        workers=more,
        speedup=round(speedup, 2),
        then=limit if is_stage else own,
        processes=processes,
        loader=case.bottleneck.loader,
        summary=f"{change}: about {speedup:.1f} times the throughput; {then}.",
    )
