"""NVLink and PCIe."""

from functools import partial

from gpuvitals.catalog import gpu, health
from gpuvitals.catalog.alerts.affected import GPU_FAULT, SHARED_FAULT
from gpuvitals.catalog.alerts.model import Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import GPU, GPU_DASHBOARD, NODE
from gpuvitals.catalog.alerts.whole_node import FAULTS, once_per_node, which_gpus

_links = RuleGroup(
    "gpuvitals-gpu-links",
    "2m",
    "NVLink has the most series of all, so this group runs the least often.",
    annotations=GPU_FAULT,
    outlasts_outage=True,
)
_once = partial(once_per_node, _links, "GpuNvlinkDegraded")

_links.record(
    "gpu:gpuvitals_gpu_nvlink_up:avg",
    "avg without (link) (gpuvitals_gpu_nvlink_state > bool 0)",
    comment="The share of a GPU's links that are not down. No rule reads it; it is for users' queries.",
)

_NOT_JOINED = _once(
    "fabric",
    """
        gpuvitals_gpu_fabric_state
        unless gpuvitals_gpu_fabric_status != 3
        unless gpuvitals_gpu_mig_mode == 1
    """,
    "A GPU has a status once its registration has ended, and no state where there is no fabric. "
    "A status that refuses it is GpuFabricUnhealthy's.",
)
_LINKS_DOWN = _once(
    "link_down",
    f"""
        1 - count without (link) (gpuvitals_gpu_nvlink_missing) / gpuvitals_gpu_nvlinks_expected
          < <<GpuNvlinkDegraded.links_up_ratio>>
        unless on ({GPU}) (
          (
            {FAULTS}{{cause="fabric"}}
            or {FAULTS} and on ({NODE}, cause) ALERTS{{alertname="GpuFabricUnhealthy"}}
          )
          unless on ({NODE}) ALERTS{{alertname="GpuNvlinkDegraded", cause="link_down", alertstate="firing"}}
        )
    """,
    "A fault of the fabric takes the links down with it, and its alert says it all.",
)

GPU_NVLINK_DEGRADED = _links.alert(
    "GpuNvlinkDegraded",
    "A GPU's NVLinks are down or failing.",
    Rule(
        severity="warning",
        wait="6m",
        labels={"cause": "link_down"},
        when="An NVLink that has been up, or that like GPUs have, is down or not usable",
        expr=_LINKS_DOWN,
        description="""
            Only {{ $value | humanizePercentage }} of the NVLinks that WHICH on
            {{ $labels.instance }} should have are usable.
        """.replace("WHICH", which_gpus("link_down", several="the worst")),
        next_step="Check Fabric Manager, then reset the GPUs.",
    ),
    Rule(
        severity="warning",
        wait="6m",
        labels={"cause": "errors"},
        when="An NVLink has errors",
        expr="""
            count without (link) (
              group without (kind) (
                rate(gpuvitals_gpu_nvlink_errors_total{kind="crc"}[<<crc_errors_per_second.window>>]) > <<crc_errors_per_second>>
                or rate(gpuvitals_gpu_nvlink_errors_total{kind=~"recovery|recovery_failed"}[<<crc_errors_per_second.window>>]) > 0
              )
            )
        """,
        description="""
            {{ $value }} NVLink(s) of GPU {{ $labels.gpu }} on {{ $labels.instance }} keep having
            errors.
        """,
        next_step="Reset the GPUs; if the errors return, have the board or bridge reseated.",
    ),
    Rule(
        severity="warning",
        wait="6m",
        labels={"cause": "fabric"},
        when="The GPU has not joined the fabric",
        expr=_NOT_JOINED,
        description="""
            WHICH on {{ $labels.instance }} has not joined the NVLink fabric, so CUDA
            programs may fail to start.
        """.replace("WHICH", which_gpus("fabric", several="Each")),
        next_step="Check that Fabric Manager runs, at the driver's version.",
    ),
    limits=[
        Limit("links_up_ratio", 1, "The share of a GPU's expected links that must be usable"),
        Limit("crc_errors_per_second", 100, "CRC errors on one link", "4m", [health.NVLINK_ERRORS]),
    ],
    annotations=SHARED_FAULT,
    dashboard=GPU_DASHBOARD,
    check="links",
)


GPU_PCIE_DEGRADED = _links.alert(
    "GpuPcieDegraded",
    "A GPU's PCIe link is slow or failing.",
    Rule(
        severity="warning",
        wait="10m",
        labels={"cause": "width"},
        when="The PCIe link is narrower than its slot, than it has been, or than `--expect.pcie-width`",
        expr="""
            gpuvitals_gpu_pcie_link_width < max without (evidence) (gpuvitals_gpu_pcie_link_width_expected)
        """,
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} runs at x{{ $value }}
            {{- range printf "gpuvitals_gpu_pcie_link_width_expected{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}, and should have x{{ .Value }}
            (evidence: {{ .Labels.evidence }}){{ end }}.
        """,
        next_step="Reseat the card and its riser.",
    ),
    Rule(
        severity="warning",
        wait="10m",
        labels={"cause": "generation"},
        when="The PCIe link is slow under load",
        comment="An idle GPU lowers its generation to save power.",
        expr="""
            gpuvitals_gpu_pcie_link_generation < gpuvitals_gpu_pcie_link_generation_max
            and gpu:gpuvitals_gpu_busy_seconds:rate5m > <<busy_ratio>>
        """,
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} stays at Gen{{ $value }} under load,
            below what its slot allows.
        """,
        next_step="Check the slot's BIOS settings, then reseat the card.",
    ),
    Rule(
        severity="warning",
        wait="10m",
        labels={"cause": "errors"},
        when="The PCIe link has errors",
        expr="""
            rate(gpuvitals_gpu_pcie_replays_total[<<replays_per_second.window>>]) > <<replays_per_second>>
            or max without (kind) (
              increase(gpuvitals_gpu_pcie_errors_total{kind="fatal"}[<<fatal_errors.window>>]) > <<fatal_errors>>
              and gpuvitals_gpu_pcie_errors_total{kind="fatal"}
            )
        """,
        description="""
            The link of GPU {{ $labels.gpu }} on {{ $labels.instance }} keeps replaying packets, or
            had a fatal error.
        """,
        next_step="Reseat the card and its riser.",
    ),
    limits=[
        Limit(
            "busy_ratio",
            0.5,
            "The utilisation above which the link must be at its full speed",
            "5m",
            [gpu.BUSY, health.PCIE_GENERATION],
        ),
        Limit("replays_per_second", 1, "Replayed packets", "4m", [health.PCIE_REPLAYS]),
        Limit("fatal_errors", 0, "Fatal errors", "30m", [health.PCIE_ERRORS]),
    ],
    dashboard=GPU_DASHBOARD,
    check="links",
)
