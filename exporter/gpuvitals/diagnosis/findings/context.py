"""What the checks go by, and how they say what they found."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuvitals.catalog import Metric, gpu
from gpuvitals.catalog.alerts import Alert, Limit
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.gpu_events import GpuEvents
from gpuvitals.diagnosis.history import LongWindows
from gpuvitals.diagnosis.load import find_gpu
from gpuvitals.diagnosis.ranks.job import Rank
from gpuvitals.diagnosis.ranks.stall import JobStall
from gpuvitals.diagnosis.report import Finding, Verdict
from gpuvitals.diagnosis.stalls import Stall
from gpuvitals.diagnosis.window import Window
from gpuvitals.snapshot import Labels, Snapshot


class Doubt(NamedTuple):
    """Why a check that found nothing is still not `ok`."""

    reason: str
    too_early: bool = False


@dataclass(frozen=True, kw_only=True)
class Context:
    now: Snapshot
    """A GPU that cannot be read has its last readings of ECC and links in here."""
    minute: Window
    long: LongWindows
    gpu_events: GpuEvents
    verdicts: Sequence[Verdict]
    stalls: Sequence[Stall]
    job_stalls: Sequence[JobStall] = ()
    config: AlertConfig
    collectors: Collection[str]
    warm_up: float

    def windows(self, limit: Limit) -> tuple[Window, Window]:
        """The last minute, in which a fault shows soonest, and the window of the alert's rule."""
        return self.minute, self.long[limit]

    @property
    def watched_seconds(self) -> float:
        return max(0.0, self.now.monotonic - (self.gpu_events.watched_since or 0.0))

    def stalled_ranks(self) -> list[Rank]:
        """JobHung judges these, so GpuJobHung and PipelineStalled leave them alone."""
        jobs = (stall.job for stall in self.job_stalls if len(stall.job.ranks) > 1)
        return [rank for job in jobs for rank in job.ranks if rank.place]

    def gpus(self) -> list[GpuLabels]:
        return list(map(GpuLabels._make, self.now.family(gpu.UP)))

    def answering_gpus(self) -> list[GpuLabels]:
        return [card for card in self.gpus() if self.now.value(gpu.UP, *card)]

    def raised(self, metric: Metric) -> Iterator[tuple[Labels, float]]:
        return ((key, value) for key, value in self.now.family(metric).items() if value > 0)

    def gpu_name(self, uuid: str) -> str:
        card = find_gpu(self.now, uuid)
        return f"GPU {card.gpu}" if card else uuid or "its GPU"

    def has_outlasted_wait(self, alert: Alert, gpu_or_driver: str) -> bool:
        since = self.gpu_events.fault_since.get((alert, gpu_or_driver), self.now.monotonic)
        return self.now.monotonic - since >= self.config.wait_seconds(alert)

    def finding(
        self, alert: Alert, summary: str, next_step: str = "", *, sure: bool = True, **labels: str
    ) -> Finding:
        """Has its rule's severity and next step. If not `sure`, it is only a warning."""
        rule = self.config.tuned(alert, alert.rule_for(labels))
        return Finding(
            severity=rule.severity if sure else "warning",
            alert=alert.name,
            check=alert.check,
            uuid=labels.get("uuid") or None,
            labels={name: value for name, value in {**labels, **rule.labels}.items() if value},
            summary=summary,
            next_step=next_step or rule.next_step,
            runbook=f"/runbooks/{alert.name}",
        )

    def gpu_finding(self, alert: Alert, card: GpuLabels, trouble: str, **labels: str) -> Finding:
        """`trouble` ends the sentence "GPU 3 ..."."""
        summary = f"GPU {card.gpu} {trouble}."
        if not self.now.value(gpu.UP, *card):
            summary += " That is from before it stopped answering."
        return self.finding(alert, summary, sure=True, **card._asdict(), **labels)
