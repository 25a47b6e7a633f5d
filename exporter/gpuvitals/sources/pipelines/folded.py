"""Remembers which segments were folded in, so that one that comes back does not count twice.

To fold a segment in is to add its counts to the saved totals and stop following it.
"""

from dataclasses import dataclass, field


@dataclass(slots=True)
class FoldedSegments:
    horizon: float
    """A segment published by this time may have been folded in and since dropped from `recent`."""
    recent: dict[str, float] = field(default_factory=dict)
    """When each was published, in the order in which they were folded in."""

    def may_include(self, key: str, published: float) -> bool:
        return key in self.recent or published <= self.horizon

    def keep_only(self, most: int) -> None:
        while len(self.recent) > most:
            self.horizon = max(self.horizon, self.recent.pop(next(iter(self.recent))))
