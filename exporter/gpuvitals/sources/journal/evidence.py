"""Keeps the last minutes in memory, and takes from them what bears on a finding."""

import json
import zlib
from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import asdict, replace
from typing import Any

from gpuvitals.catalog import Metric, gpu, workloads
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.load import SLOWDOWNS
from gpuvitals.diagnosis.report import Finding, Report, Verdict
from gpuvitals.exposition.gpus import reading_name
from gpuvitals.snapshot import Labels, Snapshot
from gpuvitals.sources.journal.entries import is_hardware
from gpuvitals.sources.journal.hardware import describe_hardware
from gpuvitals.sources.pci import pci_address

SECONDS_KEPT = 300
_READINGS_APART_SECONDS = 2.5
_GRAPHED: dict[Metric, Labels] = {
    gpu.UTILIZATION: (),
    gpu.MEMORY_USED: (),
    gpu.TEMPERATURE: (),
    gpu.MEMORY_TEMPERATURE: (),
    gpu.POWER: (),
    gpu.CLOCK: ("sm",),
}
_MOST_VERDICTS, _MOST_STAGES, _MOST_USERS, _MOST_LINES = 4, 32, 32, 40
_MOST_REMEMBERED = 2000
_XIDS_BEFORE_SECONDS = 1800
_LINES_FOLLOW_SECONDS = 120
_OFFERS_NOTHING = ("idle", "unknown")

Grade = tuple[int, float]
"""How much the best verdict explains, and the time of the last line from the kernel log."""


class _Recent:
    """The latest value of each key, for some minutes after it was last seen."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[float, Any]] = {}

    def update(self, now: Snapshot, entries: Iterable[tuple[Hashable, Any]]) -> None:
        for key, value in entries:
            self._entries.pop(key, None)
            self._entries[key] = now.monotonic, value
        while self._entries:
            oldest, (seen, _) = next(iter(self._entries.items()))
            if now.monotonic - seen <= SECONDS_KEPT and len(self._entries) <= _MOST_REMEMBERED:
                break
            del self._entries[oldest]

    def newest_first(self, now: Snapshot) -> list[tuple[float, Any]]:
        """Each with the time since the epoch at which it was last seen."""
        offset = now.timestamp - now.monotonic
        return [(seen + offset, value) for seen, value in reversed(self._entries.values())]


class RecentPast:
    """A fault often kills its job before it is found, so who was there is remembered too."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, dict[str, tuple[float | None, ...]]]] = deque()
        self._verdicts, self._processes = _Recent(), _Recent()
        self._workloads, self._throttled = _Recent(), _Recent()

    def add(self, now: Snapshot, report: Report) -> None:
        # The present moment is always the last reading, and replaces one that came just before.
        readings = self._readings
        if len(readings) > 1 and readings[-1][0] - readings[-2][0] < _READINGS_APART_SECONDS:
            readings.pop()
        cards = [GpuLabels._make(key) for key in now.family(gpu.UP)]
        values = {
            card.uuid: tuple(now.value(metric, *card, *more) for metric, more in _GRAPHED.items())
            for card in cards
        }
        readings.append((now.monotonic, values))
        while now.monotonic - readings[0][0] > SECONDS_KEPT:
            readings.popleft()
        working = (each for each in report.pipelines if _explains(each))
        self._verdicts.update(now, (((each.key, each.job), each) for each in working))
        self._processes.update(now, (((each.uuid, each.pid), each) for each in now.processes))
        jobs = (labels for labels, _ in now.rows(workloads.WORKLOAD_INFO))
        self._workloads.update(now, ((tuple(labels.values()), labels) for labels in jobs))
        slowed = [
            (card.uuid, reason)
            for card in cards
            for reason in SLOWDOWNS
            if now.value(gpu.THROTTLED, *card, reason)
        ]
        self._throttled.update(now, ((each, each) for each in slowed))

    def evidence(
        self, finding: Finding, now: Snapshot, kept: bytes, kept_grade: Grade
    ) -> tuple[bytes, Grade]:
        """The evidence to keep, given what is kept so far.

        A finding often opens before its verdict has a cause, and NVML may report an Xid before
        the kernel log does. So those two parts are filled in later. The rest stays as it was.
        """
        verdicts = self._verdicts_about(finding, now)
        lines = _lines_about(finding, now)
        grade = _grade(map(_explains, verdicts), lines)
        better_verdict, later_line = grade[0] > kept_grade[0], grade[1] > kept_grade[1]
        if kept and not better_verdict and not later_line:
            return kept, kept_grade
        content = unpack(kept) or {"time": now.timestamp, "pipelines": [], "xid_lines": []}
        if better_verdict:
            content["pipelines"] = [asdict(_shortened(each)) for each in verdicts]
            content["pipelines_time"], content["explains"] = now.timestamp, grade[0]
        if later_line and now.timestamp - content["time"] < _LINES_FOLLOW_SECONDS:
            known = {line["text"] for line in content["xid_lines"]}
            new = [line for line in lines if line["text"] not in known]
            content["xid_lines"] = (content["xid_lines"] + new)[:_MOST_LINES]
        if not content.get("gpus"):
            content["gpus"] = self._gpus(finding, verdicts, now)
        blob = zlib.compress(json.dumps(content).encode())
        return blob, (max(grade[0], kept_grade[0]), max(grade[1], kept_grade[1]))

    def _verdicts_about(self, finding: Finding, now: Snapshot) -> list[Verdict]:
        labels = finding.labels

        def is_about(verdict: Verdict) -> bool:
            if "pipeline" in labels:
                key = tuple(labels.get(name) for name in verdict.key._fields)
                return verdict.key == key and finding.job in (None, verdict.job)
            if "program" in labels:
                detail = now.details.get(verdict.key)
                programs = (verdict.pipeline, *(detail.sampled_programs if detail else ()))
                return verdict.owner == labels.get("owner") and labels["program"] in programs
            return finding.uuid in _gpus_of(verdict)

        found = [each for _, each in self._verdicts.newest_first(now) if is_about(each)]
        return found[:_MOST_VERDICTS]

    def _gpus(self, finding: Finding, verdicts: list[Verdict], now: Snapshot) -> list[Any]:
        if finding.uuid:
            uuids = {finding.uuid}
        elif is_hardware(finding):
            uuids = set(self._readings[-1][1])
        else:
            uuids = {uuid for verdict in verdicts for uuid in _gpus_of(verdict)}
        described = {each["uuid"]: each for each in describe_hardware(now)}
        return [
            {**described.get(uuid, {"uuid": uuid}), **self._past_of(uuid, now)}
            for uuid in sorted(uuids)
        ]

    def _past_of(self, uuid: str, now: Snapshot) -> dict[str, Any]:
        offset, absent = now.timestamp - now.monotonic, (None,) * len(_GRAPHED)
        columns = zip(*(values.get(uuid, absent) for _, values in self._readings), strict=True)
        processes = [
            {**each._asdict(), "last_seen": seen}
            for seen, each in self._processes.newest_first(now)
            if each.uuid == uuid
        ]
        processes.sort(key=lambda each: (-each["last_seen"], -(each["memory_bytes"] or 0)))
        jobs = [
            {name: labels[name] for name in workloads.WORKLOAD if labels[name]}
            for _, labels in self._workloads.newest_first(now)
            if labels["uuid"] == uuid
        ]
        slowed = (each for _, each in self._throttled.newest_first(now))
        return {
            "times": [round(monotonic + offset, 1) for monotonic, _ in self._readings],
            "graphs": dict(zip(map(reading_name, _GRAPHED), columns, strict=True)),
            "throttled": [reason for of_gpu, reason in slowed if of_gpu == uuid],
            "processes": processes[:_MOST_USERS],
            "workloads": jobs[:_MOST_USERS],
        }


