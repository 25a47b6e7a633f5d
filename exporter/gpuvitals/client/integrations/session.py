"""The pipeline that the integrations record to. It is created when the first item arrives."""

import functools
from typing import TYPE_CHECKING

from gpuvitals.client.integrations.options import Options

if TYPE_CHECKING:
    from gpuvitals.client.pipeline import Pipeline
    from gpuvitals.client.stage import Stage

_ROLES = {"fetch": "fetch", "dataloader": "loader", "step": "step"}

left_alone: set[str] = set()
"""Integrations whose library is not built as we expect. What was patched already stays idle."""


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._stages: dict[str, Stage] = {}

    def records(self, integration: str) -> bool:
        return integration not in self.options.disable and integration not in left_alone

    @functools.cached_property
    def pipeline(self) -> "Pipeline":
        from gpuvitals.client.pipeline import Pipeline
        from gpuvitals.programs import own_program

        return Pipeline(self.options.pipeline or own_program(), variant=self.options.variant)

    def stage(self, name: str) -> "Stage":
        if name not in self._stages:
            self._stages[name] = self.pipeline._stage(
                name,
                role=_ROLES.get(name, "work"),
                p95=self.options.p95.get(name),
                p99=self.options.p99.get(name),
            )
        return self._stages[name]


current: Session
