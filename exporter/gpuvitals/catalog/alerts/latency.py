"""Tail latency."""

import textwrap

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.alerts.causes import UNLESS_ITS_CAUSE_PAGES
from gpuvitals.catalog.alerts.model import Alert, Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import PIPELINE_DASHBOARD, STAGE_DASHBOARD, VERDICT

_LATE_RATIOS = {"p95": 0.1, "p99": 0.02}
_LATE = """
    {{ $of := printf "%(matchers)s"
    %(values)s -}}
    %(stage)s{{ $labels.pipeline }} on {{ $labels.instance }}:
    {{ $value | humanizePercentage }} of items miss the {{ $labels.objective }} objective
    {{- range printf "gpuvitals_%(level)s_objective_seconds{%%s, objective=%%q}" $of $labels.objective | query }}
    of {{ humanizeDuration .Value }}{{ end }}.
    {{- range printf "%(level)s:gpuvitals_%(level)s_duration_seconds:%%s_rate5m{%%s} < Inf" $labels.objective $of | query }}
    The {{ $labels.objective }} is {{ humanizeDuration .Value }}.{{ end }}
"""

_objectives = RuleGroup(
    "gpuvitals-objectives",
    "30s",
    "A p95 objective allows 5% of items to be slower, a p99 objective 1%. By default "
    "these fire at twice that, over five minutes (it goes on) and over an hour (it is no blip), given "
    "enough items to tell.",
)


def _objective_alert(level: str, objective: str, late_ratio: float) -> Alert:
    """`level` is stage or pipeline, as in the metrics' names.

    The share of late items comes from exact counters, so it does not depend on histogram buckets.
    """
    staged = level == "stage"
    counters = (
        [pipelines.STAGE_ITEMS, pipelines.STAGE_OVER_OBJECTIVE]
        if staged
        else [pipelines.PIPELINE_ITEMS, pipelines.PIPELINE_OVER_OBJECTIVE]
    )
    name = f"{level.title()}{objective.upper()}LatencyHigh"
    subject = ["cluster", "job", "instance", *counters[0].labels]
    goal = f"{objective} objective" if staged else f"end-to-end {objective} objective"
    series = f"{level}:gpuvitals_{level}"
    expr = f"""
        {series}_over_objective_per_items:ratio_rate5m{{objective="{objective}"}} > <<{name}.late_ratio>>
        and {series}_over_objective_per_items:ratio_rate1h > <<{name}.late_ratio>>
        and {series}_over_objective:increase1h >= <<{name}.late_items>>
        and ignoring (objective) {series}_items:increase1h >= <<{name}.items>>
        unless ignoring ({"stage, " if staged else ""}objective) gpuvitals_pipeline_processes == 0
    """
    description = _LATE % {
        "level": level,
        "matchers": ", ".join(f"{label}=%q" for label in subject),
        "values": " ".join(f"$labels.{label}" for label in subject),
        "stage": "Stage {{ $labels.stage }} of " if staged else "",
    }
    return _objectives.alert(
        name,
        f"A {level} misses its {goal}.",
        Rule(
            severity="critical",
            wait="2m",
            when=f"Over <<late_ratio%>> of a {level}'s items miss its {goal}",
            expr=expr,
            unless=UNLESS_ITS_CAUSE_PAGES[level],
            description=description,
        ),
        limits=[
            Limit(
                "late_ratio",
                late_ratio,
                "The share of late items, in the last hour too",
                "5m",
                counters,
            ),
            Limit("late_items", 10, "The fewest late items that count", "1h", counters),
            Limit("items", 100, "The fewest items that can be judged", "1h"),
        ],
        annotations={"verdict": VERDICT},
        dashboard=STAGE_DASHBOARD if staged else PIPELINE_DASHBOARD,
        check="pipelines",
        role="late",
    )


STAGE_LATE = {name: _objective_alert("stage", name, ratio) for name, ratio in _LATE_RATIOS.items()}
PIPELINE_LATE = {
    name: _objective_alert("pipeline", name, ratio) for name, ratio in _LATE_RATIOS.items()
}

_objectives.record(
    "pipeline:gpuvitals_pipeline_late:info",
    "group without (stage, objective) (\n{}\n)".format(
        "\n  or\n".join(
            textwrap.indent(alert.rules[0].expr, "  ")
            for alert in (*STAGE_LATE.values(), *PIPELINE_LATE.values())
        )
    ),
    comment="Pipelines for which any condition above holds, even if its alert is turned off.",
)


_regressions = RuleGroup("gpuvitals-regressions", "2m")

_regressions.record(
    "stage:gpuvitals_stage_duration_seconds:median1d_p95_rate5m",
    """
        quantile_over_time(0.5, stage:gpuvitals_stage_duration_seconds:p95_rate5m[1d] offset 30m)
    """,
    comment="The median of the stage's own p95 over the day that ended half an hour ago.",
)

STAGE_LATENCY_REGRESSED = _regressions.alert(
    "StageLatencyRegressed",
    "A stage is much slower than it was.",
    Rule(
        severity="warning",
        wait="16m",
        when="A stage with no objective has <<slowdown_factor>> times its p95 of the past day",
        comment="Multiplying a few microseconds is noise, so the p95 must also have grown by enough.",
        expr="""
            stage:gpuvitals_stage_duration_seconds:p95_rate5m
              / stage:gpuvitals_stage_duration_seconds:median1d_p95_rate5m > <<slowdown_factor>>
            and stage:gpuvitals_stage_duration_seconds:p95_rate5m
              - stage:gpuvitals_stage_duration_seconds:median1d_p95_rate5m > <<slowdown_seconds>>
            and stage:gpuvitals_stage_items:rate5m > <<items_per_second>>
            unless ignoring (objective) gpuvitals_stage_objective_seconds
        """,
        unless=UNLESS_ITS_CAUSE_PAGES["stage"],
        description="""
            Stage {{ $labels.stage }} of {{ $labels.pipeline }} on {{ $labels.instance }}: the p95
            is {{ $value | printf "%.1f" }} times that of the past day.
        """,
        next_step="See what changed when it rose: a release, the inputs or the node.",
    ),
    limits=[
        Limit("slowdown_factor", 2, "The p95, against its median of the past day", "5m"),
        Limit("slowdown_seconds", 0.005, "How much the p95 must also have grown", "5m"),
        Limit("items_per_second", 0.2, "The traffic above which a stage is judged", "5m"),
    ],
    annotations={"verdict": VERDICT},
    dashboard=STAGE_DASHBOARD,
    not_judged="Only Prometheus has the hours of history for that.",
)
