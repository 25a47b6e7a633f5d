"""Remembers the segments that were folded in, so that one that comes back does not count twice."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class FoldedSegments:
    horizon: float
    """Any segment that was published by then may have been folded in, and forgotten."""
    recent: dict[str, float] = field(default_factory=dict)
    """When each was published, in the order in which they were folded in."""

    def may_include(self, key: str, published: float) -> bool:
        return key in self.recent or published <= self.horizon

    def keep_only(self, most: int) -> None:
        while len(self.recent) > most:
            self.horizon = max(self.horizon, self.recent.pop(next(iter(self.recent))))
