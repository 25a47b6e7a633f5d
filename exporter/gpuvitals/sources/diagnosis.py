"""Shows each draft to the diagnosis, and exports its verdicts. No refresh waits for one."""

import math
import threading
from queue import SimpleQueue

from gpuvitals.catalog import diagnosis, pipelines
from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Labels, Snapshot
from gpuvitals.sources.source import Draft

OVERDUE_SECONDS = 15
_JUDGE_EVERY_SECONDS = 1.9


class DiagnosisSource:
    """Judges within the refresh."""

    collector = "diagnosis"

    def __init__(self, settings: Settings) -> None:
        self.diagnosis = NodeDiagnosis(settings)
        self._judged = -math.inf
        self._bottlenecks: dict[Labels, float] = {}

    def read(self, draft: Draft) -> None:
        now = draft.finish()
        self.diagnosis.add(now)
        if not now.family(pipelines.PIPELINE_PROCESSES):
            self._bottlenecks = {}
        elif now.monotonic - self._judged >= _JUDGE_EVERY_SECONDS:
            self._judged = now.monotonic
            self._judge(now)
        draft.series[diagnosis.BOTTLENECK] = self._bottlenecks

    def close(self) -> None:
        """Nothing is held open."""

    def _judge(self, now: Snapshot) -> None:
        self._bottlenecks = {
            (*each.key, each.bottleneck, each.bound): 1
            for each in self.diagnosis.verdicts(now)
            if each.bottleneck is not None and each.bound is not None
        }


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
            del draft.series[diagnosis.BOTTLENECK]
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
