"""Runs `nvidia-smi -q -x`, and reads its XML."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

# nvidia-smi prints some warnings around the document.
_DOCUMENT = re.compile(r"<nvidia_smi_log\b.*</nvidia_smi_log>", re.DOTALL)
# A program chooses its own name, which could break the XML, and no reading depends on it.
_PROCESS_NAME = re.compile(r"(?<=<process_name>).*?(?=</process_name>)", re.DOTALL)
_NO_VALUE = re.compile(r"|\[?(N/A|Not Supported|Insufficient Permissions|.*deprecated)\]?", re.I)
_QUANTITY = re.compile(r"P?(-?\d+(?:\.\d+)?) ?(\S*)")
_UNITS = {
    "": 1,
    "x": 1,
    "C": 1,
    "W": 1,
    "%": 0.01,
    "MHz": 1e6,
    "us": 1e-6,
    "KB/s": 1024,
    "MiB": 2**20,
}
_WORDS = {
    **dict.fromkeys(("Disabled", "No", "Not Active", "None", "Success"), 0),
    **dict.fromkeys(("Enabled", "Yes", "Active"), 1),
    "Not Started": 1,
    "In Progress": 2,
    "Completed": 3,  # the fabric's state
    "Reset": 1,
    "Reboot": 2,
    "Drain P2P": 3,
    "Drain and Reset": 4,  # the recovery action
}
# Elements that repeat, and the child that tells them apart.
_KEYED_BY = {"mig_device": "gpu_instance_id", "process_info": "pid"}
LONG_LISTS = frozenset({"supported_clocks", "accounted_processes"})
"""They hold no reading, and can be most of the document."""


class CannotCheck(Exception):
    """The message is one sentence that says why."""


class SmiReport(NamedTuple):
    root: Element
    gpus: list[dict[str, str]]
    """Each GPU's values that are not N/A, by path: `temperature/gpu_temp`."""
    failure: str = ""
    """A sentence, if nvidia-smi printed all this and still failed, as for a corrupt infoROM."""


def run(seconds: float) -> SmiReport:
    if not (program := shutil.which("nvidia-smi")):
        raise CannotCheck("nvidia-smi is not on PATH.")
    try:
        process = subprocess.Popen(
            [program, "-q", "-x"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )
    except OSError as error:
        raise CannotCheck(f"{program} cannot be run: {error.strerror}.") from error
    try:
        output, complaints = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        raise CannotCheck(f"nvidia-smi did not end within {seconds:.0f} s.") from None
    finally:
        # Do not wait for it, because a process that is stuck in the driver does not die.
        process.kill()
    document, failure = _DOCUMENT.search(output), ""
    if process.returncode:
        said = complaints.strip() or _DOCUMENT.split(output)[-1].strip() or "no message"
        failure = f"nvidia-smi failed with status {process.returncode}: {said.splitlines()[0]:.200}"
    if document:
        return parse(document[0])._replace(failure=failure)
    raise CannotCheck(
        failure or "nvidia-smi's output cannot be read: it has no whole nvidia_smi_log element."
    )


def parse(document: str) -> SmiReport:
    try:
        root = ElementTree.fromstring(_PROCESS_NAME.sub("", document))
    except ElementTree.ParseError as error:
        raise CannotCheck(f"nvidia-smi's output cannot be read: {error}.") from error
    shared = {"driver_version": version} if (version := root.findtext("driver_version")) else {}
    gpus = [
        shared | {path: text for path, element in leaves(gpu) if (text := value_of(element))}
        for gpu in root.iterfind("gpu")
    ]
    if not gpus:
        raise CannotCheck("nvidia-smi lists no GPU.")
    if not any("uuid" in gpu or "pci/pci_bus_id" in gpu for gpu in gpus):
        raise CannotCheck("nvidia-smi's output cannot be read: no GPU has a UUID or a bus id.")
    return SmiReport(root, gpus)


def leaves(parent: Element, prefix: str = "") -> Iterator[tuple[str, Element]]:
    for child in parent:
        key = (
            child.findtext(_KEYED_BY[child.tag], "").strip()
            if child.tag in _KEYED_BY
            else child.tag
        )
        if child.tag in LONG_LISTS:
            continue
        if len(child):
            yield from leaves(child, f"{prefix}{key}/")
        else:
            yield prefix + key, child


def value_of(element: Element) -> str:
    """The element's text, or an empty string if nvidia-smi has no value for it."""
    text = (element.text or "").strip()
    return "" if _NO_VALUE.fullmatch(text) else text


def is_measure_or_state(text: str) -> bool:
    """Whether it is a known word or has a unit. A bare number may be a serial number."""
    return text in _WORDS or (" " in text and number(text) is not None)


def number(text: str) -> float | None:
    """In the base units of our metrics. None for a word that is new to us."""
    if (match := _QUANTITY.fullmatch(text)) and match[2] in _UNITS:
        return (float(match[1]) if "." in match[1] else int(match[1])) * _UNITS[match[2]]
    return _WORDS.get(text)
