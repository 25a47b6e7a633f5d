"""The Fleet dashboard's filters by cluster, namespace and model.

The cluster is a label of every series. A namespace and a model choose GPUs, and through them nodes
and pipelines. They hide only what is known to lie outside them, so a node that has never said what
GPUs it has stays in view.

A namespace chooses the GPUs that its pods have at each moment. A shared GPU belongs whole to each
of its namespaces, and counts once if several are chosen. A GPU keeps its last namespaces while it
or its node is down, while it has errors, and for as long as a critical Xid counts. What belongs to
a node, such as a port, a missing GPU or GpuvitalsDown, shows if the node has a chosen GPU. A
pipeline that shows has the figures of all its nodes.
"""

from collections.abc import Callable

from grafana_foundation_sdk.builders.dashboard import QueryVariable

from dashboards.kit.alerts import Alerts
from dashboards.kit.board import IN_CLUSTER, optional
from dashboards.kit.promql import GPU_ID, NODES, Scope
from dashboards.kit.targets import KNOWN_GPUS
from gpuvitals.catalog import pipelines
from gpuvitals.catalog.alerts.usage import UNUSED, WORKLOAD, WORKLOAD_GPUS_IDLE

FLEET = NODES.narrowed(IN_CLUSTER)
IN_NAMESPACE = FLEET.narrowed('workload_namespace=~"$namespace"')
PIPELINE = "owner, pipeline, variant"
_NODE = "cluster, instance"

# No series has this label, and the pattern matches its absence only while both variables are on
# All. So just one of these two scopes selects anything, and a filter that is off costs nothing.
_UNFILTERED = FLEET.narrowed('no_such_label=~"$namespace$model"')
_FILTERED = FLEET.narrowed('no_such_label!~"$namespace$model"')
_CHOSEN = _FILTERED(KNOWN_GPUS, 'workload_namespace=~"$namespace"', 'name=~"$model"')


def variables() -> list[QueryVariable]:
    return [
        optional("namespace", "workload_namespace", FLEET(KNOWN_GPUS)),
        optional("model", "name", FLEET(KNOWN_GPUS)),
    ]


def chosen_by(labels: str, expr: str) -> str:
    """Keeps the series that share these labels with a chosen GPU, or with no known one."""
    others = f"{_FILTERED(KNOWN_GPUS)} unless on ({labels}) {_CHOSEN}"
    return f"(({expr}) unless on ({labels}) ({others}))"


def on_gpus(expr: str) -> str:
    """Keeps the series of the chosen GPUs."""
    return chosen_by(GPU_ID, expr)


def on_nodes(expr: str) -> str:
    """Keeps the series of the nodes that have a chosen GPU."""
    return chosen_by(_NODE, expr)


def without_uuid(of_a_gpu: Callable[[Scope], str]) -> str:
    """What `node_totals` lacks under a filter: GPUs that never gave a UUID go by their node."""
    return on_nodes(of_a_gpu(_FILTERED.narrowed('uuid=""')))


def of_pipelines(expr: str) -> str:
    """Keeps the pipelines that use a chosen GPU, or that declare none and run beside one."""
    running, declared = _FILTERED(pipelines.PIPELINE_PROCESSES), _FILTERED(pipelines.STAGE_GPU_INFO)
    chosen = (
        f"{declared} and on ({GPU_ID}) {_CHOSEN}"
        f" or ({running} unless on ({PIPELINE}) {declared}) and on ({_NODE}) {_CHOSEN}"
    )
    return f"(({expr}) unless on ({PIPELINE}) ({running} unless on ({PIPELINE}) ({chosen})))"


def chosen_alerts(alerts: Alerts) -> str:
    """A workload's ticket names no node or GPU, so it goes by those that the workload holds."""
    tickets, others = (
        alerts(f'alertname{sign}"{WORKLOAD_GPUS_IDLE.name}"', 'workload_namespace=~"$namespace|"')
        for sign in ("=", "!=")
    )
    chosen = f"{tickets} and on ({WORKLOAD}) ({_UNFILTERED(UNUSED)} or {_CHOSEN})"
    return f"({of_pipelines(on_nodes(on_gpus(others)))} or {chosen})"


def node_totals(record: str, of_a_gpu: Callable[[Scope], str], combine: str = "sum") -> str:
    """Each node's record, or under a filter the same worked out from its chosen GPUs."""
    chosen = f"{combine} by ({_NODE}) (({of_a_gpu(_FILTERED)}) and on ({GPU_ID}) {_CHOSEN})"
    return f"({_UNFILTERED(f'instance:gpuvitals_gpu_{record}')} or {chosen})"
