"""A file for a bug report: what NVML answered and what nvidia-smi said, with nobody named in it.

The first line gives the format. Then come the times of the calls, as comments, and the keys of a
state file for the NVML stand-in. nvidia-smi's XML is last, in comment lines that start with `#| `.

Of the XML we keep only the values that are compared, numbers with a unit, and known states such as
`Enabled`. An identifier that a later driver adds is therefore withheld too.

A replay gives each call's last answer or error. It does not imitate the time that the calls took.
"""

import copy
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from gpuvitals import __version__
from gpuvitals.catalog import driver, gpu, reasons
from gpuvitals.catalog.labels import VersionLabels
from gpuvitals.verify import nvidia_smi
from gpuvitals.verify.compare import compared_paths
from gpuvitals.verify.session import Session
from gpuvitals.verify.state_file import GpuState

FORMAT = 1
_XML_PREFIX = "#| "
# Any of these would end a value, start another line, or be expanded by the stand-in.
_UNSAFE = re.compile(r"[^ -~]|[#{]")
_PUBLIC_HEADINGS = ("driver_version", "cuda_version", "attached_gpus")


class _Anonymizer:
    """Gives each UUID and serial number an invented one, the same on both sides."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, str], int] = {}

    def __call__(self, key: str, text: str) -> str:
        if key not in ("uuid", "serial"):
            return _UNSAFE.sub("?", text)
        number = self._numbers.setdefault((key, text), len(self._numbers))
        if key == "serial":
            return f"{number:013}"
        return f"{'MIG' if text.startswith('MIG') else 'GPU'}-00000000-0000-4000-8000-{number:012x}"


def render(session: Session) -> str:
    anonymize = _Anonymizer()
    parts = _heading(session), _state(session, anonymize), _xml(session.report, anonymize)
    return "".join(f"{line}\n" for part in parts for line in part)


def _heading(session: Session) -> Iterator[str]:
    yield f"# gpuvitals capture, format {FORMAT}, by version {__version__}."
    yield "# It is a state file for the NVML stand-in. UUIDs and serial numbers are invented."
    yield f"# Result: {session.verification.status}"
    yield "# Each NVML call, with its count, its median seconds and its longest:"
    for each in session.verification.calls:
        yield f"#   {each.call} {each.count} {each.median_seconds:.6f} {each.longest_seconds:.6f}"


def _state(session: Session, anonymize: _Anonymizer) -> Iterator[str]:
    snapshot = session.snapshot
    [labels] = snapshot.family(driver.NVML_INFO)
    versions = driver.NVML_INFO.pick(VersionLabels, labels)
    major, _, minor = versions.cuda_version.partition(".")
    yield f"driver_version = {anonymize('', versions.driver_version)}"
    yield f"nvml_version = {anonymize('', versions.library_version)}"
    yield f"cuda_version = {1000 * int(major) + 10 * int(minor) if versions.cuda_version else ''}"
    states = [GpuState(anonymize) for _ in range(int(snapshot.value(driver.NVML_GPUS) or 0))]
    yield f"gpus = {len(states)}"
    for answer in session.answers:
        if answer.gpu < len(states):
            states[answer.gpu].take(answer)
    hung = {row["gpu"] for row, _ in snapshot.rows(gpu.ERROR) if row["reason"] == reasons.HUNG}
    for index, state in enumerate(states):
        keys = state.keys() | ({"hang": 1} if str(index) in hung else {})
        yield from (f"gpu.{index}.{key} = {value}" for key, value in sorted(keys.items()))


def _xml(report: nvidia_smi.SmiReport, anonymize: _Anonymizer) -> Iterator[str]:
    """Keeps only the values known to be harmless, since a later driver may add new identifiers."""
    root = ElementTree.Element(report.root.tag)
    for heading in _PUBLIC_HEADINGS:
        if text := report.root.findtext(heading):
            ElementTree.SubElement(root, heading).text = text
    for original, values in zip(report.root.iterfind("gpu"), report.gpus, strict=True):
        kept = compared_paths(values)
        root.append(element := copy.deepcopy(original))
        for each in element.iter():
            each[:] = [child for child in each if child.tag not in nvidia_smi.LONG_LISTS]
            each.attrib, each.tail = {}, None
            each.text = None if len(each) else each.text
        for path, leaf in list(nvidia_smi.leaves(element)):
            if text := nvidia_smi.value_of(leaf):
                public = path in kept or nvidia_smi.is_measure_or_state(text)
                leaf.text = anonymize(path, text) if public else "withheld"
    ElementTree.indent(root)
    yield "# nvidia-smi -q -x:"
    for line in ElementTree.tostring(root, encoding="unicode").splitlines():
        yield _XML_PREFIX + line
