"""What is kept with an incident.

- `time`: when it was taken.
- `pipelines`: the verdicts of the pipeline in question, or of up to four that used the GPU, with
  their code, stacks and slow items. One that explains more replaces an earlier one. One that blames
  other code, as after a fix, is kept beside it.
- `xid_lines`: the GPU's lines in the kernel log, from half an hour before to two minutes after.
  There are at most the last four of each code.
- `gpus`: each has its error counters in `readings`. For the five minutes before, it has its load,
  memory, power, clock and temperatures in `times` and `graphs`, and also `throttled`, `processes`,
  `workloads` and the programs' memory `pools`.
- `watched`: false for an Xid from before the exporter started, which has only its lines.
"""

import json
import zlib
from dataclasses import asdict, replace
from typing import Any

from gpuvitals.catalog import gpu
from gpuvitals.diagnosis.report import Finding, Verdict
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.journal.entries import is_hardware
from gpuvitals.sources.journal.hardware import describe_hardware
from gpuvitals.sources.journal.recent_past import RecentPast
from gpuvitals.sources.pci import pci_address

_MOST_VERDICTS, _MOST_STAGES, _MOST_LINES = 4, 32, 40
_XIDS_BEFORE_SECONDS = 1800
_FOLLOW_SECONDS = 120

Json = dict[str, Any]
_Job = tuple[str, str, str, str | None]


class Evidence:
    """It is taken when the finding opens, and two parts are filled in later.

    A finding often opens before its verdict has a cause, and NVML may report an Xid before the
    kernel log does. Between those changes, only the compressed form is held.
    """

    def __init__(self, blob: bytes = b"") -> None:
        self._keep(blob, unpack(blob) or {})

    def gather(self, finding: Finding, now: Snapshot, past: RecentPast) -> bool:
        """True if it has gained a verdict."""
        is_first = self._time is None
        if self._time is not None and now.timestamp - self._time > _FOLLOW_SECONDS:
            # Only a pipeline's own finding stays about whatever runs there now.
            if "pipeline" not in finding.labels:
                return False
            lines = []
        else:
            lines = [line for line in _lines_about(finding, now) if line["text"] not in self._lines]
        # Who is here now had no part in an Xid from before we began to watch.
        watched = finding.happened is None or past.reaches_back_to(finding.happened, now)
        verdicts = [
            (time, verdict)
            for time, verdict in past.verdicts(now)
            if watched and _is_about(finding, verdict, now)
            if is_first or "pipeline" in finding.labels or _job(verdict) in self._explained
        ][:_MOST_VERDICTS]
        new = [(time, verdict) for time, verdict in verdicts if self._adds_something(verdict)]
        lines = lines[: _MOST_LINES - len(self._lines)]
        if not (is_first or new or lines):
            return False
        content = unpack(self.blob) or {"time": now.timestamp, "pipelines": [], "xid_lines": []}
        content["xid_lines"] += lines
        for time, verdict in reversed(new):
            content["pipelines"] = _with_verdict(content["pipelines"], verdict, time)
        if not content.get("gpus"):
            uuids = _gpus_about(finding, [verdict for _, verdict in new], now) if watched else []
            described = {each["uuid"]: each for each in describe_hardware(now)}
            content["gpus"] = [
                described.get(uuid, {"uuid": uuid}) | past.of_gpu(uuid, now) for uuid in uuids
            ]
        content.setdefault("watched", watched)
        self._keep(zlib.compress(json.dumps(content).encode()), content)
        return bool(new)

    def _keep(self, blob: bytes, content: Json) -> None:
        self.blob = blob
        self._time: float | None = content.get("time")
        self._lines = [line["text"] for line in content.get("xid_lines", ())]
        self._explained: dict[_Job, dict[str, int]] = {}
        for kept in content.get("pipelines", ()):
            self._explained.setdefault(_kept_job(kept), {})[kept["blames"]] = kept["reasons"]

    def _adds_something(self, verdict: Verdict) -> bool:
        """It explains more than the one that is kept, or blames other code, as after a fix."""
        kept, blames = self._explained.get(_job(verdict), {}), _blames(verdict)
        rivals = [kept.get(blames, -1)] if blames else kept.values()
        return _reasons(verdict) > max(rivals, default=-1)


def unpack(blob: bytes) -> Json | None:
    """None if it is damaged, which costs no other incident anything."""
    try:
        return dict(json.loads(zlib.decompress(blob)))
    except (zlib.error, ValueError, TypeError):
        return None


def _with_verdict(kept: list[Json], verdict: Verdict, time: float) -> list[Json]:
    """The newest first. Of too many, the oldest stays too, since the incident began with it."""
    blames = _blames(verdict)
    others = [
        each
        for each in kept
        if _kept_job(each) != _job(verdict) or each["blames"] not in ("", blames)
    ]
    if len(others) >= _MOST_VERDICTS:
        del others[-2]
    notes = {"time": time, "blames": blames, "reasons": _reasons(verdict)}
    return [asdict(_shortened(verdict)) | notes, *others]


def _job(verdict: Verdict) -> _Job:
    return (*verdict.key, verdict.job)


def _kept_job(kept: Json) -> _Job:
    return kept["owner"], kept["pipeline"], kept["variant"], kept["job"]


def _blames(verdict: Verdict) -> str:
    """The function that it names first, if any."""
    code = verdict.code or (verdict.tail.code if verdict.tail else ())
    return code[0].function if code else ""


def _reasons(verdict: Verdict) -> int:
    """How many kinds of reason it gives."""
    tail = verdict.tail
    reasons = (
        verdict.state != "unknown",
        verdict.bottleneck,
        verdict.code,
        verdict.forecast,
        verdict.rank is not None,
        any(rank.stack for rank in verdict.ranks),
        tail and tail.slowest,
        tail and tail.cause != "unknown",
        tail and tail.code,
    )
    return sum(map(bool, reasons))


def _is_about(finding: Finding, verdict: Verdict, now: Snapshot) -> bool:
    labels = finding.labels
    if "pipeline" in labels:
        key = tuple(labels.get(name) for name in verdict.key._fields)
        return verdict.key == key and finding.job in (None, verdict.job)
    if "program" in labels:
        detail = now.details.get(verdict.key)
        programs = (verdict.pipeline, *(detail.sampled_programs if detail else ()))
        return verdict.owner == labels.get("owner") and labels["program"] in programs
    return finding.uuid in _gpus_of(verdict)


def _gpus_about(finding: Finding, verdicts: list[Verdict], now: Snapshot) -> list[str]:
    if finding.uuid:
        return [finding.uuid]
    if is_hardware(finding):
        return [labels["uuid"] for labels, _ in now.rows(gpu.UP) if labels["uuid"]]
    return sorted({uuid for verdict in verdicts for uuid in _gpus_of(verdict)})


def _gpus_of(verdict: Verdict) -> set[str]:
    of_stages = (uuid for stage in verdict.stages for uuid in stage.gpus)
    return {*of_stages, *verdict.starved_gpus, *(rank.uuid for rank in verdict.ranks if rank.uuid)}


def _shortened(verdict: Verdict) -> Verdict:
    """A pipeline may have thousands of stages. The busiest are kept, in their order."""
    by_load = sorted(verdict.stages, key=lambda each: -(each.saturation or 0))
    kept = {verdict.bottleneck, *(each.stage for each in by_load[:_MOST_STAGES])}
    stages = tuple(each for each in verdict.stages if each.stage in kept)
    return replace(verdict, stages=stages, queues=verdict.queues[:_MOST_STAGES])


def _lines_about(finding: Finding, now: Snapshot) -> list[Json]:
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
