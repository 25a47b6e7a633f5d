"""Why NVML or a GPU is down: the values of the label `reason`, and what to do about each."""

CRASHED = "crashed"
DRIVER_NOT_LOADED = "driver_not_loaded"
HUNG = "hung"
INITIALIZING = "initializing"
LIBRARY_NOT_FOUND = "library_not_found"
MEMORY = "memory"
MISSING = "missing"
NO_PERMISSION = "no_permission"
OPERATING_SYSTEM = "operating_system"
RELEASED = "released"
UNKNOWN_ERROR = "unknown_error"
WORKER_FAILED = "worker_failed"
NO_ACCESS = "unknown_error_recreate_container"
OUR_OWN = (
    NO_PERMISSION,
    OPERATING_SYSTEM,
    MEMORY,
    "insufficient_resources",
    "function_not_found",
    WORKER_FAILED,
)
"""These keep us from reading, and say nothing of the driver: no node should be drained for them."""
A_CONTAINERS_OWN = (LIBRARY_NOT_FOUND, NO_ACCESS)
"""On a host these are faults. A container can have them while the others use the GPUs well."""

# Why a GPU that NVML should list is missing.
FAILED_TO_START = "failed_to_start"
CRITICAL_XID = "critical_xid"
NOT_ON_THE_BUS = "not_on_the_bus"
NOT_LISTED = "not_listed"

_ADVICE = {
    LIBRARY_NOT_FOUND: "install the NVIDIA driver, or give the container the NVIDIA runtime",
    DRIVER_NOT_LOADED: "load the nvidia kernel module. If it is loaded, look for /dev/nvidiactl",
    "version_mismatch": "the library and the kernel module differ: reload the module, or reboot",
    NO_ACCESS: "a container has lost its devices: recreate it; on a host, look for an Xid",
    HUNG: "look for an Xid in the kernel log",
    NO_PERMISSION: "let the exporter's user open /dev/nvidia*",
    OPERATING_SYSTEM: "let the exporter's cgroup or container use /dev/nvidia*",
    MEMORY: "raise the exporter's memory limit",
    CRASHED: "read the library's stack in the exporter's log",
    WORKER_FAILED: "read the exporter's log",
}


def advice(reason: str) -> str:
    return _ADVICE.get(reason, "see docs/faults.md")
