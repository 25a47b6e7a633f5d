"""The diagnosis as the exporter runs it: on its own thread, so that no refresh waits for it."""

import threading
from queue import SimpleQueue

from gpuvitals.catalog import diagnosis, pipelines
from gpuvitals.diagnosis.source import DiagnosisSource
from gpuvitals.diagnosis.window import Window
from gpuvitals.settings import Settings
from gpuvitals.sources.source import Draft

OVERDUE_SECONDS = 15


class BackgroundDiagnosisSource(DiagnosisSource):
    """A refresh serves the last verdicts. They are left out once judging has failed or hangs."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._requests: SimpleQueue[tuple[Window, Window] | None] = SimpleQueue()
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

    def _judge(self, recent: Window, minute: Window) -> None:
        if self._busy_since is None:
            self._busy_since = recent.now.monotonic
            self._requests.put((recent, minute))

    def _run(self) -> None:
        while windows := self._requests.get():
            try:
                super()._judge(*windows)
                self._failure = None
            except Exception as error:
                self._failure = error
            self._busy_since = None
            del windows  # They hold a minute of snapshots.
