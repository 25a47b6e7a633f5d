"""What `gpuvitals run` and `instrument` were asked for, and how it reaches child processes."""

import json
import os
from collections.abc import Collection, Mapping, MutableMapping
from typing import NamedTuple, Self

from gpuvitals.client.integrations.declarations import INTEGRATIONS

VARIABLE = "GPUVITALS_INSTRUMENT"
STAGES = (
    *("decode", "resize", "compress", "fetch", "dataloader", "step"),
    *("checkpoint", "forward", "handler", "task"),
)
BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")


class Options(NamedTuple):
    pipeline: str | None
    """None names the pipeline after the program."""
    variant: str
    p95: Mapping[str, float]
    p99: Mapping[str, float]
    disable: tuple[str, ...]
    snapshot_interval: float | None

    def checked(self) -> Self:
        """A copy with plain values.

        Raises TypeError or ValueError for anything that cannot work.
        """
        # Imported here because child processes do not need it.
        from gpuvitals.client import arguments

        def objectives(kind: str, limits: object) -> dict[str, float]:
            if not isinstance(limits, Mapping):
                raise TypeError(f'{kind} goes by stage, as in {{"resize": 0.02}}, not {limits!r}')
            return {
                _chosen("stage", stage, STAGES): seconds
                for stage, limit in limits.items()
                if (seconds := arguments.objective(f"the {kind} objective of {stage}", limit))
            }

        return type(self)(
            None if self.pipeline is None else arguments.name("the pipeline", self.pipeline),
            arguments.name("the variant", self.variant),
            objectives("p95", self.p95),
            objectives("p99", self.p99),
            tuple(_chosen("integration", name, INTEGRATIONS) for name in self.disable),
            arguments.objective("the snapshot interval", self.snapshot_interval),
        )

    def export(self, environ: MutableMapping[str, str]) -> None:
        """Make each Python that starts with this environment instrument itself."""
        environ[VARIABLE] = json.dumps(self._asdict())
        # An empty entry stands for the working folder, so none may be added by accident.
        paths = environ["PYTHONPATH"].split(os.pathsep) if environ.get("PYTHONPATH") else []
        environ["PYTHONPATH"] = os.pathsep.join([BOOTSTRAP, *(p for p in paths if p != BOOTSTRAP)])

    @classmethod
    def inherited(cls) -> Self:
        """What a parent process exported. It may run a later release, with more options."""
        given = json.loads(os.environ[VARIABLE])
        return cls(*(given.get(field) for field in cls._fields))


def _chosen(kind: str, name: str, choices: Collection[str]) -> str:
    if name not in choices:
        raise ValueError(f"there is no {kind} {name!r}: choose from {', '.join(choices)}")
    return name
