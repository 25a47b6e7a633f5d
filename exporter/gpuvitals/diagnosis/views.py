"""Adds to a verdict its tail and the figures of each stage and queue, for people to look at."""

from collections.abc import Sequence
from dataclasses import replace

from gpuvitals.catalog import Metric, pipelines
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.report import Latency, QueueView, StageView, Verdict
from gpuvitals.diagnosis.tail import find_slow_items
from gpuvitals.diagnosis.window import Window
from gpuvitals.histogram import Histogram
from gpuvitals.snapshot import Labels

_ORDER = {"handler": -1, "task": -1, "loader": 1, "step": 2, "checkpoint": 3}


def with_views(
    verdict: Verdict, judged: Window, whole: Window, config: AlertConfig, *, live: bool = True
) -> Verdict:
    """Loads come from the window that was judged; tails and errors need the whole one."""
    pipeline = verdict.key
    loads = load.measure_stages(judged, pipeline, config)
    stages = tuple(
        StageView(
            stage=stage.name,
            role=stage.role,
            workers=_whole_number(stage.workers),
            saturation=stage.saturation if stage.workers and judged.seconds else None,
            in_flight=stage.busy,
            split=stage.split,
            items_per_second=judged.rate(pipelines.STAGE_ITEMS, stage.labels) or 0.0,
            errors=round(whole.gained(pipelines.STAGE_ERRORS, stage.labels)),
            latency=_latency(whole.observed(pipelines.STAGE_DURATION, stage.labels)),
            objectives=objectives(whole, pipelines.STAGE_OBJECTIVE, stage.labels),
            gpus=tuple(device.mig_uuid or device.uuid for device in stage.devices),
        )
        for stage in _in_flow_order(loads)
    )
    queues = tuple(
        QueueView(
            queue=queue.name,
            producer=queue.producer or None,
            consumer=queue.consumer or None,
            depth=_whole_number(judged.now.value(pipelines.QUEUE_DEPTH, *pipeline, queue.name)),
            capacity=_whole_number(queue.capacity),
        )
        for queue in load.measure_queues(judged, pipeline, config)
    )
    running = not live or whole.now.value(pipelines.PIPELINE_PROCESSES, *pipeline)
    slow = find_slow_items(whole, pipeline, as_of_last_item=not live) if running else None
    return replace(
        verdict,
        tail=slow.tail(verdict.bottleneck) if slow else None,
        latency=_latency(whole.observed(pipelines.PIPELINE_DURATION, pipeline)),
        objectives=objectives(whole, pipelines.PIPELINE_OBJECTIVE, pipeline),
        stages=stages,
        queues=queues,
        loaders=tuple(load.measure_loaders(judged, pipeline, load.loops(loads))),
    )


def _in_flow_order(stages: Sequence[load.StageLoad]) -> list[load.StageLoad]:
    """As declared, except that a stage follows those that feed it, and the step comes last."""
    by_name = {stage.name: stage for stage in stages}
    ordered: list[load.StageLoad] = []
    for stage in sorted(stages, key=lambda stage: _ORDER.get(stage.role, 0)):
        # Not by recursion, since a chain may be longer than Python's recursion limit.
        path = [(stage, iter(stage.inputs))] if by_name.pop(stage.name, None) else []
        while path:
            queue = next(path[-1][1], None)
            if queue is None:
                ordered.append(path.pop()[0])
            elif producer := by_name.pop(queue.producer, None):
                path.append((producer, iter(producer.inputs)))
    return ordered


def _latency(observed: Histogram | None) -> Latency | None:
    if observed is None or not (count := observed.observations):
        return None
    p50, p95, p99 = (observed.quantile(share) or 0.0 for share in (0.5, 0.95, 0.99))
    return Latency(count, observed.sum / count, p50, p95, p99)


def objectives(window: Window, metric: Metric, labels: Labels) -> dict[str, float]:
    found = {
        metric.label("objective", key): window.last(metric, key)
        for key in window.under(metric, labels)
    }
    return {name: seconds for name, seconds in sorted(found.items()) if seconds is not None}


def _whole_number(value: float | None) -> int | None:
    return None if value is None else round(value)
