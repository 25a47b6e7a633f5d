"""Why NVML or a GPU is down: the values of the label `reason`, and what to do about each."""

CRASHED = "crashed"
HUNG = "hung"
INITIALIZING = "initializing"
LIBRARY_NOT_FOUND = "library_not_found"
MISSING = "missing"
NO_PERMISSION = "no_permission"
RELEASED = "released"
UNKNOWN_ERROR = "unknown_error"
WORKER_FAILED = "worker_failed"
NO_ACCESS = "unknown_error_recreate_container"
OUR_OWN = (NO_PERMISSION, WORKER_FAILED)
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
    "driver_not_loaded": "load the nvidia kernel module",
    "version_mismatch": "the library and the kernel module differ: reload the module, or reboot",
    NO_ACCESS: "a container has lost its devices: recreate it; on a host, look for an Xid",
    HUNG: "look for an Xid in the kernel log",
    NO_PERMISSION: "let the exporter's user open /dev/nvidia*",
    CRASHED: "read the library's stack in the exporter's log",
    WORKER_FAILED: "read the exporter's log",
}


def advice(reason: str) -> str:
    return _ADVICE.get(reason, "see docs/faults.md")
