"""Shows each draft to the diagnosis, and exports its verdicts. No refresh waits for one."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from queue import SimpleQueue
from typing import get_args

from gpuvitals.catalog import TOPICS, Metric, diagnosis, pipelines
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.diagnosis.ranks.slow import SlowRank
from gpuvitals.diagnosis.report import TailCause, Verdict
from gpuvitals.diagnosis.tail import find_slow_items
from gpuvitals.diagnosis.window import Window
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Labels, Snapshot
from gpuvitals.sources.source import Draft, Source

OVERDUE_SECONDS = 15
_JUDGE_EVERY_SECONDS = 1.9
_ON_THEIR_WAY_SECONDS = 3.0
"""A client writes a slow item up to two seconds after it has ended."""


class DiagnosisSource:
    """Judges within the refresh."""

    collector = "diagnosis"

    def __init__(self, settings: Settings) -> None:
        self.diagnosis = NodeDiagnosis(settings)
        self._judged = -math.inf
        self._series: dict[Metric, dict[Labels, float]] = {}
        self._tails = TailSeries(since=time.monotonic())

    def read(self, draft: Draft) -> None:
        now = draft.finish()
        self.diagnosis.add(now)
        if not now.family(pipelines.PIPELINE_PROCESSES):
            self._series = {}
        elif now.monotonic - self._judged >= _JUDGE_EVERY_SECONDS:
            self._judged = now.monotonic
            self._judge(now)
        draft.series.update(self._series)

    def close(self) -> None:
        """Nothing is held open."""

    def _judge(self, now: Snapshot) -> None:
        jobs = self.diagnosis.rank_jobs(now)
        slow: dict[Labels, float] = {
            (*rank.labels, each.found.why.cause): round(each.found.lost, 2)
            for each in jobs
            if isinstance(each.found, SlowRank)
            for rank in each.found.ranks
        }
        verdicts = _series_of(self.diagnosis.verdicts(now, jobs))
        self._series = verdicts | self._tails.after(now) | {diagnosis.SLOW_RANK: slow}


def find_diagnosis(sources: Iterable[Source]) -> NodeDiagnosis | None:
    return next((each.diagnosis for each in sources if isinstance(each, DiagnosisSource)), None)


class TailSeries:
    """Items from before `since` may have been counted by an earlier exporter."""

    def __init__(self, since: float) -> None:
        self._excess: dict[Labels, float] = {}
        self._counted_until: dict[Labels, float] = {}
        self._began = since

    def after(self, now: Snapshot) -> dict[Metric, dict[Labels, float]]:
        """Slow items that are still too few to explain are counted once there are enough."""
        processes, until = (
            now.family(pipelines.PIPELINE_PROCESSES),
            now.monotonic - _ON_THEIR_WAY_SECONDS,
        )
        keys = ((*key, cause) for key in processes for cause in get_args(TailCause))
        self._excess = {key: self._excess.get(key, 0.0) for key in keys}
        self._counted_until = {key: self._counted_until.get(key, self._began) for key in processes}
        info: dict[Labels, float] = {}
        window = Window([now])
        for key, running in processes.items():
            if not (slow := find_slow_items(window, PipelineLabels._make(key))):
                continue
            if slow.comparison.is_enough and until > self._counted_until[key]:
                for cause, seconds in slow.seconds_by_cause(
                    self._counted_until[key], until
                ).items():
                    self._excess[*key, cause] += seconds
                self._counted_until[key] = until
            if running:
                tail = slow.explained()
                top = tail.code[0] if tail.code else None
                where = (top.function, top.file, str(top.line)) if top else ("", "", "")
                info[*key, tail.cause, tail.stage or "", tail.queue or "", *where] = 1
        return {diagnosis.TAIL_EXCESS: self._excess, diagnosis.TAIL_INFO: info}


def _series_of(verdicts: Iterable[Verdict]) -> dict[Metric, dict[Labels, float]]:
    """Of two jobs with one name, each has its bottleneck, and the first has the other series."""
    series: dict[Metric, dict[Labels, float]] = defaultdict(dict)
    explained: set[Labels] = set()
    for verdict in verdicts:
        key = verdict.key
        if verdict.bottleneck is not None and verdict.bound is not None:
            series[diagnosis.BOTTLENECK][*key, verdict.bottleneck, verdict.bound] = 1
        if verdict.state == "unknown":
            series[diagnosis.UNKNOWN][key] = 1
        if verdict.untimed is not None:
            series[diagnosis.UNTIMED].setdefault(key, verdict.untimed)
        if key in explained or not (verdict.code or verdict.forecast):
            continue
        explained.add(key)
        for code in verdict.code[:1]:
            where = code.function, code.file, str(code.line), code.calls or ""
            series[diagnosis.CODE_INFO][*key, code.stage, *where] = 1
        if forecast := verdict.forecast:
            labels = (*key, forecast.stage, forecast.then)
            series[diagnosis.FORECAST_SPEEDUP][labels] = forecast.speedup
            series[diagnosis.FORECAST_WORKERS][labels] = forecast.workers
    return dict(series)


class BackgroundDiagnosisSource(DiagnosisSource):
    """Judges on its own thread. The last verdicts are served, unless judging fails or hangs."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._requests: SimpleQueue[Snapshot | None] = SimpleQueue()
        self._busy_since: float | None = None
        self._failure: Exception | None = None
        threading.Thread(target=self._run, name="diagnosis", daemon=True).start()

    def read(self, draft: Draft) -> None:
        failure, since = self._failure, self._busy_since
        super().read(draft)
        if since is not None and draft.monotonic - since > OVERDUE_SECONDS:
            failure = TimeoutError(f"it has taken over {OVERDUE_SECONDS} s")
        if failure and draft.family(pipelines.PIPELINE_PROCESSES):
            for metric in TOPICS["diagnosis"]:
                draft.series.pop(metric, None)
            raise RuntimeError("the pipelines could not be judged") from failure

    def close(self) -> None:
        self._requests.put(None)

    def _judge(self, now: Snapshot) -> None:
        if self._busy_since is None:
            self._busy_since = now.monotonic
            self._requests.put(now)

    def _run(self) -> None:
        while now := self._requests.get():
            try:
                super()._judge(now)
                self._failure = None
            except Exception as error:
                self._failure = error
            self._busy_since = None
