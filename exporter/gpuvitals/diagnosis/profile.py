"""What the stack samples of a window say about one pipeline. It judges nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gpuvitals.catalog.labels import PipelineLabels, StageLabels
from gpuvitals.diagnosis.code_lines import Line, busiest_lines, code_at, sum_times
from gpuvitals.diagnosis.load import StageLoad
from gpuvitals.diagnosis.report import UNTIMED, Code, Split
from gpuvitals.diagnosis.window import Window
from gpuvitals.segment import code
from gpuvitals.segment.code import Times
from gpuvitals.segment.code_reader import CodeKey
from gpuvitals.snapshot import Labels, Snapshot

ON_THREADS = (code.WORK, code.ON_LOOP)
WORKING = (*ON_THREADS, code.AWAIT)
ALL_KINDS = (*WORKING, code.LOCK, code.UNSURE, code.POOL_WAIT, code.NO_INPUT)
WHOLE_THREADS = 0.15
"""Sampled time that is this near to a number of threads is all of their time."""
_MOST_LINES = 8
_SMALLEST_SHARE = 0.02
BY_CHANCE = 0.2
"""A share can differ this much between the samples of two windows."""
_NOTICEABLE = 0.1
"""Of one thread's time."""
_Row = tuple[CodeKey, Times]


