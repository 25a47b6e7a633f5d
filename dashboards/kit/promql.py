"""Builds PromQL from the catalog, so that a renamed metric breaks the build and not a panel."""

import re
from dataclasses import dataclass
from typing import Self

from gpuvitals.catalog import Metric, gpu

_UNIT_SEPARATOR = r"\x1f"


@dataclass(frozen=True)
class Scope:
    """The label matchers that a dashboard's variables stand for."""

    matchers: tuple[str, ...]

    def narrowed(self, *matchers: str) -> Self:
        return type(self)((*self.matchers, *matchers))

    def __call__(self, metric: Metric | str, *matchers: str) -> str:
        name = metric.name if isinstance(metric, Metric) else metric
        return f"{name}{{{', '.join((*self.matchers, *matchers))}}}"

    def rate(self, counter: Metric | str, *matchers: str) -> str:
        return f"rate({self(counter, *matchers)}[$__rate_interval])"

    def in_range(self, metric: Metric | str, *matchers: str) -> str:
        """Each series' highest value in the time range, also if it has ended or been reset."""
        return f"max_over_time({self(metric, *matchers)}[$__range] @ end())"


PLACE = "instance, gpu, uuid"
"""The labels of a GPU's row. Its index may change at a reboot, so join its past by `GPU_ID`."""
GPU_ID = "instance, uuid"
NODES = Scope(('job=~"$job"', 'instance=~"$instance"'))
THE_NODE = 'instance="$node"'
NODE = NODES.narrowed(THE_NODE)
CARD = NODES.narrowed('uuid="$uuid"')


def sum_by(labels: str, expr: str) -> str:
    return f"sum by ({labels}) ({expr})" if labels else f"sum({expr})"


def max_by(labels: str, expr: str) -> str:
    return f"max by ({labels}) ({expr})" if labels else f"max({expr})"


def constant(value: float, expr: str) -> str:
    """The series of `expr`, each with this value."""
    return f"clamp({expr}, {value}, {value})"


def labelled(label: str, text: str, expr: str, *, where: str = "", matches: str = "") -> str:
    """Sets a label on every series, or only `where` another label `matches` a pattern."""
    return f'label_replace({expr}, "{label}", "{text}", "{where}", "{matches}")'


def joined(label: str, separator: str, sources: tuple[str, ...], expr: str) -> str:
    names = ", ".join(f'"{source}"' for source in sources)
    return f'label_join({expr}, "{label}", "{separator}", {names})'


def count_or_zero(expr: str, known: str) -> str:
    """Counts series. It is 0 only while `known` has data: no reading must not pass for no fault."""
    return f"count({expr}) or 0 * group({known})"


def worded(label: str, template: str, expr: str) -> str:
    """Sets a label to a text in which {name} stands for another label."""
    sources = tuple(re.findall(r"\{(\w+)\}", template))
    if not sources:
        return labelled(label, template, expr)
    text = template.format_map({name: f"${{{number}}}" for number, name in enumerate(sources, 1)})
    if len(sources) == 1:
        return labelled(label, text, expr, where=sources[0], matches="(?s)(.*)")
    pattern = "(?s)" + _UNIT_SEPARATOR.join(["(.*)"] * len(sources))
    parts = joined(label, _UNIT_SEPARATOR, sources, expr)
    return labelled(label, text, parts, where=label, matches=pattern)


def first_of(*exprs: str, on: str = "") -> str:
    """The first query that has data: as a whole, or for each value of the labels `on`."""
    return f"\nor on ({on}) ".join(f"({expr})" for expr in exprs)


def with_index(expr: str) -> str:
    """Adds the label `gpu` to an application's series, which knows only the UUID."""
    indexes = f"topk by ({GPU_ID}) (1, group by (instance, uuid, gpu) ({NODES(gpu.UP)}))"
    return f"{expr} * on ({GPU_ID}) group_left (gpu) {indexes}"


def reading(metric: Metric, *matchers: str, by: str = "") -> str:
    """A gauge of the chosen GPU: one line, even if its index changes or two exporters watch it."""
    return max_by(by, CARD(metric, *matchers))
