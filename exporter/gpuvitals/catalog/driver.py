"""The driver, and our use of it"""

from gpuvitals.catalog.gpu import GPU
from gpuvitals.catalog.metric import FLAG, Group

_nvml = Group()
NVML_UP = _nvml.gauge("nvml_up", "1 while NVML is initialised and answers.", valid=FLAG)
NVML_ERROR = _nvml.gauge(
    "nvml_error",
    "1, with the reason, while NVML is down: driver_not_loaded, library_not_found, version_mismatch and others.",
    "reason",
)
NVML_STALLED_FIRST = Group(None, GPU).gauge(
    "nvml_stalled_first",
    "1, while the whole driver hangs, for the GPU that stopped before the others.",
)
NVML_INFO = _nvml.gauge(
    "nvml_info",
    "1, with the versions of the driver, of its library and of the CUDA that it supports.",
    "driver_version",
    "library_version",
    "cuda_version",
)
NVML_GPUS = _nvml.gauge("nvml_gpus", "GPUs that NVML counts (Count).")
NVML_GPUS_AWAITED = _nvml.gauge(
    "nvml_gpus_awaited",
    "GPUs that are still being opened, as on a slow driver. Absent when there are none.",
)
NVML_RELEASED = _nvml.gauge(
    "nvml_released", "1 while NVML is closed on request, by gpuvitals release.", valid=FLAG
)
NVML_CALLS = _nvml.counter("nvml_calls_total", "Calls made to NVML.")
NVML_CALL_ERRORS = _nvml.counter(
    "nvml_call_errors_total",
    "NVML calls that failed, other than probes for support.",
    "call",
    "error",
)
NVML_FALLBACK = Group(None, GPU).gauge(
    "nvml_fallback",
    "1 for each reading that comes from a deprecated or fallback call.",
    "reading",
    "call",
)
WORKER_RESTARTS = _nvml.counter(
    "nvml_worker_restarts_total", "Replacements of the process that calls NVML.", "reason"
)
READINGS_DROPPED = _nvml.counter(
    "nvml_readings_dropped_total",
    "Impossible values that the driver gave, and that were not served.",
    "metric",
)