class Profile:
    """Its times are per second, so 1 is one thread's time. Without samples they are all 0."""

    def __init__(
        self, window: Window, pipeline: PipelineLabels, longer: Window | None = None
    ) -> None:
        self._pipeline = pipeline
        self._longer = longer if longer and longer.seconds > window.seconds else None
        details = [each for frame in window.frames if (each := frame.details.get(pipeline))]
        self.job = details[-1].job if details else ""
        self._programs = tuple(sorted({name for each in details for name in each.sampled_programs}))
        self.sampled = bool(self._programs)
        self.rows: list[_Row] = []
        self._by_stage: defaultdict[str, list[_Row]] = defaultdict(list)
        if not (self.sampled and window.seconds):
            return
        for key, latest in details[-1].code.items():
            first = details[0].code.get(key, Times())
            if latest.wall < first.wall:  # It was dropped for a while, and started again.
                first = Times()
            if latest.wall > first.wall + 1e-9:
                rates = (
                    max(new - old, 0.0) / window.seconds
                    for new, old in zip(latest, first, strict=True)
                )
                self.rows.append((key, Times._make(rates)))
                for stage in key.stages or (UNTIMED,):
                    self._by_stage[stage].append(self.rows[-1])

    def total(self, stage: str | None, *kinds: int) -> Times:
        """Of a stage and those inside it, or of the whole pipeline."""
        return sum_times(times for _, times in self._of(stage, kinds))

    def code(self, stage: str, *kinds: int) -> tuple[Code, ...]:
        """A longer window has more samples, so it is used unless the program has changed since."""
        recent = self._code(stage, kinds)
        if not (recent and self._longer):
            return recent
        longer = Profile(self._longer, self._pipeline)._code(stage, kinds)
        change: defaultdict[object, float] = defaultdict(float)
        for sign, lines in ((1, recent), (-1, longer)):
            for each in lines:
                change[each.function, each.file, each.calls] += sign * each.share
        return longer if longer and max(map(abs, change.values())) < BY_CHANCE else recent

    def _code(self, stage: str, kinds: Sequence[int]) -> tuple[Code, ...]:
        rows = self._of(stage, kinds or WORKING)
        whole = sum(times.wall for _, times in rows)
        lines = busiest_lines(
            (Line(stage, key.site), t.wall) for key, t in rows if key.site.function
        )
        return tuple(
            code_at(line.site, stage, round(seconds / whole, 3))
            for position, (line, seconds) in enumerate(lines[:_MOST_LINES])
            if not position or seconds >= _SMALLEST_SHARE * whole
        )

    def untimed_share(self, stages: Sequence[StageLoad]) -> float | None:
        untimed, whole = self.total(UNTIMED, *WORKING).wall, self.total(None, *ALL_KINDS)
        threads = round(whole.wall)
        plain = self.total(None, *ON_THREADS)
        # Where the threads never rest, the timers give the share exactly, and samples only roughly.
        if (
            threads
            and plain.flat_out > 0.8 * whole.wall
            and abs(whole.wall - threads) < WHOLE_THREADS
        ):
            timed = sum(stage.busy * self._outermost_share(stage.name) for stage in stages)
            return round(max(1 - timed / threads, 0.0), 3)
        # The timers also cover tasks that are not sampled, and stages too brief to have been seen.
        timed = max([self.total(None, *WORKING).wall - untimed, *(stage.busy for stage in stages)])
        return round(untimed / (untimed + timed), 3) if self.sampled and untimed + timed else None

    @property
    def shows_untimed_work(self) -> bool:
        return self.total(UNTIMED, *WORKING, code.UNSURE, code.LOCK).wall >= _NOTICEABLE

    def split(self, stage: str, *kinds: int) -> Split | None:
        """Threads outside Python work for the one that waits for them."""
        times = self.total(stage, *(kinds or WORKING))
        if not times.wall:
            return None
        cpu = min((times.cpu + times.native_cpu) / times.wall, 1.0)
        core_wait = min(times.core_wait / times.wall, 1 - cpu)
        return Split(cpu, core_wait, 1 - cpu - core_wait)

    def refined(self, stage: StageLoad) -> StageLoad:
        """With what its timers cannot know."""
        if stage.name not in self._by_stage:
            return stage
        times = self.total(stage.name, *WORKING)
        elsewhere = times.native_cpu > 0.25 * times.wall or (
            stage.role == "handler" and not stage.workers
        )
        if elsewhere or (stage.split is None and times.wall >= stage.busy / 2):
            stage = replace(stage, split=self.split(stage.name))
        if stage.role == "task":
            stage = replace(
                stage, busy=max(stage.busy - self.total(stage.name, code.NO_INPUT).wall, 0)
            )
        return stage

    def untimed_stage(self) -> StageLoad:
        return StageLoad(
            name=UNTIMED,
            labels=StageLabels(*self._pipeline, UNTIMED),
            role="untimed",
            programs=self._programs,
            workers=None,
            busy=self.total(UNTIMED, *WORKING).wall,
            items=0,
            split=self.split(UNTIMED),
            inputs=(),
            outputs=(),
            devices=(),
        )

    def on_full_threads(self, stage: StageLoad, threads: float, most: float = 1.0) -> StageLoad:
        """The part of a stage that runs on threads with no idle time, as a share of those."""
        busy = min(self.total(stage.name, *ON_THREADS).flat_out, max(most, 0.0) * threads)
        return replace(stage, workers=threads, busy=busy)

    def is_inside(self, stage: StageLoad, outer: Sequence[StageLoad]) -> bool:
        """Without samples, a stage that has no queue is taken to run inside any such stage."""
        if not outer:
            return False
        names = {each.name for each in outer}
        rows = self._by_stage.get(stage.name)
        if not rows:
            return not (stage.inputs or stage.outputs)
        inside = sum(times.wall for key, times in rows if key.stages[0] in names)
        return inside > sum(times.wall for _, times in rows) / 2

    def innermost(self, outer: StageLoad, stages: Sequence[StageLoad], *kinds: int) -> StageLoad:
        """A stage that takes most of another's time is the more precise answer."""
        inside: Counter[str] = Counter()
        for key, times in self._of(outer.name, kinds or WORKING):
            inside[key.stages[-1] if key.stages else UNTIMED] += times.wall  # type: ignore[assignment]
        name = next((name for name, wall in inside.items() if wall > 0.6 * inside.total()), None)
        return next((s for s in stages if s.name == name != outer.name), outer)

    def _outermost_share(self, stage: str) -> float:
        rows = self._by_stage.get(stage, [])
        outermost = sum(times.wall for key, times in rows if key.stages[:1] == (stage,))
        return outermost / sum(times.wall for _, times in rows) if rows else 1.0

    def _of(self, stage: str | None, kinds: Sequence[int]) -> list[_Row]:
        rows = self.rows if stage is None else self._by_stage.get(stage, [])
        return [row for row in rows if row[0].kind in kinds]


def working_seconds(frame: Snapshot, pipeline: Labels) -> float:
    """All that has been sampled so far, other than waits for input."""
    detail = frame.details.get(pipeline)
    rows = detail.code.items() if detail else ()
    return sum(times.wall for key, times in rows if key.kind != code.NO_INPUT)
