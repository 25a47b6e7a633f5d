"""The pipeline that the integrations record to. It is created when the first item arrives."""

from gpuvitals.client.integrations.options import Options
from gpuvitals.client.pipeline import Pipeline
from gpuvitals.client.runtime import program
from gpuvitals.client.stacks.registry import Automatic
from gpuvitals.client.stage import Stage
from gpuvitals.programs import is_launcher

_ROLES = {
    "fetch": "fetch",
    "dataloader": "loader",
    "step": "step",
    "checkpoint": "checkpoint",
    "handler": "handler",
    "task": "task",
}

left_alone: set[str] = set()
"""Integrations whose library is not built as we expect. What was patched already stays idle."""


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.automatic = Automatic((options.pipeline or program(), options.variant), self._show)
        self._pipeline: Pipeline | None = None
        self._stages: dict[str, Stage] = {}

    def _show(self) -> None:
        # A launcher's wait for the other nodes is no work of its own.
        if not is_launcher():
            self.pipeline._show()

    def records(self, integration: str) -> bool:
        return integration not in self.options.disable and integration not in left_alone

    @property
    def pipeline(self) -> Pipeline:
        # `cached_property` holds a lock in Python 3.11, and a fork could leave that held.
        if self._pipeline is None:
            name, variant = self.automatic.name
            self._pipeline = Pipeline(name, variant=variant)
        return self._pipeline

    def stage(self, name: str) -> Stage:
        """`task_2` has the role and the objectives of `task`."""
        if name not in self._stages:
            kind = name.partition("_")[0]
            self._stages[name] = self.pipeline._stage(
                name,
                role=_ROLES.get(kind, "work"),
                p95=self.options.p95.get(kind),
                p99=self.options.p99.get(kind),
            )
        return self._stages[name]


current: Session
