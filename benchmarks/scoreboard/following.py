"""Does what a forecast says, and compares the gain with it."""

from dataclasses import dataclass
from typing import Any

from benchmarks.scoreboard.model import Case, Settings

TOLERANCE = 0.25
# Two runs of one program differ by a few percent, which is no harm done by the advice.
SLOWER_BELOW = 0.95


@dataclass(frozen=True)
class Trial:
    forecast: dict[str, Any]
    followable: bool
    # The new throughput as a multiple of the old, or None if there was no second run.
    gain: float | None = None

    @property
    def slower(self) -> bool:
        return self.gain is not None and self.gain < SLOWER_BELOW

    @property
    def missed(self) -> bool:
        if self.gain is None:
            return not self.followable
        return bool(abs(self.forecast["speedup"] - self.gain) > TOLERANCE * self.gain)


def advised_settings(case: Case, forecast: dict[str, Any]) -> Settings | None:
    """None if the program has nothing to change for this forecast."""
    purpose = (forecast["loader"] or {}).get("purpose")
    for each in case.worker_settings:
        if (
            forecast["stage"] in each.stages
            and (each.processes or not forecast["processes"])
            and each.purpose in (None, purpose)
        ):
            return {**case.settings, **each.also, each.setting: forecast["workers"]}
    return None
