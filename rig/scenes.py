"""Invented readings, played to the diagnosis on an invented clock."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from gpuvitals.catalog import Metric, driver, gpu, health, host, pipelines
from gpuvitals.catalog.labels import GpuLabels, PipelineLabels, PoolLabels, ProgramLabels
from gpuvitals.diagnosis.report import Report, Verdict
from gpuvitals.segment import code
from gpuvitals.segment.code_reader import CodeKey
from gpuvitals.settings import Settings
from gpuvitals.snapshot import HistogramFamily, Labels, PipelineDetail, Snapshot
from gpuvitals.sources.diagnosis import DiagnosisSource
from gpuvitals.sources.source import Draft

GIB = 2**30
GPU0, GPU1 = GpuLabels("0", "GPU-a"), GpuLabels("1", "GPU-b")
PIPE = PipelineLabels("ann", "photos", "default")
PROGRAM = ProgramLabels("ann", "app.py")
POOL = PoolLabels(*PROGRAM, "pytorch", "GPU-a", "")
EPOCH = 1.7e9


class Scene:
    """A healthy node with two hard-working GPUs, until a test changes it."""

    def __init__(self, interval: float = 1.0, **settings: Any) -> None:
        self.interval = interval
        self.source = DiagnosisSource(
            Settings(pipeline_dir=Path(), state_dir=Path(), interval=interval, **settings)
        )
        self.clock = 0.0
        self.series: dict[Metric, dict[Labels, float]] = defaultdict(dict)
        self.histograms: dict[Metric, HistogramFamily] = {}
        self.rates: dict[tuple[Metric, Labels], float] = {}
        self.samples: dict[CodeKey, code.Times] = {}
        self._sampled: dict[CodeKey, code.Times] = {}
        self.snapshot = Snapshot(EPOCH, self.clock)
        self.set(driver.NVML_UP, (), 1).set(host.EXPECTED_GPUS, (), 2)
        self.set(host.CPUS, (), 8).grow(host.CPU_BUSY, (), 1).grow(host.SWAPPED_IN, (), 0)
        for device in (GPU0, GPU1):
            self._add_gpu(device)

    def _add_gpu(self, device: GpuLabels) -> None:
        gauges = {
            gpu.UP: 1,
            gpu.MEMORY_UTILIZATION: 0.5,
            gpu.POWER: 650,
            gpu.POWER_LIMIT: 700,
            gpu.TEMPERATURE: 70,
            gpu.THERMAL_MARGIN: 17,
            gpu.MEMORY_FREE: 40 * GIB,
            gpu.MEMORY_TOTAL: 80 * GIB,
            health.PCIE_WIDTH: 16,
            health.PCIE_WIDTH_MAX: 16,
            health.NVLINKS_EXPECTED: 2,
            health.PCIE_GENERATION: 5,
            health.PCIE_GENERATION_MAX: 5,
        }
        for metric, value in gauges.items():
            self.set(metric, device, value)
        self.set(gpu.CLOCK, (*device, "sm"), 990e6).set(gpu.CLOCK_MAX, (*device, "sm"), 1980e6)
        self.set(health.PCIE_WIDTH_EXPECTED, (*device, "history"), 16)
        self.busy(device, 1)
        for link in "01":
            self.set(health.NVLINK_STATE, (*device, link), 1)
        for kind in ("corrected", "uncorrected"):
            self.set(health.ECC_ERRORS, (*device, kind), 0)

    def set(self, metric: Metric, labels: Labels, value: float) -> Self:
        assert len(labels) == len(metric.labels), metric
        self.series[metric][labels] = value
        return self

    def grow(self, metric: Metric, labels: Labels, per_second: float) -> Self:
        self.rates[metric, labels] = per_second
        return self.set(metric, labels, self.series[metric].get(labels, 0))

    def remove(self, metric: Metric, labels: Labels) -> Self:
        self.rates.pop((metric, labels), None)
        del self.series[metric][labels]
        return self

    def busy(self, device: GpuLabels, share: float) -> Self:
        return self.set(gpu.UTILIZATION, device, share).grow(gpu.BUSY, device, share)

    def throttle(self, reason: str, share: float, device: GpuLabels = GPU0) -> Self:
        return self.grow(gpu.THROTTLED_SECONDS, (*device, reason), share)

    def program(
        self, cores: float = 8, cpu: float = 1, gil: float = 0, throttled: float = 0
    ) -> Self:
        self.set(pipelines.PROGRAM_PROCESSES, PROGRAM, 1).set(
            pipelines.PROGRAM_CORES, PROGRAM, cores
        )
        self.set(pipelines.PROGRAM_GIL_WAIT, PROGRAM, gil).grow(pipelines.PROGRAM_CPU, PROGRAM, cpu)
        return self.grow(pipelines.PROGRAM_CPU_THROTTLED, PROGRAM, throttled)

    def stage(
        self,
        name: str,
        busy: float,
        *,
        workers: int = 1,
        split: Sequence[float] = (1, 0, 0),
        items: float = 20,
        role: str = "work",
        gpus: Sequence[GpuLabels] = (),
        pipe: Labels = PIPE,
    ) -> Self:
        """`busy` is in workers; `split` is the shares on a CPU, waiting for one, and asleep."""
        key = (*pipe, name)
        if not self.series[pipelines.PROGRAM_PROCESSES]:
            self.program()
        self.set(pipelines.PIPELINE_PROCESSES, pipe, 1)
        self.set(pipelines.STAGE_INFO, (*key, PROGRAM.program, role), 1)
        self.set(pipelines.STAGE_WORKERS, key, workers)
        self.grow(pipelines.STAGE_BUSY, key, busy).grow(pipelines.STAGE_ITEMS, key, items)
        counters = (pipelines.STAGE_CPU, pipelines.STAGE_CORE_WAIT, pipelines.STAGE_OFF_CPU)
        for counter, share in zip(counters, split, strict=True):
            self.grow(counter, key, busy * share)
        for _, uuid in gpus:
            self.set(pipelines.STAGE_GPU_INFO, (*key, uuid, ""), 1)
        return self

    def queue(
        self,
        producer: str,
        consumer: str,
        depth: float,
        *,
        capacity: float = 100,
        put: float = 0,
        get: float = 0,
        pipe: Labels = PIPE,
    ) -> Self:
        key = (*pipe, f"to-{consumer}")
        self.set(pipelines.QUEUE_INFO, (*key, producer, consumer, "private"), 1)
        self.set(pipelines.QUEUE_DEPTH, key, depth).set(pipelines.QUEUE_CAPACITY, key, capacity)
        self.grow(pipelines.QUEUE_PUT_BLOCKED, key, put)
        return self.grow(pipelines.QUEUE_GET_BLOCKED, key, get)

    def code(
        self,
        stages: Sequence[str],
        function: str,
        wall: float,
        *,
        kind: int = code.WORK,
        calls: str = "",
        line: int = 1,
        **parts: float,
    ) -> Self:
        """Stack samples, in seconds a second. `parts` are the other fields of `Times`."""
        if not self.series[pipelines.PROGRAM_PROCESSES]:
            self.program()
        key = CodeKey(tuple(stages), kind, code.Site(function, "app.py", line, calls))
        self.samples[key] = code.Times(wall, **parts)
        return self.set(pipelines.PIPELINE_PROCESSES, PIPE, 1)

    def loader(
        self,
        number: int,
        *,
        waited: float,
        stepped: float,
        workers: int,
        first: float = 0,
        batches: int = 0,
    ) -> Self:
        """The first one trains."""
        key = (*PIPE, str(number))
        self.set(pipelines.LOADER_WORKERS, key, workers).set(
            pipelines.LOADER_TRAINS, key, number == 1
        )
        if batches:
            self.set(pipelines.LOADER_LENGTH, key, batches)
        self.grow(pipelines.LOADER_BATCHES, key, 10).grow(pipelines.LOADER_FIRST_WAIT, key, first)
        return self.grow(pipelines.LOADER_WAIT, key, waited).grow(
            pipelines.LOADER_STEP, key, stepped
        )

    def play(self, seconds: float) -> Self:
        for _ in range(round(seconds / self.interval)):
            self.clock += self.interval
            for (metric, labels), rate in self.rates.items():
                self.series[metric][labels] += rate * self.interval
            series = {metric: dict(family) for metric, family in self.series.items()}
            draft = Draft(EPOCH + self.clock, self.clock, series, dict(self.histograms))
            if self.samples:
                totals = self._sampled = {
                    key: code.Times._make(
                        before + rate * self.interval
                        for before, rate in zip(
                            self._sampled.get(key, code.Times()), rates, strict=True
                        )
                    )
                    for key, rates in self.samples.items()
                }
                draft.details = {PIPE: PipelineDetail("", (PROGRAM.program,), totals)}
            self.source.read(draft)
            self.snapshot = draft.finish()
        return self

    @property
    def report(self) -> Report:
        return self.source.diagnosis.report(self.snapshot)

    @property
    def alerts(self) -> list[tuple[str, str]]:
        return [(finding.alert, finding.severity) for finding in self.report.findings]

    @property
    def verdict(self) -> Verdict:
        (verdict,) = self.report.pipelines
        return verdict
