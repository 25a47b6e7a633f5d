"""Xid and SXid errors"""

from typing import Literal, NamedTuple

from gpuvitals.catalog.gpu import GPU
from gpuvitals.catalog.metric import FLAG, Group

_gpu = Group("xid", GPU)
XID_ERRORS = _gpu.counter(
    "gpu_xid_errors_total",
    "Xid errors, from NVML events and the kernel log. The series outlive a lost GPU.",
    "xid",
)
XID_LAST_SEEN = _gpu.gauge(
    "gpu_xid_last_timestamp_seconds", "When this Xid was last seen on this GPU.", "xid"
)
XID_LAST_FATAL = _gpu.gauge(
    "gpu_xid_last_fatal_timestamp_seconds",
    "When the kernel log last called this Xid fatal on this GPU.",
    "xid",
)
XID_ACKNOWLEDGED = _gpu.gauge(
    "gpu_xid_acknowledged_timestamp_seconds",
    "When gpuvitals ack was last run for this GPU's Xids. Earlier ones raise no alert.",
)

_switch = Group("xid", ("pci_address",))
SXID_ERRORS = _switch.counter(
    "nvswitch_sxid_errors_total",
    "SXid errors of an NVSwitch, from the kernel log: fatal, non_fatal.",
    "sxid",
    "kind",
)
SXID_LAST_SEEN = _switch.gauge(
    "nvswitch_sxid_last_timestamp_seconds",
    "When this SXid was last seen on this NVSwitch.",
    "sxid",
    "kind",
)
SXID_ACKNOWLEDGED = _switch.gauge(
    "nvswitch_sxid_acknowledged_timestamp_seconds",
    "When gpuvitals ack was last run for this NVSwitch's SXids. Earlier ones raise no alert.",
)

_node = Group("xid")
XID_INFO = _node.gauge(
    "xid_info",
    "1, with what an Xid means: its class (application, driver, hardware, unknown), its severity (critical, warning, info) and what to do.",
    "xid",
    "xid_name",
    "xid_class",
    "xid_severity",
    "xid_action",
)
XID_UNPLACED = _node.gauge(
    "xid_unplaced_last_timestamp_seconds",
    "When the kernel last logged this Xid for a PCI address at which NVML has shown no GPU.",
    "pci_address",
    "xid",
)
KERNEL_LOG_READABLE = _node.gauge(
    "kernel_log_readable",
    "1 if the kernel log can be read; some Xids appear only there.",
    valid=FLAG,
)


class Meaning(NamedTuple):
    name: str
    kind: Literal["application", "driver", "hardware", "unknown"]
    severity: Literal["critical", "warning", "info"]
    action: str


_DEBUG = "Restart the application and debug it"
_CHECK_CUDA = "Restart the application and check its use of CUDA"
_RESTART = "Restart the application"
_RESET = "Reset the GPU"
_IF_REPEATED = "None; contact support if it repeats"
_NOT_URGENT = "Nothing urgent; tell support"
_NVLINK = "Read the kernel log's text; reset the GPU if it says fatal"
_WITH_48 = "Follow the Xid 48 that comes with it"
_NEXT_RESET = "None; the next reset applies it"
_TELL_SUPPORT = "Check the GPU, and contact support if it repeats"

_COPY_ENGINES = (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136))
_VIDEO_DECODERS = (68, 83, 84, 88, 89, 96, 97, 98)
_JPEG_DECODERS = (82, *range(99, 106))
SEVERITY_IN_TEXT = range(144, 151)
"""For these, only the kernel log's text says whether the error is fatal."""
RECOVERY_ACTION_CHANGED = 154
FALLEN_OFF_THE_BUS = 79
CONTAINED_MEMORY_ERROR = 94

