"""A written history of a fault, a node that goes down and its reboot, with the fleet's records.

Times are seconds from the start. Series end with a staleness marker, as a failed scrape ends them.

| Node | Cluster | GPUs | Story |
|---|---|---|---|
| crash | east | 2 H100, for ml | Xid 79, then down, then a reboot. GPU 0's pod does not return |
| calm | east | 2 H100, one shared by ml and web; an idle L4 | A pipeline is late |
| left | west | 1 A100, for web | It leaves service discovery, some minutes before its alert |
| bare | none | 1 A100, for no workload | Its fabric fails at the end |

A pod finishes on crash and on left shortly before they go. calm has no kernel log, and near the
end a fourth GPU comes to it, loses its pod, reports an Xid and goes.
"""

import struct
from contextlib import contextmanager
from functools import partial

from benchmarks.fleet.series import Series
from rig.prometheus import Prometheus
from tests.alerts import shipped
from tests.dashboards.jobs import evaluate, write

FAULT, DOWN, PAGED, BACK, LENGTH = 960, 1020, 1140, 1440, 1860
SCRAPE, RULES = 15, 60
AT_THE_END = range(LENGTH - 60, LENGTH + 1)
BRIEFLY = range(LENGTH - 240, LENGTH - 60)
GIB = 2**30
(STALE,) = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))
_RECORDS = [
    rule
    for group in shipped.GROUPS
    if group["name"] in ("gpuvitals-gpu-faults", "gpuvitals-fleet")
    for rule in group["rules"]
    if "record" in rule
]


class Node:
    def __init__(self, series, start, away=(), **labels):
        """Nothing is scraped at the times `away`."""
        self.series, self.start, self.away = series, start, away
        self.labels = {"job": "gpus"} | labels

    def add(self, name, value, /, *, during=range(LENGTH + 1), **labels):
        scraped = name not in ("up", "ALERTS") and ":" not in name
        samples, alive = [], False
        for t in range(0, LENGTH + 1, SCRAPE):
            was_alive, alive = alive, t in during and not (scraped and t in self.away)
            if alive:
                samples.append((self.start + t, value(t) if callable(value) else value))
            elif was_alive:
                samples.append((self.start + t, STALE))
        labels |= self.labels | {"__name__": f"gpuvitals_{name}" if scraped else name}
        self.series.append(Series({key: it for key, it in labels.items() if it}, samples))

    def booted(self, t):
        return BACK if self.away and t >= BACK else 0

    def counter(self, rate):
        return lambda t: rate * (t - self.booted(t))

    def alert(self, name, during, severity="critical", **labels):
        firing = {"alertname": name, "alertstate": "firing", "severity": severity}
        self.add("ALERTS", 1, during=during, **firing, **labels)

    def exporter(self, discovered=range(LENGTH + 1)):
        self.add("up", lambda t: int(t not in self.away), during=discovered)
        self.add("build_info", 1)
        self.add("nvml_up", 1)
        self.add("collector_success", 1, collector="diagnosis")
        self.add("start_timestamp_seconds", lambda t: self.start + (self.booted(t) or -9999))
        self.add("xid_info", 1, xid="79", xid_name="Fallen off the bus", xid_severity="critical")
        return self

    def gpu(
        self, index, model, *namespaces, busy=1.0, watts=500, broken=(), held=range(LENGTH + 1)
    ):
        """At the times `broken` it has had an Xid 79 and an ECC error. At `held` it has pods."""
        name = f"{self.labels['instance']}-{index}"
        add = partial(self.add, gpu=str(index), uuid=f"GPU-{name}")
        add("gpu_up", 1)
        add("gpu_info", 1, name=model, serial=f"00{name}", driver_version="590")
        add("gpu_utilization_ratio", busy)
        add("gpu_busy_seconds_total", self.counter(busy))
        add("gpu_power_watts", watts)
        add("gpu_power_limit_watts", 700)
        add("gpu_energy_joules_total", self.counter(watts))
        add("gpu_memory_used_bytes", 40 * GIB)
        add("gpu_memory_total_bytes", 80 * GIB)
        add("gpu_temperature_celsius", 60)
        add("gpu_thermal_margin_celsius", 20)
        add("gpu_throttled", 0, reason="sw_thermal")
        add("gpu_throttled_seconds_total", 0, reason="sw_thermal")
        add("gpu_pcie_link_width", 16)
        add("gpu_ecc_errors_total", lambda t: int(t in broken), kind="uncorrected")
        add("gpu_xid_errors_total", lambda t: int(t in broken), xid="79")
        if broken:
            add("gpu_xid_last_timestamp_seconds", self.start + broken[0], during=broken, xid="79")
        for namespace in namespaces:
            pod = partial(add, during=held, workload_namespace=namespace, workload_pod="app")
            for container in ("main", "helper"):
                pod("gpu_workload_info", 1, workload_container=container)
                pod("gpu_workload_utilization_ratio", 0.6, workload_container=container)

    def pipeline(self, name, index, late=0, rank=None):
        """A stage on one GPU that is half saturated, in a program whose memory is steady."""
        uuid = f"GPU-{self.labels['instance']}-{index}"
        add = partial(self.add, owner="ada", pipeline=name, variant="default")
        add("pipeline_processes", 1)
        add("pipeline_items_total", self.counter(10))
        add("pipeline_objective_seconds", 1, objective="p99")
        add("pipeline_over_objective_total", self.counter(10 * late), objective="p99")
        for stage in ("decode", "infer"):
            add("stage_info", 1, stage=stage)
            add("stage_items_total", self.counter(10), stage=stage)
            add("stage_workers", 2, stage=stage)
            add("stage_busy_seconds_total", self.counter(1), stage=stage)
        add("stage_gpu_info", 1, stage="infer", uuid=uuid)
        add("queue_info", 1, queue="decoded", scope="private")
        add("queue_depth", 8, queue="decoded")
        if not self.away:
            add("queue_capacity", 10, queue="decoded")
        if late:
            add("pipeline_bottleneck", 1, stage="infer", bound="gpu")
        if rank:
            add("rank_job_size", 1, rank_job="7")
            add("rank_info", 1, rank_job="7", rank=rank, uuid=uuid, gpu=str(index))
            add("rank_pid", 4000, rank_job="7", rank=rank)

    def allocator(self, index, allocated):
        uuid = f"GPU-{self.labels['instance']}-{index}"
        add = partial(self.add, uuid=uuid, owner="ada", program="train.py")
        add("allocator_allocated_bytes", allocated)
        add("allocator_reserved_bytes", 40 * GIB)
        add("allocator_free_bytes", 40 * GIB)
        add("allocator_ooms_total", 0)
        add("allocator_retries_total", 0)