def unpack(blob: bytes) -> dict[str, Any] | None:
    """None if it is damaged, which costs no other incident anything."""
    try:
        return dict(json.loads(zlib.decompress(blob)))
    except (zlib.error, ValueError, TypeError):
        return None


def grade_of(blob: bytes) -> Grade:
    content = unpack(blob) or {}
    return _grade([content.get("explains", 0)], content.get("xid_lines", []))


def _grade(explained: Iterable[int], lines: list[dict[str, Any]]) -> Grade:
    return max(explained, default=0), max((line["time"] for line in lines), default=0.0)


def _explains(verdict: Verdict) -> int:
    """0 for a pipeline that has ended or is idle, and more for each kind of reason given."""
    if verdict.state == "idle":
        return 0
    tail = verdict.tail
    reasons = (
        verdict.state not in _OFFERS_NOTHING,
        verdict.bottleneck,
        verdict.code,
        verdict.forecast,
        verdict.rank is not None,
        any(rank.stack for rank in verdict.ranks),
        tail and tail.slowest,
        tail and tail.cause != "unknown",
        tail and tail.code,
    )
    return 1 + sum(map(bool, reasons))


def _gpus_of(verdict: Verdict) -> set[str]:
    of_stages = (uuid for stage in verdict.stages for uuid in stage.gpus)
    return {*of_stages, *verdict.starved_gpus, *(rank.uuid for rank in verdict.ranks if rank.uuid)}


def _shortened(verdict: Verdict) -> Verdict:
    """A pipeline may have thousands of stages. The busiest are kept, in their order."""
    by_load = sorted(verdict.stages, key=lambda each: -(each.saturation or 0))
    kept = {verdict.bottleneck, *(each.stage for each in by_load[:_MOST_STAGES])}
    stages = tuple(each for each in verdict.stages if each.stage in kept)
    return replace(verdict, stages=stages, queues=verdict.queues[:_MOST_STAGES])


def _lines_about(finding: Finding, now: Snapshot) -> list[dict[str, Any]]:
    addresses = {finding.labels.get("pci_address")} | {
        pci_address(labels["pci_bus_id"])
        for labels, _ in now.rows(gpu.INFO)
        if labels["uuid"] == finding.uuid
    }
    whole_node = addresses == {None} and is_hardware(finding)
    since = (finding.happened or now.timestamp) - _XIDS_BEFORE_SECONDS
    return [
        {"time": line.timestamp, "text": line.text}
        for line in now.xid_lines
        if (whole_node or line.address in addresses) and line.timestamp > since
    ][-_MOST_LINES:]
