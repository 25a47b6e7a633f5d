"""The NVSwitch fabric, InfiniBand and RoCE."""

from functools import partial

from gpuvitals.catalog import infiniband
from gpuvitals.catalog.alerts.affected import NODE_FAULT, NODE_USERS, SHARED_FAULT
from gpuvitals.catalog.alerts.model import Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import FLEET_DASHBOARD, GPU_DASHBOARD, XID_AGE
from gpuvitals.catalog.alerts.whole_node import once_per_node, which_gpus

_PORT = "Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }}"
_CHECK_THE_CABLE = "Reseat or replace its cable and transceivers."

_fabric = RuleGroup("gpuvitals-fabric", "30s", outlasts_outage=True)
_once = partial(once_per_node, _fabric, "GpuFabricUnhealthy")


GPU_FABRIC_UNHEALTHY = _fabric.alert(
    "GpuFabricUnhealthy",
    "The NVLink fabric does not work as it should for a GPU.",
    Rule(
        severity="critical",
        wait="2m",
        labels={"cause": "refused"},
        when="The fabric has refused the GPU",
        expr=_once(
            "refused",
            """
                last_over_time(gpuvitals_gpu_fabric_status[90s]) != 0 != 3
                unless gpuvitals_gpu_fabric_state != 3
                unless last_over_time(gpuvitals_gpu_mig_mode[90s]) == 1
            """,
            "Status 3 is NOT_SUPPORTED. A GPU in MIG mode does not use the fabric.",
        ),
        description="""
            The NVLink fabric has refused WHICH on {{ $labels.instance }} (NVML code
            {{ $value }}), so CUDA programs fail with error 802.
        """.replace("WHICH", which_gpus("refused")),
        next_step="Drain the node, read Fabric Manager's log, and restart it.",
    ),
    Rule(
        severity="critical",
        wait="2m",
        labels={"cause": "unhealthy"},
        when="The driver calls the fabric unhealthy",
        expr=_once(
            "unhealthy",
            """
                last_over_time(gpuvitals_gpu_fabric_health[90s]) == 2
                unless last_over_time(gpuvitals_gpu_fabric_status[90s]) != 0 != 3
                unless gpuvitals_gpu_fabric_state != 3
                unless last_over_time(gpuvitals_gpu_mig_mode[90s]) == 1
            """,
        ),
        description="""
            The NVLink fabric is unhealthy for WHICH on {{ $labels.instance }}, so
            its traffic to other GPUs may fail.
        """.replace("WHICH", which_gpus("unhealthy")),
        next_step="Drain the node, and read the cause under Fabric in nvidia-smi -q.",
    ),
    Rule(
        severity="warning",
        wait="5m",
        labels={"cause": "limited_capacity"},
        when="The fabric has limited capacity",
        expr=_once(
            "limited_capacity",
            "gpuvitals_gpu_fabric_health == 3 unless gpuvitals_gpu_mig_mode == 1",
        ),
        description="""
            The NVLink fabric has limited capacity for WHICH on
            {{ $labels.instance }}, so collectives may be slower.
        """.replace("WHICH", which_gpus("limited_capacity")),
        next_step="Check the switches and their links, and that Fabric Manager runs.",
    ),
    annotations=SHARED_FAULT,
    dashboard=GPU_DASHBOARD,
    check="links",
)


NVSWITCH_SXID_FATAL = _fabric.alert(
    "NvswitchSxidFatal",
    "An NVSwitch reported a fatal error.",
    Rule(
        severity="critical",
        wait="2m",
        when="A [fatal SXid](xid.md#nvswitch) in the last <<age_seconds>> s",
        expr="""
            time() - last_over_time(gpuvitals_nvswitch_sxid_last_timestamp_seconds{kind="fatal"}[5m]) < <<age_seconds>>
            unless last_over_time(gpuvitals_nvswitch_sxid_last_timestamp_seconds[5m])
              <= ignoring (sxid, kind) group_left
              last_over_time(gpuvitals_nvswitch_sxid_acknowledged_timestamp_seconds[5m])
        """,
        description="""
            The NVSwitch at {{ $labels.pci_address }} on {{ $labels.instance }} had the fatal SXid
            {{ $labels.sxid }} {{ $value | printf "%.0f" | humanizeDuration }} ago.
        """,
        next_step="Drain the node, then reboot it or reset all its GPUs and NVSwitches.",
    ),
    limits=[XID_AGE],
    annotations=NODE_FAULT,
    dashboard=FLEET_DASHBOARD,
    check="xid",
)


INFINIBAND_PORT_DOWN = _fabric.alert(
    "InfinibandPortDown",
    "An InfiniBand or RoCE port that was active is down.",
    Rule(
        severity="warning",
        wait="5m",
        when="A port that has been active is not",
        comment="Only a port that has been active has an expected rate. This is no page, because "
        "one switch that restarts would drain every node on it.",
        expr="""
            gpuvitals_infiniband_port_active == 0
            and gpuvitals_infiniband_port_rate_expected_bytes_per_second
        """,
        description=f"{_PORT} is down. Jobs that span nodes may look like hung GPUs.",
        next_step="Check its cable, its switch port and the subnet manager.",
    ),
    annotations=NODE_USERS,
    dashboard=FLEET_DASHBOARD,
    check="links",
)


INFINIBAND_PORT_DEGRADED = _fabric.alert(
    "InfinibandPortDegraded",
    "An InfiniBand or RoCE port flaps, is slow or has errors.",
    Rule(
        severity="warning",
        wait="2m",
        labels={"cause": "flapping"},
        when="A port has gone down more than <<link_downs>> time(s)",
        expr="""
            round(increase(gpuvitals_infiniband_port_link_downs_total[<<link_downs.window>>])) > <<link_downs>>
        """,
        description=_PORT + " went down {{ $value }} times in half an hour.",
        next_step=_CHECK_THE_CABLE,
    ),
    Rule(
        severity="warning",
        wait="5m",
        labels={"cause": "rate"},
        when="A port is slower than it has been",
        expr="""
            gpuvitals_infiniband_port_rate_bytes_per_second
              / (gpuvitals_infiniband_port_rate_expected_bytes_per_second > 0) < 1
        """,
        description=_PORT + " runs at {{ $value | humanizePercentage }} of the rate that it had.",
        next_step=_CHECK_THE_CABLE,
    ),
    Rule(
        severity="warning",
        wait="2m",
        labels={"cause": "errors"},
        when="A port has gained over <<errors>> errors",
        expr="round(increase(gpuvitals_infiniband_port_errors_total[<<errors.window>>])) > <<errors>>",
        description=_PORT + " had {{ $value }} link errors in ten minutes.",
        next_step=_CHECK_THE_CABLE,
    ),
    limits=[
        Limit("link_downs", 1, "Times that the link went down", "30m", [infiniband.LINK_DOWNS]),
        Limit("errors", 10, "Link errors", "10m", [infiniband.ERRORS]),
    ],
    annotations=NODE_USERS,
    dashboard=FLEET_DASHBOARD,
    check="links",
)
