"""Names the processes that NVML lists, and sums them under bounded labels."""

from collections import defaultdict

from gpuvitals.catalog import Metric, gpu, workloads
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.programs import UNKNOWN, program_of
from gpuvitals.settings import Settings
from gpuvitals.snapshot import GpuProcess, Labels
from gpuvitals.sources.processes.inspector import Inspector, user_of
from gpuvitals.sources.processes.usage import Groups, usage
from gpuvitals.sources.source import Draft

MAX_PROGRAMS_PER_GPU = 32
OTHER = "other"


class ProcessSource:
    collector = "processes"

    def __init__(self, settings: Settings) -> None:
        procfs = settings.procfs
        self._inspector = Inspector(lambda pid: (program_of(pid, procfs), user_of(pid, procfs)))
        self._inputs: object = None
        self._named: tuple[GpuProcess, ...] = ()
        self._families: dict[Metric, dict[Labels, float]] = {}

    def read(self, draft: Draft) -> None:
        gpus = draft.family(gpu.UP)
        inputs = draft.processes, gpus
        if inputs != self._inputs or not self._inspector.complete:
            self._named = self._name(draft.processes)
            indices = {each.uuid: each.gpu for each in map(GpuLabels._make, gpus)}
            groups = _group(self._named, indices)
            self._families = {
                workloads.PROCESSES: {labels: len(group) for labels, group in groups.items()},
                **usage(groups, workloads.PROCESS_MEMORY, workloads.PROCESS_UTILIZATION),
            }
            self._inputs = inputs
        draft.processes = self._named
        draft.series.update(self._families)

    def close(self) -> None:
        """Nothing is held open."""

    def _name(self, processes: tuple[GpuProcess, ...]) -> tuple[GpuProcess, ...]:
        names = self._inspector.facts(p.pid for p in processes)
        return tuple(GpuProcess(*p[:5], *names.get(p.pid, (UNKNOWN, UNKNOWN))) for p in processes)


def _group(processes: tuple[GpuProcess, ...], indices: dict[str, str]) -> Groups:
    """By GPU, program and user. Past the limit, those that hold the least memory are merged."""
    by_gpu: dict[str, dict[Labels, list[GpuProcess]]] = defaultdict(lambda: defaultdict(list))
    for process in processes:
        by_gpu[process.uuid][process.program, process.user].append(process)
    groups: dict[Labels, list[GpuProcess]] = defaultdict(list)
    for uuid, programs in by_gpu.items():
        device, names = GpuLabels(indices.get(uuid, ""), uuid), list(programs)
        if len(names) > MAX_PROGRAMS_PER_GPU:
            names.sort(key=lambda name: (-sum(p.memory_bytes or 0 for p in programs[name]), name))
        for rank, name in enumerate(names):
            label = name if rank < MAX_PROGRAMS_PER_GPU else (OTHER, OTHER)
            groups[*device, *label] += programs[name]
    return groups
