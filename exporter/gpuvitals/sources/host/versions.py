"""Which kernel module is loaded, and whether the installed library goes with it."""

import os
import platform
import re

from gpuvitals.catalog import driver, host
from gpuvitals.settings import Settings
from gpuvitals.sources.files import read_text
from gpuvitals.sources.source import Draft

_LIBRARY = "libnvidia-ml.so.1"
_LIBRARY_FOLDERS = (f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64", "/usr/lib")
_VERSION = re.compile(r"\b\d{3,}\.\d+(?:\.\d+)?\b")


def read_driver(settings: Settings, nvml: Draft, draft: Draft) -> None:
    if os.path.isdir(modules := f"{settings.sysfs}/module"):
        draft.set(host.NOUVEAU_LOADED, (), int(os.path.isdir(f"{modules}/nouveau")))
    module = _version_in(
        read_text(f"{modules}/nvidia/version")
        or read_text(f"{settings.procfs}/driver/nvidia/version")
    )
    # The machine's own library says nothing about a simulated driver.
    library = ("" if settings.simulation else _installed_library()) or _loaded_library(nvml)
    if module or library:
        draft.set(host.DRIVER_INFO, (module, library), 1)
    if ("version_mismatch",) in nvml.family(driver.NVML_ERROR):
        draft.set(host.DRIVER_MISMATCH, (), 1)
    elif module and library:
        draft.set(host.DRIVER_MISMATCH, (), int(module != library))


def _installed_library() -> str:
    """The version that a new process would load. After an upgrade it differs from ours."""
    for folder in (*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *_LIBRARY_FOLDERS):
        if folder and os.path.exists(path := f"{folder}/{_LIBRARY}"):
            return _version_in(os.path.basename(os.path.realpath(path)))
    return ""


def _loaded_library(nvml: Draft) -> str:
    """NVML's version is CUDA's major number and then the driver's version, as in 13.590.48.01."""
    for labels in nvml.family(driver.NVML_INFO):
        return _version_in(driver.NVML_INFO.label("library_version", labels))
    return ""


def _version_in(text: str) -> str:
    found = _VERSION.search(text)
    return found[0] if found else ""
