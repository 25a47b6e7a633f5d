"""The diagnosis"""

from gpuvitals.catalog.labels import RankLabels
from gpuvitals.catalog.metric import FRACTION, Group
from gpuvitals.catalog.pipelines import PIPELINE

_verdict = Group("diagnosis", PIPELINE)
BOTTLENECK = _verdict.gauge(
    "pipeline_bottleneck",
    "1, with the stage that limits the pipeline, or (untimed), and what bounds it: cpu, io, gpu, memory, contention. Absent when nothing is saturated.",
    "stage",
    "bound",
)
UNKNOWN = _verdict.gauge(
    "pipeline_verdict_unknown",
    "1 while there is too little evidence to name a bottleneck, or to say that there is none. Absent otherwise.",
)
UNTIMED = _verdict.gauge(
    "pipeline_untimed_ratio",
    "The share of the program's working time that is in no stage. Absent without stack samples.",
    valid=FRACTION,
)
CODE_INFO = _verdict.gauge(
    "pipeline_code_info",
    "1, with the line that takes most of the bottleneck's time, and the library function that it calls. A pipeline has one such series at most.",
    "stage",
    "function",
    "file",
    "line",
    "calls",
)
FORECAST_SPEEDUP = _verdict.gauge(
    "pipeline_forecast_speedup",
    "The throughput that the advised workers should give, as a multiple of today's, with the stage that would limit it then.",
    "stage",
    "then",
)
FORECAST_WORKERS = _verdict.gauge(
    "pipeline_forecast_workers", "The number of workers that the forecast is for.", "stage", "then"
)
TAIL_EXCESS = _verdict.counter(
    "pipeline_tail_excess_seconds_total",
    "The time that slow items took beyond the usual item's, by cause: queue, input, compute, wait, gc, contention, gpu, allocator, unknown.",
    "cause",
)
TAIL_INFO = _verdict.gauge(
    "pipeline_tail_info",
    "1, with the cause of the slow items' extra time, where it fell, and the line that took most of it. Absent without a tail. A pipeline has one such series at most.",
    "cause",
    "stage",
    "queue",
    "function",
    "file",
    "line",
)
SLOW_RANK = Group("diagnosis", RankLabels._fields).gauge(
    "rank_slow_ratio",
    "The share of each step that the job loses to this rank, by a comparison with the other ranks on its node. The cause is loader, code, cores, gpu_clock or gpu_link. Absent for a rank that holds nobody up.",
    "cause",
    valid=FRACTION,
)
