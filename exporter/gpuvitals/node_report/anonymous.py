"""Leaves the names of users, programs and hosts out of a report.

A name can be anywhere in a sentence about software, so we do not search for names. We copy only the
keys that are known to hold none. A key that a newer exporter adds is therefore left out.
"""

from collections.abc import Iterable

from gpuvitals.catalog import TOPICS, gpu
from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.exposition.gpus import reading_name
from gpuvitals.node_report.origins import Json
from gpuvitals.sources.journal.entries import DEVICE_CHECKS
from gpuvitals.sources.xid.messages import without_process_name

_AS_THEY_ARE = (
    *("kind", "format", "version", "timestamp", "since", "simulated", "notes", "uuid"),
    *("beginning", "roles", "queue_full_ratio"),
)
_OF_A_FINDING = (
    *("severity", "alert", "check", "uuid", "runbook", "happened"),
    *("id", "started", "last_seen", "ended", "times", "failures", "hardware"),
)
_LABELS = (
    *("gpu", "uuid", "pci_address", "xid", "sxid", "kind", "cause", "reason", "action"),
    *("sensor", "device", "port"),
)
_OF_A_GPU = (*gpu.INFO.labels, "up", "times", "graphs", "throttled")
_OF_A_PROCESS = ("memory_bytes", "utilization", "gpu_instance", "last_seen")
_READINGS = {
    reading_name(metric)
    for topic in ("gpu", "health", "xid", "journal")
    for metric in TOPICS[topic]
}


def without_names(content: Json) -> Json:
    result = _only(content, _AS_THEY_ARE) | {
        "node": None,
        "anonymous": True,
        "checks": [_check(each) for each in content["checks"]],
        "findings": [_finding(each) for each in content["findings"]],
        "pipelines": [],
        "not_judged": content["not_judged"],
        "gpus": [_gpu(each) for each in content["gpus"]],
        "incidents": [
            _finding(each) | {"evidence": each["evidence"] and _evidence(each["evidence"])}
            for each in content["incidents"]
        ],
    }
    if history := content.get("history"):
        xids = [
            each | {"lines": list(map(without_process_name, each["lines"]))}
            for each in history["xids"]
        ]
        result["history"] = _only(history, ("identities", "counters", "repairs")) | {"xids": xids}
    return result


def _only(mapping: Json, keys: Iterable[str]) -> Json:
    return {key: mapping[key] for key in keys if key in mapping}


def _check(check: Json) -> Json:
    detail = check["detail"] if check["name"] in (*DEVICE_CHECKS, "memory") else "Left out."
    return _only(check, ("name", "status", "complete", "too_early")) | {"detail": detail}


def _finding(finding: Json) -> Json:
    alert = ALERTS.get(finding["alert"])
    words = _only(finding, ("summary", "next_step"))
    if not alert or finding["check"] not in DEVICE_CHECKS:
        words = {"summary": alert.summary if alert else "", "next_step": ""}
    return _only(finding, _OF_A_FINDING) | words | {"labels": _only(finding["labels"], _LABELS)}


def _evidence(evidence: Json) -> Json:
    return {
        **_only(evidence, ("time", "watched")),
        "pipelines": [],
        "xid_lines": [
            {"time": line["time"], "text": without_process_name(line["text"])}
            for line in evidence["xid_lines"]
        ],
        "gpus": [
            _gpu(each) | {"workloads": [], "pools": list(map(_pool, each["pools"]))}
            for each in evidence["gpus"]
        ],
    }


def _pool(pool: Json) -> Json:
    return {key: value for key, value in pool.items() if not isinstance(value, str)}


def _gpu(device: Json) -> Json:
    readings = device.get("readings", {})
    return _only(device, _OF_A_GPU) | {
        "readings": {k: v for k, v in readings.items() if k in _READINGS},
        "processes": [_only(each, _OF_A_PROCESS) for each in device.get("processes", ())],
    }
