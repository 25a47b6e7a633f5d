"""A small language for what exporters report over time, and for the alerts that should follow.

Time is in minutes. A timeline is a number, a function of the minute, or a dictionary that gives
the value from each minute on. None means that the series is not served.
"""

from dataclasses import dataclass, field

from gpuvitals.catalog import METRICS
from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.catalog.metric import PREFIX
from gpuvitals.catalog.xid import describe

SCRAPES_PER_MINUTE = 2
GIB = 2**30


def _at(timeline, minute):
    if isinstance(timeline, dict):
        begun = [start for start in timeline if start <= minute]
        timeline = timeline[max(begun)] if begun else None
    return timeline(minute) if callable(timeline) else timeline


@dataclass
class Firing:
    alert: str
    start: int
    end: int
    labels: dict
    dashboard: str
    annotations: dict
    read_at: int


@dataclass
class Site:
    """One case. Its name is the `cluster` label, which keeps it apart from the other cases."""

    name: str
    minutes: int
    series: dict = field(default_factory=dict)
    expected: list = field(default_factory=list)
    short_of: set = field(default_factory=set)
    """The alerts that it brings to just short of their threshold."""
    finding_may_be: dict = field(default_factory=dict)
    """For an alert that one node cannot be as sure of as its rule, the finding's severities."""

    @property
    def scrapes(self):
        return [n / SCRAPES_PER_MINUTE for n in range(self.minutes * SCRAPES_PER_MINUTE + 1)]

    def node(self, instance="node-1", **target_labels):
        return Node(self, instance=instance, **target_labels)


class Thing:
    """Something that has labels: a node, a GPU, a stage."""

    dashboard = "exporter", "instance"

    def __init__(self, parent, **labels):
        self.site, self.node = parent.site, parent.node
        self.labels = parent.labels | {name: str(value) for name, value in labels.items()}

    def set(self, metric, timeline, **labels):
        return self._store(metric, [_at(timeline, minute) for minute in self.site.scrapes], labels)

    def count(self, metric, per_second, start=0, **labels):
        """A counter that grows at these rates."""
        values, total = [], start
        for minute in self.site.scrapes:
            rate = _at(per_second, minute)
            values.append(None if rate is None else total)
            total += (rate or 0) * 60 / SCRAPES_PER_MINUTE
        self._store(metric, values, labels)

    def fires(self, alert, start, end, says=None, read_at=None, **labels):
        """The alert fires at `start` and is resolved at `end`. Any other alert fails the case."""
        labels = {name: str(value) for name, value in (self.labels | labels).items() if value != ""}
        says = {"description": says} if isinstance(says, str) else says
        if says and "gpus" in ALERTS[alert].annotations:
            says = {"gpus": self.identity} | says
        firing = Firing(alert, start, end, labels, self.dashboard, says, read_at or start)
        self.site.expected.append(firing)

    @property
    def identity(self):
        """What a hardware alert says of the cards that it is about."""
        return "; ".join(gpu.identity for gpu in self.node.gpus)

    def rewrite(self, prefix, start, end, restart=False):
        """Takes these metrics away for a while."""
        first, last = (round(minute * SCRAPES_PER_MINUTE) for minute in (start, end))
        for (metric, labels), values in self.site.series.items():
            if metric.startswith(PREFIX + prefix) and set(self.labels.items()) <= set(labels):
                values[first:last] = [None] * len(values[first:last])
                if restart and metric.endswith("_total") and (base := values[last]):
                    values[last:] = [value and value - base for value in values[last:]]

    def _store(self, metric, values, labels):
        labels = self.labels | {name: str(value) for name, value in labels.items()}
        if metric != "up":
            metric = PREFIX + metric
            declared = METRICS[metric.removesuffix("_bucket")].labels
            assert set(labels) - set(self.node.labels) - {"le"} <= set(declared), metric
        key = metric, tuple(sorted(labels.items()))
        self.site.series[key] = values
        return key


class Node(Thing):
    def __init__(self, site, **labels):
        self.site, self.node, self.gpus = site, self, []
        self.labels = {"cluster": site.name, "job": "gpuvitals"} | labels
        self.set("up", 1)
        self.set("build_info", 1, version="1")
        self.set("nvml_up", 1)
        self.set("nvml_released", 0)
        self.set("host_expected_gpus", 0)

    def gpu(self):
        self.gpus.append(Gpu(self, len(self.gpus)))
        self.set("host_expected_gpus", len(self.gpus))
        return self.gpus[-1]

    def pipeline(self, name="thumbnails", owner="ada"):
        return Pipeline(self, owner=owner, pipeline=name, variant="default")

    def program(self, name):
        return Pool(self, owner="ada", program=name)

    def outage(self, start, end, restart=False):
        """Scrapes fail. A restart also zeroes the counters. Call it after all else."""
        self.rewrite("", start, end, restart)
        self.set("up", {0: 1, start: 0, end: 1})

    def leave_discovery(self, start, end):
        """Prometheus has no such target. Call it after all else."""
        self.rewrite("", start, end)
        up = self.site.series["up", tuple(sorted(self.labels.items()))]
        first, last = (round(minute * SCRAPES_PER_MINUTE) for minute in (start, end))
        up[first:last] = [None] * len(up[first:last])

    def in_kubernetes(self, ready):
        """What kube-state-metrics says of it."""
        labels = {
            "cluster": self.site.name,
            "job": "kube-state-metrics",
            "instance": "10.0.0.9:8080",
        }
        labels |= {"node": self.labels["instance"], "condition": "Ready", "status": "true"}
        values = [_at(ready, minute) for minute in self.site.scrapes]
        self.site.series["kube_node_status_condition", tuple(sorted(labels.items()))] = values


