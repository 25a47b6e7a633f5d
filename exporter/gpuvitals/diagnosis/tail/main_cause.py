"""The excess of one cause, with its step and its code: what a sentence is made from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis.code_lines import code_at
from gpuvitals.diagnosis.report import Code
from gpuvitals.diagnosis.tail.comparison import Comparison
from gpuvitals.diagnosis.tail.excess import Excess, largest, total
from gpuvitals.diagnosis.tail.views import step_name
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import duration
from gpuvitals.segment.code import Site
from gpuvitals.segment.slowness import weighted_median
from gpuvitals.snapshot import Timings

_SMALLEST_CODE_SHARE = 0.1
_MOST_LINES = 5
_WITH_CODE = ("input", "compute", "wait", "allocator")


@dataclass(frozen=True)
class Evidence:
    window: Window
    pipeline: PipelineLabels
    comparison: Comparison
    excesses: Sequence[Excess]
    """Of the slow items whose cause goes on, each weighted by how many it stands for."""
    culprits: Sequence[Excess]
    """The extra time in stages, which other items may have queued behind."""
    bottleneck: str | None

    @property
    def kept(self) -> Timings:
        """All the items that the compared ones were chosen from."""
        return self.window.now.items[self.pipeline].timings[self.comparison.name]


class MainCause:
    """The excess of one cause, in the step where most of it fell."""

    def __init__(self, evidence: Evidence, excesses: Sequence[Excess]) -> None:
        self.evidence = evidence
        self.cause, self.of_cause = largest(excesses, lambda each: each.cause)
        _, self.here = largest(self.of_cause, lambda each: each.key)
        self.detail, _ = largest(self.here, lambda each: each.detail)
        self.step, self.usual = self.here[0].step, self.here[0].usual
        self.stage = step_name(self.step)
        self.place = f"in {self.stage}" if self.step.name else "outside every stage"
        self.extra = duration(self.typical(lambda each: each.step.own - each.usual.own))
        self.code, self.blocks_loop = self._code(total(excesses))
        self.at = f"in {self.code[0].where}" if self.code else self.place

    def typical(self, value: Callable[[Excess], float]) -> float:
        """The median, which goes by the items that have most of the excess."""
        return weighted_median([(value(each), each.seconds) for each in self.here])

    def _code(self, everything: float) -> tuple[tuple[Code, ...], bool]:
        if self.cause not in _WITH_CODE and self.detail != "gil":
            return (), False
        usual = self.evidence.comparison.usual
        seconds: dict[Site, float] = defaultdict(float)
        blocking = set()
        for each in self.here:
            for site, spent, blocks_loop in each.step.sites:
                more = max(spent - usual.seconds_at(each.key, site), 0.0)
                seconds[site] += each.seconds * more / max(each.step.own, 1e-9)
                blocking |= {site} if blocks_loop else set()
        # A line is given once, with the call that takes most of its time.
        first: dict[tuple[str, str, int], Site] = {}
        for site in sorted(seconds, key=seconds.__getitem__, reverse=True):
            if (main := first.setdefault(site[:3], site)) is not site:
                seconds[main] += seconds.pop(site)
        seen = sum(seconds.values())
        most = sorted(seconds, key=seconds.__getitem__, reverse=True)[:_MOST_LINES]
        code = tuple(
            code_at(site, self.stage, seconds[site] / seen * total(self.here) / everything)
            for site in most
            if seconds[site] > _SMALLEST_CODE_SHARE * seen
        )
        return code, bool(code) and most[0] in blocking
