"""The collectors. Each has the flags --collector.NAME and --no-collector.NAME, and is on by default."""

COLLECTORS = {
    "utilization": "GPU and memory utilisation, and busy time",
    "memory": "GPU memory and BAR1",
    "thermal": "Temperatures, thresholds, margin and fans",
    "power": "Power, its limits, and energy",
    "clocks": "Current and maximum clocks, and the P-state",
    "throttle": "Throttle reasons, as states and as seconds",
    "ecc": "ECC errors, retired pages, row remaps and the recovery action",
    "xid": "Xid and SXid errors, from NVML events and the kernel log",
    "pcie": "PCIe link, errors and throughput",
    "nvlink": "NVLink state, errors and bytes, and the fabric",
    "infiniband": "The state, rate and errors of InfiniBand and RoCE ports",
    "engines": "Video engines, and SM, tensor and DRAM activity",
    "mig": "MIG instances",
    "processes": "GPU memory and utilisation by program and user",
    "workloads": "The pod or Slurm job that uses each GPU",
    "host": "Driver versions, pressure and swapping",
    "pipelines": "Stages, queues and allocators that applications report",
    "stacks": "The code that programs spend their time in, and their untimed share",
    "diagnosis": "Each pipeline's bottleneck",
    "journal": "Incidents and their evidence, and each GPU's history. It needs the diagnosis",
}
