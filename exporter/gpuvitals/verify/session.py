"""Reads the GPUs through both programs, and repeats that while a changing reading differs."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

from gpuvitals.catalog import gpu, reasons
from gpuvitals.diagnosis.findings.drivers import nvml_error
from gpuvitals.diagnosis.words import count, listing
from gpuvitals.nvml.messages import Answered, Timed
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.gpus import GpuSource
from gpuvitals.sources.sampler import Sampler
from gpuvitals.verify import nvidia_smi
from gpuvitals.verify.compare import compare
from gpuvitals.verify.nvidia_smi import CannotCheck, SmiReport
from gpuvitals.verify.verification import CallTimes, ComparedGpu, Result, Status, Verification

_INTERVAL = 0.2
_WATCH_SECONDS = 1
_MOST_ROUNDS = 4


class Session(NamedTuple):
    """The result of a comparison, and what both programs said. A capture is written from it."""

    verification: Verification
    snapshot: Snapshot
    answers: list[Answered]
    report: SmiReport


def verify(seconds: float) -> Session:
    """Raises `CannotCheck` if nvidia-smi is absent or unreadable, NVML is down, or time runs out.

    If nvidia-smi prints its whole report and still fails, the readings decide, and the summary adds
    its complaint.
    """
    deadline = time.monotonic() + seconds
    reports = [nvidia_smi.run(seconds)]
    unused = Path(os.devnull)
    settings = Settings(pipeline_dir=unused, state_dir=unused, interval=_INTERVAL)
    with closing(GpuSource(settings, read_only=True, records=True)) as source:
        sampler = Sampler([source], _INTERVAL)
        snapshots: list[Snapshot] = []
        while True:
            snapshots += _watch(source, sampler, deadline)
            gpus = tuple(compare(snapshots, reports))
            doubtful = any(r.result == "differ" and r.moves for each in gpus for r in each.readings)
            if not doubtful or len(reports) == _MOST_ROUNDS:
                break
            reports.append(nvidia_smi.run(max(1, deadline - time.monotonic())))
        recorded = source.recorded()
    calls = _call_times([each for each in recorded if isinstance(each, Timed)])
    answers = [each for each in recorded if isinstance(each, Answered)]
    status, summary = _conclude(gpus)
    summary = f"{summary} {reports[-1].failure}".strip()
    verification = Verification(status=status, summary=summary, gpus=gpus, calls=calls)
    return Session(verification, snapshots[-1], answers, reports[-1])


def _watch(source: GpuSource, sampler: Sampler, deadline: float) -> Iterator[Snapshot]:
    """Yields snapshots until every GPU that is up has readings a second newer than the first."""
    until = None
    while time.monotonic() < deadline:
        snapshot = sampler.refresh()
        error = nvml_error(snapshot)
        if error and error != reasons.INITIALIZING:
            raise CannotCheck(
                f"nvidia-smi answers, but NVML is down ({error}): {reasons.advice(error)}."
            )
        if source.settled and not error and _all_have_a_state(snapshot):
            yield snapshot
            until = until or snapshot.timestamp + _WATCH_SECONDS
            times = snapshot.family(gpu.LAST_REFRESH)
            if all(times[device] > until for device, up in snapshot.family(gpu.UP).items() if up):
                return
        time.sleep(_INTERVAL)
    raise CannotCheck("Not every GPU was read in time: try a longer --timeout.")


def _all_have_a_state(snapshot: Snapshot) -> bool:
    return all(row["reason"] != reasons.INITIALIZING for row, _ in snapshot.rows(gpu.ERROR))


def _call_times(calls: Sequence[Timed]) -> tuple[CallTimes, ...]:
    by_name = defaultdict(list)
    for name, seconds in calls:
        by_name[name].append(seconds)
    times = (
        CallTimes(
            call=name, count=len(each), median_seconds=median(each), longest_seconds=max(each)
        )
        for name, each in by_name.items()
    )
    return tuple(sorted(times, key=lambda each: -each.median_seconds))


def _conclude(gpus: tuple[ComparedGpu, ...]) -> tuple[Status, str]:
    readings = [reading for each in gpus for reading in each.readings]
    agreed = [reading for reading in readings if reading.result == "agree"]
    lacking = dict.fromkeys(each.name for each in readings if each.result == "only_nvidia_smi")
    lack = f" Only nvidia-smi has {listing(list(lacking))}." if lacking else ""
    rest = f"{count(len(agreed), 'other reading')} matched.{lack}"
    if differing := _named(gpus, "differ"):
        return "differ", f"{differing}. {rest}"
    if unreadable := _named(gpus, "unreadable"):
        return "unknown", f"nvidia-smi's value cannot be read for {unreadable}. {rest}"
    # Matching names alone would not show that any measurement is right.
    if all(reading.tolerance is None for reading in agreed):
        raise CannotCheck("nvidia-smi's output has no reading that we know and have.")
    return "agree", f"{count(len(agreed), 'reading')} of {count(len(gpus), 'GPU')} matched.{lack}"


def _named(gpus: tuple[ComparedGpu, ...], result: Result) -> str:
    """The readings with that result, each with its GPUs. Empty if there are none."""
    places = defaultdict(list)
    for each in gpus:
        for reading in each.readings:
            if reading.result == result:
                places[reading.name].append(each.gpu)
    names = [f"{name} (GPU {', '.join(indexes)})" for name, indexes in places.items()]
    return listing(names) if names else ""
