"""Queries about pipelines."""

from dashboards.kit.promql import GPU_ID, NODES, Scope, first_of, labelled, max_by, sum_by, worded
from dashboards.kit.targets import unscraped
from gpuvitals.catalog import Metric, diagnosis, gpu, pipelines
from gpuvitals.catalog.alerts.job import GPU_STARVED

PIPELINE = NODES.narrowed('owner="$owner"', 'pipeline="$pipeline"')
"""All its variants."""
FLOW = PIPELINE.narrowed('variant=~"$variant"')
NO_END_TO_END = "No item was timed with begin() and end()"
NO_QUEUES = "No queue is watched"
SATURATED = GPU_STARVED["saturation_ratio"]
ITS_NODES = f"({FLOW.in_range(pipelines.PIPELINE_PROCESSES)} > 0)"
"""Those that ran the pipeline at some time in the range."""
LOST_NODES = unscraped(NODES, ITS_NODES)
CLOCK_SHARE = " / ".join(NODES(metric, 'clock="sm"') for metric in (gpu.CLOCK, gpu.CLOCK_MAX))
"""Each GPU's SM clock, against its maximum."""


def at_work(scope: Scope, seconds: Metric) -> str:
    """A rate outlives its series, so it counts only where the stage still has workers."""
    return f"({scope.rate(seconds)} and {scope(pipelines.STAGE_WORKERS)} > 0)"


def saturation() -> str:
    busy = sum_by("stage", at_work(FLOW, pipelines.STAGE_BUSY))
    # A rate is an estimate, and can come out a little over what the workers can do.
    return f"clamp_max({busy} / ({sum_by('stage', FLOW(pipelines.STAGE_WORKERS))} > 0), 1)"


def queue_total(metric: Metric, *, bounded: bool = False) -> str:
    """By queue. Nodes' own queues add up; a watched one, such as a broker's, counts once."""
    watched = FLOW(pipelines.QUEUE_INFO, 'scope="watched"')
    each = f"({FLOW(metric)} and {FLOW(pipelines.QUEUE_CAPACITY)})" if bounded else FLOW(metric)
    own = sum_by("queue", f"{each} unless on (instance, variant, queue) {watched}")
    return f"({own} or {max_by('queue', each)})"


def bottlenecks(scope: Scope, by: str, running: str) -> str:
    """Each group of `running`, with its commonest verdict in the label `limit`."""
    verdicts = f"count by ({by}, stage, bound) ({scope(diagnosis.BOTTLENECK)})"
    commonest = worded("limit", "{stage} ({bound})", f"topk by ({by}) (1, {verdicts})")
    return f"({first_of(commonest, labelled('limit', 'none found', running), on=by)})"


def used_gpus(expr: str) -> str:
    """Keeps the GPUs that a stage uses. A filter, not a join: many stages can share one."""
    return f"(({expr}) and on ({GPU_ID}) {FLOW(pipelines.STAGE_GPU_INFO)})"


def its_programs(expr: str) -> str:
    return f"({expr} and on (instance, owner, program) {FLOW(pipelines.STAGE_INFO)})"


def its_hosts(expr: str) -> str:
    return f"({expr} and on (instance) {FLOW(pipelines.PIPELINE_PROCESSES)})"