# docs/xid.md says where the names and actions come from. The classes and severities are ours.
# fmt: off
MEANINGS: dict[int, Meaning] = {
    8: Meaning("GPU stopped processing", "driver", "warning", _RESTART),
    11: Meaning("Bad command stream", "application", "warning", _CHECK_CUDA),
    13: Meaning("Graphics engine exception", "application", "warning", _DEBUG),
    25: Meaning("Illegal command stream", "application", "warning", _CHECK_CUDA),
    31: Meaning("Memory page fault", "application", "warning", _DEBUG),
    32: Meaning("Corrupt command stream", "application", "warning", _CHECK_CUDA),
    37: Meaning("Driver firmware error", "driver", "info", "None; check the use of CUDA if it repeats"),
    38: Meaning("Driver firmware error", "driver", "info", _IF_REPEATED),
    **dict.fromkeys(_COPY_ENGINES, Meaning("Copy engine exception", "driver", "warning", _RESTART)),
    43: Meaning("Channel stopped", "application", "info", "None"),
    44: Meaning("Context switch fault", "driver", "info", _IF_REPEATED),
    45: Meaning("Cleanup after an earlier error", "application", "info", "Follow the Xid before it; if it repeats alone, restart Fabric Manager"),
    46: Meaning("GPU timeout", "driver", "critical", _RESET),
    48: Meaning("Double-bit ECC error", "hardware", "critical", "Drain and reset the GPU; with no Xid 63 or 64, run the field diagnostic"),
    54: Meaning("Auxiliary power missing", "hardware", "critical", "Check the power cables"),
    60: Meaning("Security engine exception", "driver", "warning", _RESTART),
    62: Meaning("Microcontroller halt", "driver", "critical", _RESET),
    63: Meaning("Row remap recorded", "hardware", "info", _NEXT_RESET),
    64: Meaning("Row remap failed", "hardware", "critical", "Reset the GPU and contact support"),
    **dict.fromkeys((66, 67), Meaning("Illegal access by the driver", "driver", "info", _IF_REPEATED)),
    **dict.fromkeys(_VIDEO_DECODERS, Meaning("Video decoder exception", "driver", "warning", _RESTART)),
    69: Meaning("Graphics engine class error", "application", "warning", _CHECK_CUDA),
    74: Meaning("NVLink error", "hardware", "critical", _NVLINK),
    78: Meaning("vGPU failed to start", "driver", "warning", "Install matching host and guest drivers"),
    79: Meaning("Fallen off the bus", "hardware", "critical", "Reboot the host and contact support"),
    80: Meaning("Corrupt data sent to the GPU", "application", "warning", _CHECK_CUDA),
    **dict.fromkeys(_JPEG_DECODERS, Meaning("JPEG decoder exception", "driver", "warning", _RESTART)),
    **dict.fromkeys((86, 139), Meaning("Optical flow exception", "driver", "warning", _RESTART)),
    92: Meaning("High single-bit ECC error rate", "hardware", "info", _NOT_URGENT),
    93: Meaning("InfoROM wear limit", "hardware", "info", _NOT_URGENT),
    94: Meaning("Contained memory error", "hardware", "warning", _RESTART),
    95: Meaning("Uncontained memory error", "hardware", "critical", _RESET),
    **dict.fromkeys((106, 107), Meaning("Test message from the board", "driver", "info", "None")),
    109: Meaning("Context switch timeout", "driver", "critical", _RESET),
    110: Meaning("Security fault", "hardware", "critical", _RESET),
    119: Meaning("GSP timeout", "driver", "critical", _RESET),
    120: Meaning("GSP error", "driver", "critical", _RESET),
    121: Meaning("C2C link error", "hardware", "info", _NOT_URGENT),
    136: Meaning("Link training failed", "hardware", "critical", _RESET),
    137: Meaning("NVLink privilege error", "application", "info", "None; debug the application's peer accesses if it repeats"),
    140: Meaning("Unrecovered ECC error", "hardware", "critical", _RESET),
    141: Meaning("CUDA fast path error", "driver", "info", _IF_REPEATED),
    142: Meaning("Video encoder exception", "driver", "warning", "Restart the application and tell support"),
    143: Meaning("GPU initialisation error", "hardware", "critical", _RESET),
    **dict.fromkeys(SEVERITY_IN_TEXT, Meaning("NVLink 5 error", "hardware", "warning", _NVLINK)),
    151: Meaning("Key rotation error", "driver", "critical", "Restart the virtual machine"),
    152: Meaning("DLA memory fault", "driver", "info", _IF_REPEATED),
    153: Meaning("DLA timeout", "driver", "info", _IF_REPEATED),
    154: Meaning("Recovery action changed", "driver", "info", "Do what gpuvitals_gpu_recovery_action names"),
    155: Meaning("NVLink software-defined error", "hardware", "critical", _RESET),
    156: Meaning("Resource retired", "hardware", "critical", _RESET),
    157: Meaning("Resource retirement failed", "hardware", "info", _NOT_URGENT),
    158: Meaning("Fatal GPU timeout", "hardware", "critical", _RESET),
    159: Meaning("C2C protocol error", "hardware", "warning", "Restart the application; reset the GPU if it used unified memory"),
    160: Meaning("Memory channel marked for repair", "hardware", "info", "None; the next reboot applies it"),
    161: Meaning("No spare memory channel", "hardware", "info", _NOT_URGENT),
    162: Meaning("Power smoothing resumed", "hardware", "info", "None"),
    163: Meaning("Power smoothing stopped", "hardware", "info", _IF_REPEATED),
    164: Meaning("Power smoothing nearly worn out", "hardware", "info", _NOT_URGENT),
    165: Meaning("Power smoothing worn out", "hardware", "info", _NOT_URGENT),
    166: Meaning("NVLink encryption error", "hardware", "warning", _TELL_SUPPORT),
    167: Meaning("Fatal PCIe timeout", "hardware", "critical", _RESET),
    168: Meaning("Reduced memory capacity", "hardware", "warning", _TELL_SUPPORT),
    169: Meaning("Security engine halt", "hardware", "critical", _RESET),
    170: Meaning("Secure NVLink error", "hardware", "warning", _TELL_SUPPORT),
    171: Meaning("Uncorrectable DRAM error", "hardware", "info", _WITH_48),
    172: Meaning("Uncorrectable SRAM error", "hardware", "info", _WITH_48),
    173: Meaning("Fatal C2C link failure", "hardware", "critical", _RESET),
    175: Meaning("Memory subsystem error", "hardware", "critical", _RESET),
    176: Meaning("High rate of corrected PCIe errors", "hardware", "warning", "Have the card reseated if it repeats"),
    177: Meaning("Bank remap recorded", "hardware", "info", _NEXT_RESET),
    178: Meaning("Poisoned remote translation", "hardware", "warning", _TELL_SUPPORT),
    179: Meaning("C2C containment error", "hardware", "critical", _RESET),
    180: Meaning("Self-test error", "hardware", "warning", _TELL_SUPPORT),
    181: Meaning("C2C link training failed", "hardware", "critical", _RESET),
    182: Meaning("PCIe reset failed", "hardware", "critical", "Reboot the host"),
}
# fmt: on

_CRITICAL = {code for code, meaning in MEANINGS.items() if meaning.severity == "critical"}
STARTS_AT_ZERO = frozenset({11, 13, 25, 31, 32, 69, 94} | _CRITICAL)
"""The codes that we alert on: `increase()` would miss the first of a series that began at 1."""


def describe(code: int) -> Meaning:
    return MEANINGS.get(code) or Meaning(
        f"Xid {code}",
        "unknown",
        "warning",
        "Look the code up in NVIDIA's Xid catalog; it may be a fault of the GPU",
    )