class Gpu(Thing):
    """Healthy and hard at work, unless the case says otherwise."""

    dashboard = "gpu", "instance", "uuid"

    def __init__(self, node, index):
        self.uuid = f"GPU-{node.site.name}-{node.labels['instance']}-{index}"
        super().__init__(node, gpu=index, uuid=self.uuid)
        self.set("gpu_up", 1)
        self.model("NVIDIA H100 80GB HBM3")
        self.count("gpu_busy_seconds_total", 1)
        self.set("gpu_memory_utilization_ratio", 0.6)
        self.set("gpu_power_watts", 690)
        self.set("gpu_power_limit_watts", 700)
        self.set("gpu_clock_hertz", 1980e6, clock="sm")
        self.set("gpu_clock_max_hertz", 1980e6, clock="sm")
        self.set("gpu_memory_total_bytes", 80 * GIB)
        self.set("gpu_memory_free_bytes", 20 * GIB)

    def model(self, name, seen=1):
        self.site.series.pop(getattr(self, "_info", None), None)
        index = self.labels["gpu"]
        slot = f"00000000:{int(index):02X}:00.0"
        self._info = self.set("gpu_info", seen, name=name, serial=f"165432{index}", pci_bus_id=slot)

    @property
    def identity(self):
        return f"GPU {self.labels['gpu']} is {self.uuid}, serial 165432{self.labels['gpu']}"

    def xid(self, code, minute):
        meaning = describe(code)
        self.set("gpu_xid_last_timestamp_seconds", {minute: minute * 60}, xid=code)
        self.set("gpu_xid_errors_total", {0: 0, minute: 1}, xid=code)
        about = {"xid_severity": meaning.severity, "xid_action": meaning.action}
        about["xid_class"] = meaning.kind
        self.node.set("xid_info", 1, xid=code, xid_name=meaning.name, **about)

    def pool(self, program="train.py", owner="ada", **labels):
        labels |= {"owner": owner, "program": program, "framework": "pytorch"}
        return Pool(self.node, uuid=self.uuid, **labels)


class Pool(Thing):
    dashboard = "memory", "instance", "uuid", "owner", "program"


class Part(Thing):
    dashboard = "pipeline", "owner", "pipeline", "variant"


class Timed(Part):
    def traffic(self, per_second):
        self.count(f"{self.level}_items_total", per_second)

    def objective(self, name, seconds, late_per_second=0):
        self.set(f"{self.level}_objective_seconds", seconds, objective=name)
        self.count(f"{self.level}_over_objective_total", late_per_second, objective=name)


class Pipeline(Timed):
    level = "pipeline"

    def __init__(self, node, **labels):
        super().__init__(node, **labels)
        self.set("pipeline_processes", 1)

    def stage(self, name, items=10, busy=0.3, in_flight=0, role="work", gpus=()):
        stage = Stage(self, stage=name)
        stage.set("stage_info", 1, program="serve.py", role=role)
        stage.set("stage_workers", 1)
        stage.set("stage_in_flight", in_flight)
        stage.set("stage_oldest_in_flight_seconds", 0)
        stage.count("stage_busy_seconds_total", busy)
        stage.traffic(items)
        for gpu in gpus:
            stage.set("stage_gpu_info", 1, uuid=gpu.uuid)
        return stage

    def queue(self, name, depth=0, put_blocked=0, get_blocked=0, scope="private", **ends):
        queue = Part(self, queue=name)
        queue.set("queue_info", 1, scope=scope, **ends)
        queue.set("queue_depth", depth)
        queue.set("queue_capacity", 100)
        queue.count("queue_put_blocked_seconds_total", put_blocked)
        queue.count("queue_get_blocked_seconds_total", get_blocked)
        return queue


class Stage(Timed):
    level = "stage"
    dashboard = *Part.dashboard, "stage"

    def stuck(self, start, end, items=10):
        """One item stays in the stage, which finishes no other."""
        self.traffic({0: items, start: 0, end: items})
        self.set("stage_in_flight", {0: 0, start: 1, end: 0})
        ages = {0: 0, start: lambda minute: (minute - start) * 60, end: 0}
        self.set("stage_oldest_in_flight_seconds", ages)
        self.count("stage_busy_seconds_total", {0: 0.3, start: 1, end: 0.3})
