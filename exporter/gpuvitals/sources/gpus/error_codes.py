"""Turns NVML's return codes into values of the label `reason`."""

from gpuvitals.catalog.reasons import NO_ACCESS, UNKNOWN_ERROR
from gpuvitals.nvml.library import Code

_NAMES = {code.value: code.name.lower() for code in Code} | {
    Code.GPU_IS_LOST: "lost",
    Code.LIB_RM_VERSION_MISMATCH: "version_mismatch",
    Code.UNKNOWN: UNKNOWN_ERROR,
}


def gpu_reason(code: int) -> str:
    return _NAMES.get(code, f"error_{code}")


def driver_reason(code: int) -> str:
    """The reason for a failure of NVML as a whole.

    UNKNOWN gets a reason of its own, because it is the only code that a container sees after
    `systemctl daemon-reload` has cut it off from its devices.
    """
    return NO_ACCESS if code == Code.UNKNOWN else gpu_reason(code)
