"""Adds up where a rank's time goes, in its own process and in its loader's workers."""

from collections import Counter

from gpuvitals.segment import rank, subjects
from gpuvitals.snapshot import Fetching, RankDetail
from gpuvitals.sources.pipelines.code_totals import CodeTotals
from gpuvitals.sources.pipelines.pipeline_totals import present_of_kind
from gpuvitals.sources.pipelines.rank_process import RankProcess, items, seconds
from gpuvitals.sources.pipelines.series import allowed_cores
from gpuvitals.sources.pipelines.totals import FollowedSegment


class RankTimes:
    def __init__(self, process: RankProcess) -> None:
        self._process = process
        self._code = CodeTotals()
        self._fetched: Counter[int] = Counter()

    def update(self) -> None:
        """Call it after each update of the process."""
        segment = self._process.segment
        self._code.add(segment.owner, segment.reader.code_growth)
        for helper in self._process.helpers:
            self._add_fetching(helper)

    def detail(self, *, with_code: bool) -> RankDetail:
        process = self._process
        assert process.pipeline
        segment, record = process.segment, process.record
        code = self._code.finish([process.pipeline])[process.pipeline]
        programs, loaders = (
            [gauges.values for _, gauges in present_of_kind(segment, kind)]
            for kind in (subjects.PROGRAM, subjects.LOADER)
        )
        workers = [each[subjects.LOADER_WORKERS] for each in loaders]
        stuck = process.stuck_worker()
        return RankDetail(
            pid=record.pid,
            job=segment.job,
            exited=bool(record.flags & rank.EXITED),
            trains=process.trains,
            has_work=process.has_work,
            site=record.site if with_code else None,
            stack=record.stack if with_code else (),
            worker_site=stuck.site if stuck and with_code else None,
            samples=record.samples,
            events=process.events,
            code=code if with_code else {},
            step_stage=process.step.subject.label("stage") if process.step else "",
            loader_stage=process.loader.subject.label("stage") if process.loader else "",
            workers=round(max((each for each in workers if each > 0), default=0)),
            fetching=Fetching._make(self._fetched[index] for index in range(len(Fetching._fields))),
            cores=allowed_cores(programs),
        )

    def _add_fetching(self, helper: FollowedSegment) -> None:
        growth = (each for each in helper.reader.code_growth if each.key.stages[:1] == ("fetch",))
        self._code.add(helper.owner, growth)
        for entry in helper.reader.by_kind[subjects.STAGE]:
            if entry.subject.label("stage") == "fetch":
                totals = (subjects.SUM, subjects.CPU, subjects.CORE_WAIT)
                gains = items(entry.growth), *(seconds(entry.growth, index) for index in totals)
                self._fetched.update(dict(enumerate(gains)))
