"""Carries out the commands that come through the control socket."""

import math
from collections.abc import Sequence
from typing import Any

import structlog

from gpuvitals.catalog import driver, journal
from gpuvitals.diagnosis.findings import HARDWARE
from gpuvitals.settings import SetupError
from gpuvitals.sources.ack import Ack, find_devices
from gpuvitals.sources.diagnosis import find_diagnosis
from gpuvitals.sources.gpus import GpuSource
from gpuvitals.sources.sampler import Sampler
from gpuvitals.sources.source import Source

log = structlog.get_logger()


class Commands:
    def __init__(self, sampler: Sampler, sources: Sequence[Source]) -> None:
        self._sampler = sampler
        self._gpus = next(each for each in sources if isinstance(each, GpuSource))
        self._diagnosis = find_diagnosis(sources)

    def obey(self, message: object) -> dict[str, Any]:
        match message:
            case {"command": "release", "seconds": float(seconds)} if 0 < seconds < math.inf:
                return {"stuck": self._gpus.release(seconds)}
            case {"command": "resume"}:
                return {"resumed": self._gpus.resume()}
            case {"command": "ack", "devices": list(devices), "intended": bool(intended), **rest}:
                try:
                    repaired = rest.get("repaired") is True
                    return self._acknowledge(list(map(str, devices)), intended, repaired)
                except SetupError as error:
                    return {"error": str(error)}
        return {"error": "the exporter does not understand the request"}

    def _acknowledge(self, names: list[str], intended: bool, repaired: bool) -> dict[str, Any]:
        before = self._sampler.snapshot
        if (
            not before
            or not before.family(driver.NVML_UP)
            or before.family(driver.NVML_GPUS_AWAITED)
        ):
            raise SetupError("the exporter is still opening the GPUs; try again in a moment")
        devices = find_devices(names, before)
        uuids = tuple(sorted(each for each in devices if repaired and each.startswith("GPU-")))
        if repaired and not uuids:
            raise SetupError("--repaired needs the GPU that has been repaired")
        if repaired and not before.family(journal.JOURNAL_UP):
            raise SetupError("the exporter keeps no journal, so it counts no failures")
        ack = Ack(devices, intended, uuids)
        snapshot = self._sampler.acknowledge(ack)
        if snapshot is None:
            raise SetupError("the exporter's refresh hangs, so nothing was acknowledged")
        for sentence in ack.done:
            log.info("acknowledged", what=sentence)
        findings = self._diagnosis.report(snapshot).findings if self._diagnosis else ()
        return {
            "done": ack.done,
            "saved": ack.saved,
            "still_holds": [
                f"{finding.alert}: {finding.summary}"
                for finding in findings
                if finding.check in (*HARDWARE, "driver")
            ],
        }
