"""Pipelines, stages and queues"""

from gpuvitals.catalog.labels import (
    DeviceLabels,
    PipelineLabels,
    ProgramLabels,
    QueueLabels,
    StageLabels,
)
from gpuvitals.catalog.metric import FLAG, Group

PIPELINE = PipelineLabels._fields

_pipeline = Group("pipelines", PIPELINE)
PIPELINE_PROCESSES = _pipeline.gauge(
    "pipeline_processes", "Live processes that take part; 0 once the job has ended."
)
PIPELINE_UNABLE_TO_REPORT = _pipeline.gauge(
    "pipeline_processes_unable_to_report",
    "Live processes that cannot write all their counts because the segment folder is full. Absent if there are none.",
)
PIPELINE_OVER_LIMIT = _pipeline.gauge(
    "pipeline_over_limit",
    "Present while live series are refused at a limit, for the pipeline that has the most of that kind (pipeline, stage, queue). The value is how many it has.",
    "kind",
)
PIPELINE_DURATION = _pipeline.histogram(
    "pipeline_duration_seconds", "End-to-end latency, from begin() to end()."
)
PIPELINE_ITEMS = _pipeline.counter(
    "pipeline_items_total",
    "Items that have ended: the histogram's count, however Prometheus stores it.",
)
PIPELINE_OVERFLOW = _pipeline.counter(
    "pipeline_overflow_total", "Items slower than the top classic bucket edge."
)
PIPELINE_OBJECTIVE = _pipeline.gauge(
    "pipeline_objective_seconds", "The declared end-to-end objective: p95, p99.", "objective"
)
PIPELINE_OVER_OBJECTIVE = _pipeline.counter(
    "pipeline_over_objective_total",
    "Items slower than the objective, counted exactly.",
    "objective",
)

_stage = Group("pipelines", StageLabels._fields)
STAGE_INFO = _stage.gauge(
    "stage_info",
    "1 for each program that runs the stage. The role is work, loader (the wait in iterate) or step (its loop body); under run also fetch, checkpoint, handler or task.",
    "program",
    "role",
)
STAGE_GPU_INFO = _stage.gauge(
    "stage_gpu_info", "1 for each GPU that the stage uses.", *DeviceLabels._fields
)
STAGE_DURATION = _stage.histogram(
    "stage_duration_seconds", "Time that an item spends in the stage."
)
STAGE_ITEMS = _stage.counter(
    "stage_items_total",
    "Items that have left the stage, failed ones too: the histogram's count, however Prometheus stores it.",
)
STAGE_OVERFLOW = _stage.counter(
    "stage_overflow_total", "Items slower than the top classic bucket edge."
)
STAGE_ERRORS = _stage.counter("stage_errors_total", "Items that left the stage with an exception.")
STAGE_OBJECTIVE = _stage.gauge(
    "stage_objective_seconds", "The declared objective: p95, p99.", "objective"
)
STAGE_OVER_OBJECTIVE = _stage.counter(
    "stage_over_objective_total", "Items slower than the objective, counted exactly.", "objective"
)
STAGE_WORKERS = _stage.gauge("stage_workers", "Workers, over all live processes.")
STAGE_THREADS_ENDED = _stage.gauge(
    "stage_threads_ended",
    "1 if its processes live, but every thread that has run the stage has ended. Absent otherwise.",
    valid=FLAG,
)
STAGE_IN_FLIGHT = _stage.gauge("stage_in_flight", "Items in the stage now.")
STAGE_OLDEST_IN_FLIGHT = _stage.gauge(
    "stage_oldest_in_flight_seconds", "How long the oldest unfinished item has been in the stage."
)
STAGE_BUSY = _stage.counter(
    "stage_busy_seconds_total",
    "Wall time in the stage, unfinished items included. Its rate divided by the number of workers is the saturation.",
)
STAGE_CPU = _stage.counter("stage_cpu_seconds_total", "The part of the wall time spent on a CPU.")
STAGE_CORE_WAIT = _stage.counter(
    "stage_core_wait_seconds_total",
    "The part of the wall time spent ready to run, waiting for a core.",
)
STAGE_OFF_CPU = _stage.counter(
    "stage_off_cpu_seconds_total",
    "The part of the wall time spent asleep: on I/O, a GPU, a lock or the GIL.",
)

