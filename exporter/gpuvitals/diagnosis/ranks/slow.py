"""Says why a rank is slower than the others, what that costs, and what to change."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from gpuvitals.catalog import gpu
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.diagnosis import load as loads
from gpuvitals.diagnosis.code_lines import sum_times
from gpuvitals.diagnosis.forecast import SMALLEST_GAIN
from gpuvitals.diagnosis.ranks import hardware
from gpuvitals.diagnosis.ranks.comparison import Slow, are_in_step, extra_time, is_enough
from gpuvitals.diagnosis.ranks.job import FETCH, Rank, RankLoad, as_code, named
from gpuvitals.diagnosis.report import UNTIMED, Bound, Code, Forecast, RankCause
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import amount, count, duration, percent
from gpuvitals.segment.code import Times

_MOST_LOST = 0.98
_BUSY = 0.8
_SURE = 0.3
"""A gain is given as a floor while two standard errors exceed this share of the faster step."""


class SlowCause(NamedTuple):
    cause: RankCause
    bound: Bound
    stage: str
    reason: str
    """Ends the sentence "rank 5 holds up 7 others: ..."."""
    advice: str
    code: tuple[Code, ...] = ()
    forecast: Forecast | None = None


class SlowRank(NamedTuple):
    ranks: Sequence[Rank]
    lost: float
    why: SlowCause
    summary: str
    evidence: tuple[str, ...]


def explain(found: Slow, size: int, config: AlertConfig) -> SlowRank:
    odd = found.slow[0]
    data = (odd.data_wait or 0.0) - median(each.data_wait or 0.0 for each in found.others)
    # The wait for data is timed exactly, and the rest only sampled.
    exact = (odd.data_wait or 0.0) - max(each.data_wait or 0.0 for each in found.others)
    is_timed = abs(exact - found.lost) < 0.2 * exact
    lost = min(exact if is_timed else found.lost, _MOST_LOST)
    found = found._replace(lost=lost, error=0.0 if is_timed else found.error)
    if data >= lost / 2:
        # More workers win back only the part that is a wait for data.
        why = _loader(found._replace(lost=min(lost, data)))
    else:
        why = _hardware(found, config) or _own_time(found)
    if why.cause == "cores" and data < lost / 2 and (waited := _more_core_wait(found)) > lost:
        # The part of its wait for a core that fell within `backward` was taken for a wait for them.
        found = found._replace(lost=min(waited, _MOST_LOST))
        why = _own_time(found)
    return _slow_rank(found, why, size, _gain(found))


def _gain(found: Slow) -> str:
    """The more of a step is lost, the more a small error in that share changes the gain.

    A wait for data is timed, but other costs are sampled. With too few samples for a figure, as at
    first and for a very large gain, this gives a floor that is two standard errors down.
    """
    left, margin = 1 - found.lost, 2 * found.error
    return f"{1 / left:.1f}" if margin <= _SURE * left else f"at least {1 / (left + margin):.1f}"


def find_slow_gpu(
    ranks: Sequence[Rank], window: Window, size: int, config: AlertConfig
) -> SlowRank | None:
    """Ranks that wait for a slow GPU sit in the same call as the rank that has that GPU."""
    measured = [RankLoad(rank, window) for rank in ranks]
    if not is_enough(window) or not are_in_step(measured) or not measured[0].events:
        return None
    paces = hardware.slow_clocks(ranks, window)
    slow = [
        each
        for each in measured
        if each.rank in paces and (window.mean(gpu.UTILIZATION, each.rank.card) or 0) >= _BUSY
    ]
    if not slow:
        return None
    slow.sort(key=lambda each: paces[each.rank])
    others = [each for each in measured if each not in slow]
    found = Slow(slow, others, 1 - paces[slow[0].rank])
    why = _hardware(found, config)
    return why and _slow_rank(found, why, size, f"up to {_gain(found)}")


def _slow_rank(found: Slow, why: SlowCause, size: int, gain: str) -> SlowRank:
    odd, ranks = found.slow[0], [each.rank for each in found.slow]
    others = count(size - len(ranks), "other")
    who = f"{named(ranks)} hold{'s' * (len(ranks) == 1)} up {others}"
    if len(ranks) > 1:
        who += f", and rank {odd.rank.number} most"
    summary = f"{who}: {why.reason}. The job would be {gain} times faster."
    evidence = []
    if odd.step_seconds:
        evidence.append(f"A step takes {duration(odd.step_seconds)} on every rank.")
    theirs = median(each.sync_wait or 0.0 for each in found.others)
    if odd.sync_wait is not None and theirs > odd.sync_wait:
        evidence.append(
            f"The others are in calls that wait {percent(theirs)} of the time, and rank "
            f"{odd.rank.number} {percent(odd.sync_wait)}."
        )
    if any(each.rank.host.uuid for each in found.others):
        evidence.append(
            "A waiting rank keeps its GPU busy, so utilisation does not show who works."
        )
    return SlowRank(ranks, found.lost, why, summary, tuple(evidence))


def _loader(found: Slow) -> SlowCause:
    odd = found.slow[0]
    detail, fetching = odd.rank.detail, odd.fetching
    seconds = _loading_seconds(odd)
    theirs = median(map(_loading_seconds, found.others))
    reason = f"its loader takes {duration(seconds)}, theirs {duration(theirs)}"
    if fetching.batches and seconds < 1.25 * theirs:
        workers = round(median(each.rank.detail.workers for each in found.others))
        reason = f"its loader has {count(detail.workers, 'worker')}, theirs {workers}"
    stage = FETCH if fetching.batches else detail.loader_stage
    lines = {line: times for line, times in odd.lines.items() if line.stage == stage}
    code = as_code({line: times.wall for line, times in lines.items()})
    times = sum_times(lines.values())
    if fetching.batches:
        times = Times(fetching.seconds, cpu=fetching.cpu, core_wait=fetching.core_wait)
    where = f" The time goes to {code[0].where}." if code else ""
    if times.core_wait > times.wall / 2 and times.cpu < 1.5 * theirs / seconds * times.wall:
        share = percent(times.core_wait / times.wall)
        reason += f", and waits for a core {share} of that time"
        return SlowCause(
            "cores", "contention", detail.loader_stage, reason, _cores_advice(odd), code
        )
    on_cpu = times.cpu + times.core_wait > times.wall / 2
    forecast = _forecast(found, seconds, times.cpu / times.wall if times.wall else 0.0)
    advice = f"See what is different about rank {odd.rank.number}'s data or storage.{where}"
    if forecast:
        setting = f"num_workers={forecast.workers}"
        change = setting if fetching.batches else f"workers that load ahead ({setting})"
        advice = f"Give rank {odd.rank.number} {change}, or see why its data is slower.{where}"
    return SlowCause(
        "loader", "cpu" if on_cpu else "io", detail.loader_stage, reason, advice, code, forecast
    )


def _loading_seconds(each: RankLoad) -> float:
    """For one batch. Without workers, the loop waits for all of it."""
    fetching = each.fetching
    if fetching.batches:
        return fetching.seconds / fetching.batches
    return (each.data_wait or 0.0) * (each.step_seconds or 0.0)


def _forecast(found: Slow, batch_seconds: float, cpu_share: float) -> Forecast | None:
    odd = found.slow[0]
    detail, now = odd.rank.detail, odd.step_seconds
    if not now:
        return None
    idle = loads.idle_host_cores(odd.window)
    cores = min(
        math.inf if idle is None else idle + cpu_share * batch_seconds / now,
        detail.cores or math.inf,
    )
    on_cores = cpu_share * batch_seconds / cores if cores else 0.0
    then = max(now * (1 - found.lost), on_cores)
    workers = math.ceil(batch_seconds / then)
    if now / then < SMALLEST_GAIN or workers <= detail.workers:
        return None
    limit = "the cores limit" if then == on_cores else f"{detail.step_stage} limits"
    return Forecast(
        stage=FETCH if odd.fetching.batches else detail.loader_stage,
        workers=workers,
        speedup=round(now / then, 2),
        then=detail.loader_stage if then == on_cores else detail.step_stage,
        summary=f"{count(workers, 'worker')} on rank {odd.rank.number}: about {now / then:.1f} "
        f"times the throughput; then {limit}.",
    )


def _hardware(found: Slow, config: AlertConfig) -> SlowCause | None:
    odd = found.slow[0]
    others = [each.rank for each in found.others]
    trouble = hardware.compare(odd.rank, others, odd.window, config)
    if not trouble:
        return None
    code = as_code(extra_time(odd, found.others)) if trouble.cause == "gpu_link" else ()
    advice = trouble.advice + (f" Its extra time is in {code[0].where}." if code else "")
    stage = odd.rank.detail.step_stage or UNTIMED
    return SlowCause(trouble.cause, "gpu", stage, trouble.reason, advice, code)


def _own_time(found: Slow) -> SlowCause:
    odd, others = found.slow[0], found.others
    extra = extra_time(odd, others)
    code = as_code(extra)
    stage = code[0].stage if code else odd.rank.detail.step_stage or UNTIMED
    ours = sum_times([odd.own_lines[line] for line in extra])
    each = [sum_times([other.own_lines.get(line, Times()) for line in extra]) for other in others]
    more = Times._make(mine - median(theirs) for mine, *theirs in zip(ours, *each, strict=True))
    longer = f"{percent(found.lost)} of each step"
    if odd.step_seconds:
        longer = f"{duration(found.lost * odd.step_seconds)} more than theirs in each step"

    cores, their_cores = odd.rank.detail.cores, median(o.rank.detail.cores or 0 for o in others)
    # It does the same work as they do, and takes longer over it.
    cpu, *their_cpu = (sum_times(each.own_lines.values()).cpu for each in (odd, *others))
    in_those_lines = more.core_wait > more.wall / 2 > 2 * more.cpu
    if in_those_lines or (_more_core_wait(found) > found.lost / 2 and cpu < 1.2 * min(their_cpu)):
        reason = f"its threads wait for a core, which takes {longer}"
        return SlowCause("cores", "contention", stage, reason, _cores_advice(odd), code)
    if cores and cores <= their_cores / 2 and more.native_cpu < 0 < more.cpu:
        reason = f"it may use {count(cores, 'core')}, and they {amount(their_cores)}"
        return SlowCause("cores", "contention", stage, reason, _cores_advice(odd), code)

    bound: Bound = "cpu" if more.cpu + more.core_wait + more.native_cpu > more.wall / 2 else "io"
    if not code:
        advice = f"Profile rank {odd.rank.number} (py-spy record --pid {odd.rank.detail.pid})."
        return SlowCause("code", bound, stage, f"its own code takes {longer}", advice)
    advice = (
        f"See why {code[0].where} takes longer on rank {odd.rank.number}. If it is that rank's "
        "job alone, such as logging, do it less often or in the background."
    )
    return SlowCause(
        "code", bound, stage, f"its own code takes {longer}, in {code[0].where}", advice, code
    )


def _more_core_wait(found: Slow) -> float:
    return found.slow[0].core_wait - median(each.core_wait for each in found.others)


def _cores_advice(odd: RankLoad) -> str:
    cores = odd.rank.detail.cores
    allowed = f" It may use {count(cores, 'core')}." if cores else ""
    return (
        f"Give rank {odd.rank.number} cores of its own: check its affinity (taskset -cp "
        f"{odd.rank.detail.pid}), its CPU limit, and what else runs there.{allowed}"
    )
