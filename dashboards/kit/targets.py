"""Which nodes are watched, and which have stopped answering.

A node that cannot be read must turn nothing green, and its reboot must erase no fault from the time
range. So it stays a choice of the variables, and its own alerts show on the dashboards of its GPUs,
pipelines and jobs. A restart of the exporter alone counts as a reboot.

A node that leaves service discovery counts as down for five minutes. It also does for as long as
GpuvitalsDown fires for it, or one of its GPUs shows "Had a critical Xid". Then it is forgotten.
"""

from dashboards.kit.palette import Color
from dashboards.kit.promql import NODE, Scope, labelled
from dashboards.kit.tiles import Case
from gpuvitals.catalog import driver, exporter, gpu, host
from gpuvitals.catalog.alerts.node import GPUVITALS_DOWN

DOWN_ALERT = f'alertname="{GPUVITALS_DOWN.name}"'
KNOWN_GPUS = "gpu:gpuvitals_gpu_known:info"
UNSEEN_GPUS = "gpu:gpuvitals_gpu_unseen:info"


def scraped(scope: Scope) -> str:
    """`up` of each exporter. It is 0 for one that has left service discovery and is remembered."""
    alerts = scope("ALERTS", DOWN_ALERT)
    # With the job variable on All, `up` alone would bring in every other target of the site.
    ours = f"last_over_time({scope(exporter.BUILD_INFO)}[1h]) or {alerts}"
    targets = f"{scope('up', 'job=<<job>>')} or ({scope('up')} and on (job) ({ours}))"
    remembered = f"group by (cluster, job, instance) ({alerts} or {scope(UNSEEN_GPUS)})"
    return f"({targets} or on (cluster, job, instance) 0 * {remembered})"


def unscraped(scope: Scope, among: str = "") -> str:
    """The exporters that do not answer, on all nodes or on those of the series `among`."""
    return f"({scraped(scope)} == 0{f' and on (instance) {among}' if among else ''})"


def cannot_be_scraped(nodes: str, color: Color = Color.FAULT) -> Case:
    return Case("{instance} cannot be scraped", f"topk(1, {nodes})", color)


def simulated(scope: Scope) -> str:
    return scope(exporter.BUILD_INFO, 'simulated="true"')


def no_driver(scope: Scope) -> str:
    """Only where a GPU should be: a node that just runs pipelines needs no driver."""
    return (
        f"{scope(driver.NVML_UP)} == 0 unless {scope(driver.NVML_RELEASED)} == 1"
        f" and on (job, instance) ({scope(gpu.UP)} or {scope(host.EXPECTED_GPUS)} > 0)"
    )


NODE_IS_SILENT = labelled("instance", "$node", f"absent({NODE(exporter.BUILD_INFO)})")
_STARTED = NODE(exporter.START_TIME)
_UP = NODE("up")
# A node that had never been scraped when the range began is new, and has not restarted.
_WAS_AWAY = f"last_over_time({_UP}[1d] offset $__range) unless on () {_UP} offset $__range == 1"
NODE_HAS_RESTARTED = (
    f"(1000 * {_STARTED} > $__from and on () (min_over_time({_STARTED}[$__range]) < "
    f"scalar(max({_STARTED})) or {_WAS_AWAY}))"
)
"""Its exporter was away for a part of the time range, and counts from 0 again."""
