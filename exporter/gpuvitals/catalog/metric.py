"""What a metric's declaration holds."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

PREFIX = "gpuvitals_"
UNITS = ("bytes_per_second", "seconds", "bytes", "celsius", "joules", "ratio", "watts", "hertz")

Kind = Literal["gauge", "counter", "histogram"]
Range = tuple[float, float]
_Labels = TypeVar("_Labels", bound=NamedTuple)

NON_NEGATIVE: Range = (0, math.inf)
FRACTION: Range = (0, 1)
FLAG: Range = (0, 1)


@dataclass(frozen=True, eq=False, slots=True)
class Metric:
    """One metric family. It is compared by identity, which makes it a cheap dictionary key."""

    name: str
    kind: Kind
    help: str
    labels: tuple[str, ...] = ()
    collector: str | None = None
    """The collector whose flag turns it off, or None if it is always served."""
    valid: Range = NON_NEGATIVE
    """Inclusive bounds. A reading outside them is impossible, and is dropped."""
    internal: bool = False
    """It travels in snapshots for other metrics to be made from, and is never served itself."""

    @property
    def unit(self) -> str:
        """The unit that ends the name, or an empty string for a count, state or code."""
        stem = self.name.removesuffix("_total")
        return next((unit for unit in UNITS if stem.endswith(f"_{unit}")), "")

    def label(self, name: str, key: tuple[str, ...]) -> str:
        """The value of one label, from the key of one of this metric's series."""
        return key[self.labels.index(name)]

    def pick(self, group: type[_Labels], key: tuple[str, ...]) -> _Labels:
        """The values of a group of labels, from the key of one of this metric's series."""
        return group._make([key[self.labels.index(name)] for name in group._fields])

    def __repr__(self) -> str:
        return f"<Metric {self.name}>"


@dataclass(frozen=True, slots=True)
class Group:
    """Declares metrics that share a collector and their leading labels."""

    collector: str | None = None
    labels: tuple[str, ...] = ()
    internal: bool = False

    def gauge(self, name: str, text: str, *labels: str, valid: Range = NON_NEGATIVE) -> Metric:
        return self._declare(name, "gauge", text, labels, valid)

    def counter(self, name: str, text: str, *labels: str, valid: Range = NON_NEGATIVE) -> Metric:
        return self._declare(name, "counter", text, labels, valid)

    def histogram(self, name: str, text: str, *labels: str) -> Metric:
        return self._declare(name, "histogram", text, labels, NON_NEGATIVE)

    def _declare(
        self, name: str, kind: Kind, text: str, labels: tuple[str, ...], valid: Range
    ) -> Metric:
        labels = self.labels + labels
        return Metric(PREFIX + name, kind, text, labels, self.collector, valid, self.internal)
