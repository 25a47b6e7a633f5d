"""Verdicts on a whole run, for commands that start a job and report at its end."""

from collections.abc import Sequence

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.alerts.config import DEFAULTS
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.catalog.ranks import PID
from gpuvitals.diagnosis import ranks, views
from gpuvitals.diagnosis.history import ALL_BUT_HISTOGRAMS, excerpt
from gpuvitals.diagnosis.profile import working_seconds
from gpuvitals.diagnosis.report import Verdict
from gpuvitals.diagnosis.verdict import FEWEST_SECONDS, after_start_up, judge
from gpuvitals.diagnosis.window import Window
from gpuvitals.snapshot import Labels, Snapshot

_MOST_FRAMES = 64
_MOSTLY_UNTIMED = 3
"""A run that works this many times as long as its stages do is judged on all of its work."""


class Recording:
    """Takes snapshots, and stays small however long the run is.

    Counts and tails are those since the first snapshot: add one before the job starts, or after
    its warm-up, and the last one after it has ended.
    """

    def __init__(self) -> None:
        self._frames: list[Snapshot] = []
        self._spacing = 0.0
        self._ends: list[Snapshot] = []

    def add(self, snapshot: Snapshot) -> None:
        self._ends[1:] = [snapshot]
        if self._frames and snapshot.monotonic - self._frames[-1].monotonic < self._spacing:
            return
        self._frames.append(excerpt(snapshot, ALL_BUT_HISTOGRAMS))
        if len(self._frames) > _MOST_FRAMES:
            del self._frames[1::2]
            self._spacing = (snapshot.monotonic - self._frames[0].monotonic) / len(self._frames)

    def verdicts(self) -> list[Verdict]:
        """One for each pipeline, on the part of the run in which it worked."""
        if not self._ends:
            return []
        whole = Window(self._ends)
        frames = [frame for frame in self._frames if frame.monotonic < whole.now.monotonic]
        run = Window([*frames, whole.now])
        verdicts = []
        for pipeline in map(
            PipelineLabels._make, sorted(whole.now.family(pipelines.PIPELINE_PROCESSES))
        ):
            working = _working_part(run, pipeline)
            verdict = judge(working, pipeline, DEFAULTS)
            verdict = views.with_views(verdict, working, whole, DEFAULTS, live=False)
            jobs = ranks.judge_jobs(_while_all_ranks_ran(working), DEFAULTS, live=False)
            verdicts.append(ranks.with_ranks(verdict, jobs))
        return verdicts


def _working_part(run: Window, pipeline: Labels) -> Window:
    """Without the start-up and the shutdown, which would make every stage look half idle."""
    stages = run.under(pipelines.STAGE_BUSY, pipeline)
    busy = [
        sum(frame.family(pipelines.STAGE_BUSY).get(stage, 0.0) for stage in stages)
        for frame in run.frames
    ]
    timed = _while_growing(run, busy)
    sampled = _while_growing(run, [working_seconds(frame, pipeline) for frame in run.frames])
    info = pipelines.STAGE_INFO
    trains = any(info.label("role", key) == "step" for key in run.under(info, pipeline))
    if timed and sampled and not trains:
        brief = timed.seconds < FEWEST_SECONDS <= sampled.seconds
        if brief or sampled.seconds > _MOSTLY_UNTIMED * timed.seconds:
            return sampled
    return after_start_up(timed, pipeline) if timed else sampled or run


def _while_all_ranks_ran(run: Window) -> Window:
    """Up to the last snapshot that has as many running ranks as any has."""
    running = [len(frame.family(PID)) for frame in run.frames]
    return Window(run.frames[: len(running) - running[::-1].index(max(running))])


def _while_growing(run: Window, totals: Sequence[float]) -> Window | None:
    grown = [index for index in range(1, len(totals)) if totals[index] > totals[index - 1]]
    if not grown:
        return None
    # Work began before the first of these frames, and ended before the last.
    return Window(run.frames[grown[0] : max(grown[-1], grown[0] + 1)])
