"""Who uses each GPU"""

from gpuvitals.catalog.gpu import GPU
from gpuvitals.catalog.labels import WorkloadLabels
from gpuvitals.catalog.metric import FLAG, FRACTION, Group

_process = Group("processes", (*GPU, "program", "user"))
PROCESSES = _process.gauge("gpu_processes", "Processes on the GPU.")
PROCESS_MEMORY = _process.gauge(
    "gpu_process_memory_bytes", "GPU memory that the processes hold (RunningProcesses)."
)
PROCESS_UTILIZATION = _process.gauge(
    "gpu_process_utilization_ratio",
    "The processes' share of the GPU's time (ProcessUtilization).",
    valid=FRACTION,
)

WORKLOAD = WorkloadLabels._fields
_workload = Group("workloads", GPU + WORKLOAD)
WORKLOAD_INFO = _workload.gauge(
    "gpu_workload_info", "1 for each pod or Slurm job that has the GPU. A shared GPU has several."
)
WORKLOAD_MEMORY = _workload.gauge(
    "gpu_workload_memory_bytes", "GPU memory that the workload's processes hold."
)
WORKLOAD_UTILIZATION = _workload.gauge(
    "gpu_workload_utilization_ratio", "The workload's share of the GPU's time.", valid=FRACTION
)
KUBELET_UP = Group("workloads").gauge(
    "kubelet_up",
    "1 if the kubelet's pod-resources API answered its last call. Absent until its socket has existed.",
    valid=FLAG,
)