_queue = Group("pipelines", QueueLabels._fields)
QUEUE_INFO = _queue.gauge(
    "queue_info",
    "1, with the stages at each end. The scope is private (adds up over processes), shared (counts once on a host) or watched (counts once anywhere).",
    "producer",
    "consumer",
    "scope",
)
QUEUE_DEPTH = _queue.gauge("queue_depth", "Items in the queue.")
QUEUE_DEPTH_PEAK = _queue.gauge(
    "queue_depth_peak", "The most items in the queue in the last minute."
)
QUEUE_CAPACITY = _queue.gauge(
    "queue_capacity", "The most items that fit. Absent for an unbounded queue."
)
QUEUE_PUT_BLOCKED = _queue.counter(
    "queue_put_blocked_seconds_total",
    "Time blocked in put (back-pressure), unfinished waits included.",
)
QUEUE_GET_BLOCKED = _queue.counter(
    "queue_get_blocked_seconds_total",
    "Time blocked in get (starvation), unfinished waits included.",
)

_loader = Group("pipelines", (*PIPELINE, "loader"))
LOADER_BATCHES = _loader.counter(
    "loader_batches_total",
    "Batches from one DataLoader. A program's loaders are numbered in the order of their first use.",
)
LOADER_WAIT = _loader.counter(
    "loader_wait_seconds_total", "Time that loops waited for its batches."
)
LOADER_FIRST_WAIT = _loader.counter(
    "loader_first_batch_seconds_total",
    "The part of that wait that was for the first batch of a pass.",
)
LOADER_STEP = _loader.counter(
    "loader_step_seconds_total", "Time in the steps that follow its batches."
)
LOADER_WORKERS = _loader.gauge("loader_workers", "Its num_workers, over all live processes.")
LOADER_LENGTH = _loader.gauge(
    "loader_pass_batches",
    "Batches in one pass. Absent for a stream, or a sampler that is not PyTorch's.",
)
LOADER_TRAINS = _loader.gauge(
    "loader_trains",
    "1 if its steps train a model, 0 if it is read with gradients off. Absent if neither was seen.",
    valid=FLAG,
)

_route = Group("pipelines", (*PIPELINE, "method", "route"))
ROUTE_REQUESTS = _route.counter(
    "route_requests_total",
    "Requests that have ended. The route is a template, (unmatched), or (other) past 64 of them.",
)
ROUTE_FAILURES = _route.counter(
    "route_failures_total", "Requests that raised, or had a status of 500 or more."
)
ROUTE_SECONDS = _route.counter("route_seconds_total", "Time in those requests.")

_program = Group("pipelines", ProgramLabels._fields)
PROGRAM_PROCESSES = _program.gauge("program_processes", "Live processes of the program.")
PROGRAM_CORES = _program.gauge(
    "program_cores_allowed",
    "Cores that the program may use, by its affinity and its cgroup's limit.",
)
PROGRAM_CPU = _program.counter("program_cpu_seconds_total", "CPU time of the program's processes.")
PROGRAM_CPU_THROTTLED = _program.counter(
    "program_cpu_throttled_seconds_total",
    "Time that the program's cgroup was held back by its CPU limit.",
)
PROGRAM_GIL_WAIT = _program.gauge(
    "program_gil_wait_ratio",
    "Share of recent probes that found the GIL taken, in the worst process.",
    valid=(0, 1),
)
PROGRAM_CONTEXT_SWITCHES = _program.counter(
    "program_context_switches_total", "Context switches: voluntary, involuntary.", "kind"
)
PROGRAM_RESIDENT = _program.gauge(
    "program_resident_memory_bytes", "Resident memory of the program's processes."
)

_reader = Group("pipelines")
SEGMENTS = _reader.gauge("segments", "Segments that are being read.")
SEGMENT_FOLDER_FULL = _reader.gauge(
    "segment_folder_full", "1 if the segment folder's file system has no room left.", valid=FLAG
)
SEGMENTS_SKIPPED = _reader.counter(
    "segments_skipped_total", "Files in the segment folder that were not read, and why.", "reason"
)
CLIENT_DROPPED = _reader.counter(
    "client_dropped_total",
    "Observations, readings and series that were dropped as invalid or over a limit.",
    "owner",
    "reason",
)
