"""The exporter itself"""

from gpuvitals.catalog.metric import FLAG, Group

_own = Group()
BUILD_INFO = _own.gauge(
    "build_info",
    "1, with our version. Only the demo has the label simulated.",
    "version",
    "python_version",
    "simulated",
)
START_TIME = _own.gauge("start_timestamp_seconds", "When the exporter started.")
LAST_REFRESH = _own.gauge(
    "last_refresh_timestamp_seconds", "When the snapshot that is being served was taken."
)
REFRESH_INTERVAL = _own.gauge("refresh_interval_seconds", "The value of --collect.interval.")
COLLECTOR_SUCCESS = _own.gauge(
    "collector_success",
    "1 if the collector's last run worked. An unsupported reading is no failure.",
    "collector",
    valid=FLAG,
)
COLLECTOR_DURATION = _own.gauge(
    "collector_duration_seconds", "How long the collector's last run took.", "collector"
)
NVML_CALL_DURATION = _own.gauge(
    "nvml_call_duration_seconds",
    "Mean time of the last 32 NVML calls to the slowest GPU that is not down, with waits for a turn and less the longest.",
)
CPU = _own.counter(
    "process_cpu_seconds_total", "Our own CPU time, by process: exporter, worker.", "process"
)
RESIDENT_MEMORY = _own.gauge(
    "process_resident_memory_bytes", "Our own resident memory, by process.", "process"
)
NODE_CONDITION_UP = _own.gauge(
    "node_condition_up",
    "With --kubernetes.node-condition: 1 if the last try to keep the condition and post its events worked.",
    valid=FLAG,
)
NODE_CONDITION_ERRORS = _own.counter(
    "node_condition_errors_total", "With --kubernetes.node-condition: tries that failed."
)
