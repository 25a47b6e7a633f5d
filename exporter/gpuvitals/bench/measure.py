"""Runs one variant, and watches it as the exporter would."""

import json
import math
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from gpuvitals.bench import variant_run
from gpuvitals.bench.results import Diagnosis, Result, quantile
from gpuvitals.bench.variant_run import VariantRun
from gpuvitals.demo.workspace import Workspace
from gpuvitals.diagnosis import Recording
from gpuvitals.settings import SetupError
from gpuvitals.sources.host import HostSource
from gpuvitals.sources.pipelines import PipelineSource
from gpuvitals.sources.sampler import Sampler
from gpuvitals.sources.source import Source

PHASES = 2
_WATCH_INTERVAL = 0.25


def measure(run: VariantRun, psnr_db: float, advance: Callable[[], None]) -> tuple[Result, float]:
    """The result, and the arrival rate. `advance` is called after each of the `PHASES`."""
    with Workspace("bench") as workspace:
        run_file, errors = workspace.path / "run.json", workspace.path / "errors"
        run_file.write_text(json.dumps(run))
        with closing(PipelineSource(workspace.settings())) as pipelines, errors.open("w") as stderr:
            child = workspace.start_python("-m", variant_run.__name__, run_file, stderr=stderr)
            phases = _phases(run.variant, child, errors)
            next(phases)  # the warm-up
            with _recording([HostSource(workspace.settings()), pipelines]) as recording:
                throughput = next(phases)["throughput"]
            advance()
            paced = next(phases)
            advance()
    latencies = paced["latencies"]
    result = Result(
        variant=run.variant,
        items_per_second=throughput,
        latency_items=len(latencies),
        p50_seconds=quantile(latencies, 0.5),
        p95_seconds=quantile(latencies, 0.95),
        p99_seconds=quantile(latencies, 0.99),
        peak_memory_bytes=paced["peak_memory"],
        worst_psnr_db=None if math.isinf(psnr_db) else psnr_db,
        diagnosis=_diagnosis(recording),
    )
    return result, paced["rate"]


@contextmanager
def _recording(sources: Sequence[Source]) -> Iterator[Recording]:
    recording = Recording()
    sampler = Sampler(sources, _WATCH_INTERVAL, [recording.add])
    sampler.start()
    try:
        yield recording
    finally:
        sampler.stop()


def _diagnosis(recording: Recording) -> Diagnosis:
    for verdict in recording.verdicts():
        return Diagnosis(verdict.bottleneck, verdict.bound, verdict.summary, verdict.advice)
    return Diagnosis(None, None, "Too little evidence.", "Give it a longer --duration.")


def _phases(variant: str, child: "subprocess.Popen[str]", errors: Path) -> Iterator[dict[str, Any]]:
    assert child.stdout
    yield from map(json.loads, child.stdout)
    if child.wait() == -signal.SIGKILL:
        raise SetupError(f"the variant {variant} was killed; memory may have run out")
    said = errors.read_text(errors="replace").splitlines()
    # multiprocessing's resource tracker prints last, about the semaphores that it removed, which is
    # not the cause.
    said = [line for line in said if "resource_tracker" not in line]
    cause = said[-1] if said else f"exit status {child.returncode}"
    raise SetupError(f"the variant {variant} failed: {cause}")
