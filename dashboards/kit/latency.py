"""Latency queries that agree whether Prometheus stores classic histograms, native ones or both."""

from collections.abc import Mapping
from dataclasses import dataclass

from dashboards.kit.palette import Color, State, States, fault_from
from dashboards.kit.panels import Series
from dashboards.kit.promql import Scope, max_by, sum_by
from dashboards.kit.tables import Column, share
from gpuvitals.catalog import Metric, pipelines
from gpuvitals.catalog.alerts import Alert, Limit
from gpuvitals.catalog.alerts.latency import PIPELINE_LATE, STAGE_LATE

QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
QUANTILE_COLORS = {"p50": Color.THIRD, "p95": Color.FIRST, "p99": Color.SECOND}
OVERFLOW: States = {"Infinity": State("overflow", Color.FAULT)}


@dataclass(frozen=True)
class Latency:
    """The metrics of one kind of latency: a stage's, or a whole pipeline's."""

    duration: Metric
    items: Metric
    overflow: Metric
    objective: Metric
    over_objective: Metric
    alerts: Mapping[str, Alert]

    @property
    def late_ratios(self) -> dict[str, Limit]:
        """For each objective, the share of slower items that is bad."""
        return {name: alert["late_ratio"] for name, alert in self.alerts.items()}

    @property
    def what_is_bad(self) -> str:
        p95, p99 = (self.late_ratios[name].percent for name in ("p95", "p99"))
        return f"More than {p95} of items over a p95 objective is bad, or {p99} over a p99 one."

    def throughput(self, scope: Scope, by: str = "") -> str:
        return sum_by(by, scope.rate(self.items))

    def share_over(self, scope: Scope, objective: str, by: str = "") -> str:
        # Items count only where the objective is declared, or another variant would dilute it.
        # Slow ones too, since their rate outlives a node that has gone.
        chosen = f'objective="{objective}"'
        declared = scope(self.objective, chosen)
        slow = sum_by(by, f"{scope.rate(self.over_objective, chosen)} and {declared}")
        items = sum_by(by, f"{scope.rate(self.items)} and ignoring (objective) {declared}")
        # Each rate is extrapolated on its own, so just after a start they can differ a little.
        return f"clamp_max({slow} / ({items} > 0), 1)"

    def missed(self, scope: Scope, by: str = "") -> str:
        """Has data where more items are slow than an objective's alert allows."""
        return " or ".join(
            f"{self.share_over(scope, name, by)} > {allowed}"
            for name, allowed in self.late_ratios.items()
        )

    def target(self, scope: Scope, objective: str, by: str = "") -> str:
        return max_by(by, scope(self.objective, f'objective="{objective}"'))

    def _native(self, scope: Scope, name: str, by: str) -> str:
        # With no traffic a quantile is NaN, which the comparison drops.
        rates = sum_by(by, scope.rate(self.duration))
        return f"(histogram_quantile({QUANTILES[name]}, {rates}) >= 0)"

    def _past_top_edge(self, scope: Scope, name: str, by: str) -> str:
        share = f"{sum_by(by, scope.rate(self.overflow))} / {self.throughput(scope, by)}"
        return f"({share} > {1 - QUANTILES[name]:.2f})"

    def known(self, scope: Scope, name: str, by: str = "") -> str:
        """The quantile, unless it is past the top classic edge: PromQL would give that edge."""
        rates = sum_by(f"{by}, le" if by else "le", scope.rate(f"{self.duration.name}_bucket"))
        classic = f"histogram_quantile({QUANTILES[name]}, {rates}) >= 0"
        return (
            f"{self._native(scope, name, by)}"
            f" or ({classic} unless {self._past_top_edge(scope, name, by)})"
        )

    def quantile(self, scope: Scope, name: str, by: str = "") -> str:
        """For a tile or a table: an overflow is +Inf, which `OVERFLOW` puts into words."""
        return f"({self.known(scope, name, by)} or {self._past_top_edge(scope, name, by)} * Inf)"

    def overflow_band(self, scope: Scope, name: str, by: str = "") -> Series:
        """For a graph, which cannot draw +Inf: a band where the quantile's line is missing."""
        unknown = f"{self._past_top_edge(scope, name, by)} unless {self._native(scope, name, by)}"
        legend = f"{{{{{by}}}}} overflow" if by else f"{name} overflow"
        return Series(legend, f"sgn({unknown})", Color.FAULT, band=True)

    def lines(self, scope: Scope) -> list[Series]:
        """p50, p95 and p99, with the objectives."""
        return [
            *(Series(name, self.known(scope, name), QUANTILE_COLORS[name]) for name in QUANTILES),
            *(
                Series(
                    f"{name} objective",
                    self.target(scope, name),
                    QUANTILE_COLORS[name],
                    dashed=True,
                )
                for name in self.alerts
            ),
            self.overflow_band(scope, "p99"),
        ]

    def buckets(self, scope: Scope) -> str:
        """For a heatmap: the classic buckets from the lowest in use, or else the native ones."""
        series = f"{self.duration.name}_bucket"
        classic = sum_by("le", scope.rate(series))
        used = sum_by("le", f"increase({scope(series)}[$__range] @ end())")
        return (
            f"({classic} and on (le) {used} > 0) or on () {sum_by('', scope.rate(self.duration))}"
        )


END_TO_END = Latency(
    pipelines.PIPELINE_DURATION,
    pipelines.PIPELINE_ITEMS,
    pipelines.PIPELINE_OVERFLOW,
    pipelines.PIPELINE_OBJECTIVE,
    pipelines.PIPELINE_OVER_OBJECTIVE,
    PIPELINE_LATE,
)
IN_STAGE = Latency(
    pipelines.STAGE_DURATION,
    pipelines.STAGE_ITEMS,
    pipelines.STAGE_OVERFLOW,
    pipelines.STAGE_OBJECTIVE,
    pipelines.STAGE_OVER_OBJECTIVE,
    STAGE_LATE,
)


def quantile_columns(latency: Latency, scope: Scope, by: str) -> list[Column]:
    return [
        Column(name, latency.quantile(scope, name, by), "s", states=OVERFLOW) for name in QUANTILES
    ]


def objective_columns(latency: Latency, scope: Scope, by: str) -> list[Column]:
    """Each objective, and the share of items over it."""
    return [
        column
        for name, allowed in latency.late_ratios.items()
        for column in (
            Column(f"{name} objective", latency.target(scope, name, by), "s", width=115),
            share(f"Over {name}", latency.share_over(scope, name, by), fault_from(allowed)),
        )
    ]