def _nodes(series, start):
    node = partial(Node, series, start)
    crash = node(range(DOWN, BACK), instance="crash", cluster="east").exporter()
    crash.gpu(0, "H100", "ml", broken=range(FAULT, BACK), held=range(DOWN))
    crash.gpu(1, "H100", "ml")
    crash.pipeline("train", 1, rank="0")
    crash.pipeline("serve", 1)
    crash.pipeline("late", 1, late=1)
    crash.allocator(1, 10 * GIB)
    crash.allocator(0, lambda t: GIB + crash.counter(2**25)(t))
    crash.alert("GpuvitalsDown", range(PAGED, BACK))
    crash.alert("GpuXidCritical", range(FAULT, DOWN), gpu="0", uuid="GPU-crash-0")
    switch = partial(crash.add, during=range(FAULT, BACK), sxid="20034", kind="fatal")
    switch("nvswitch_sxid_errors_total", 1, pci_address="0000:05:00.0")
    switch("nvswitch_sxid_last_timestamp_seconds", start + FAULT, pci_address="0000:05:00.0")

    calm = node(instance="calm", cluster="east").exporter()
    calm.gpu(0, "H100", "ml", "web")
    calm.gpu(1, "H100", "ml")
    calm.gpu(2, "L4 (24 GB)", busy=0, watts=20)
    calm.add("kernel_log_readable", 0)
    absent = set(range(LENGTH + 1)) - set(BRIEFLY)
    fourth = node(absent, instance="calm", cluster="east")
    fourth.gpu(3, "H100", "web", held=BRIEFLY[:60], broken=BRIEFLY[120:])
    calm.pipeline("serve", 0)
    calm.pipeline("late", 1, late=1)
    late = {"owner": "ada", "pipeline": "late", "variant": "default"}
    calm.alert("StageP99LatencyHigh", AT_THE_END, stage="infer", **late)
    calm.alert("PipelineP99LatencyHigh", AT_THE_END, **late)

    left = node(range(DOWN, LENGTH + 1), instance="left", cluster="west")
    left.exporter(discovered=range(DOWN)).gpu(0, "A100", "web", watts=300)
    left.alert("GpuvitalsDown", range(PAGED + 60, LENGTH + 1))

    ended = {"during": range(DOWN - 210), "workload_pod": "finished"}
    crash.add(
        "gpu_workload_info", 1, gpu="1", uuid="GPU-crash-1", workload_namespace="web", **ended
    )
    left.add("gpu_workload_info", 1, gpu="0", uuid="GPU-left-0", workload_namespace="ml", **ended)

    idle = {"workload_namespace": "web", "workload_pod": "app", "cluster": "east"}
    node().alert("WorkloadGpusIdle", AT_THE_END, "warning", **idle)
    calm.add("holder:gpuvitals_gpus:unused", 1, during=AT_THE_END, **idle)

    bare = node(instance="bare").exporter()
    bare.gpu(0, "A100", watts=200)
    bare.alert("GpuFabricUnhealthy", AT_THE_END, cause="refused")
    fault = {"gpu": "0", "uuid": "GPU-bare-0", "cause": "refused"}
    bare.add("gpu:gpuvitals_gpu_nvlink_fault:value", 1, during=AT_THE_END, **fault)


def _record(prometheus, start):
    """Evaluates the records in turn, and ends those series that a rule no longer gives."""
    before = {}
    for moment in range(start + FAULT - 4 * RULES, start + LENGTH + 1, RULES):
        for number, rule in enumerate(_RECORDS):
            results = evaluate(prometheus, rule, moment)
            present = [series.labels for series in results]
            ended = [labels for labels in before.get(number, ()) if labels not in present]
            write(prometheus, results + [Series(labels, [(moment, STALE)]) for labels in ended])
            before[number] = present


@contextmanager
def serve(folder, start, write_nodes=_nodes):
    series = []
    write_nodes(series, start)
    flags = ["--web.enable-remote-write-receiver", "--storage.tsdb.retention.time=100y"]
    with Prometheus(folder, {}, version=3, flags=flags) as prometheus:
        write(prometheus, series)
        _record(prometheus, start)
        yield prometheus
