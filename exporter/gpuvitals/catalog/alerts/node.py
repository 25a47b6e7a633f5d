"""The exporter, the host and its driver's installation."""

from gpuvitals.catalog import NVML_COLLECTORS, driver, exporter, host
from gpuvitals.catalog.alerts.affected import MISSING_CARDS, NODE_USERS
from gpuvitals.catalog.alerts.model import Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.outages import after_outage, awaiting
from gpuvitals.catalog.alerts.shared import EXPORTER_DASHBOARD, FLEET_DASHBOARD, NODE

_node = RuleGroup("gpuvitals-node", "30s")


GPUVITALS_DOWN = _node.alert(
    "GpuvitalsDown",
    "A node's GPUs and pipelines are not being watched.",
    Rule(
        severity="critical",
        wait="2m",
        when="The exporter cannot be scraped",
        comment="An exporter whose readings have frozen refuses the scrape, so this covers that "
        "too. Under another job name, a target is ours if it has served our metrics within the "
        "hour, and stays so for as long as this alert lasts. The third clause is for a node that "
        "has left service discovery since, and the last for one that has just come back.",
        expr=f"""\
up{{job=<<job>>}} == 0
or up == 0 and on ({NODE}) (
  last_over_time(gpuvitals_build_info[1h])
  or last_over_time(ALERTS{{alertname="GpuvitalsDown"}}[1h])
)
or on ({NODE}) {awaiting("GpuvitalsDown")} unless on ({NODE}) up
or on ({NODE}) -1 * {after_outage("GpuvitalsDown")}""",
        description="""
            {{ if lt $value 0.0 }}{{ $labels.instance }} answers again, and its faults are being checked.
            {{- else }}Prometheus cannot scrape gpuvitals on {{ $labels.instance }}.{{ end }}
        """,
        next_step="Check that the node is up, then read the exporter's log.",
    ),
    limits=[
        Limit(
            "forget_seconds",
            86400,
            "How long it, and the node's hardware alerts, last once the node has left service discovery",
            bounds=(120, 30 * 86400),
            whole=True,
        )
    ],
    annotations=NODE_USERS,
    dashboard=EXPORTER_DASHBOARD,
    not_judged="Only Prometheus can tell whether its scrapes work.",
)


GPUVITALS_COLLECTOR_FAILING = _node.alert(
    "GpuvitalsCollectorFailing",
    "One of the exporter's collectors keeps failing.",
    Rule(
        severity="warning",
        wait="10m",
        when="A collector fails over <<failed_ratio%>> of the time",
        comment="The collectors that read NVML all fail while it is down, which has its own alert, "
        "and is normal on a node with no GPU.",
        expr="""
            1 - avg_over_time(gpuvitals_collector_success[<<failed_ratio.window>>]) > <<failed_ratio>>
            and gpuvitals_collector_success
            unless (
              gpuvitals_collector_success{collector=~"NVML"}
              and ignoring (collector) gpuvitals_nvml_up == 0
            )
        """.replace("NVML", "|".join(sorted(NVML_COLLECTORS))),
        description="""
            The {{ $labels.collector }} collector on {{ $labels.instance }} failed
            {{ $value | humanizePercentage }} of the last five minutes, so the alerts that need its
            readings may be silent.
        """,
        next_step="Look for the cause in the exporter's log, and in its failed NVML calls.",
    ),
    limits=[
        Limit(
            "failed_ratio",
            0.5,
            "The share of the time in which it fails",
            "5m",
            [exporter.COLLECTOR_SUCCESS, driver.NVML_UP],
        )
    ],
    dashboard=EXPORTER_DASHBOARD,
    check="driver",
    role="gap",
)


GPU_DRIVER_MISMATCH = _node.alert(
    "GpuDriverMismatch",
    "The NVIDIA kernel module and library differ in version.",
    Rule(
        severity="warning",
        wait="5m",
        when="The kernel module and the library differ",
        expr="""
            (
              gpuvitals_host_driver_mismatch == 1
              or group without (reason) (gpuvitals_nvml_error{reason="version_mismatch"})
            )
            unless gpuvitals_nvml_released == 1
        """,
        description="""
            New CUDA programs will fail on {{ $labels.instance }}
            {{- range printf "gpuvitals_host_driver_info{cluster=%q, job=%q, instance=%q}"
            $labels.cluster $labels.job $labels.instance | query }}, which has module {{ .Labels.module_version }}
            and library {{ .Labels.library_version }}{{ end }}.
        """,
        next_step="Drain it and reboot.",
    ),
    dashboard=EXPORTER_DASHBOARD,
    check="driver",
)


GPU_DRIVER_SLOW = _node.alert(
    "GpuDriverSlow",
    "The NVIDIA driver is slow to answer.",
    Rule(
        severity="warning",
        wait="10m",
        when="A driver call takes over <<call_seconds>> s, so readings are late",
        comment="The limit is where the calls of one refresh no longer fit in the default "
        "interval.",
        expr="""
            avg_over_time(gpuvitals_nvml_call_duration_seconds[<<call_seconds.window>>]) > <<call_seconds>>
            and gpuvitals_nvml_up == 1
        """,
        description="""
            A driver call on {{ $labels.instance }} took {{ $value | humanizeDuration }} on average
            over two minutes, so its GPU readings are late.
        """,
        next_step="Look for other programs that poll the driver, and check that persistence mode "
        "is on.",
    ),
    limits=[
        Limit(
            "call_seconds",
            0.1,
            "The mean time of a driver call",
            "2m",
            [exporter.NVML_CALL_DURATION],
        )
    ],
    dashboard=EXPORTER_DASHBOARD,
    check="driver",
)


_node.record(
    "instance:gpuvitals_gpu_missing:count",
    """
        gpuvitals_host_expected_gpus
        - (
          count without (gpu, uuid) (gpuvitals_gpu_up) unless count without (gpu, uuid) (gpuvitals_gpu_up) < gpuvitals_nvml_gpus
          or gpuvitals_nvml_gpus
        )
        and gpuvitals_nvml_up == 1
        unless gpuvitals_nvml_gpus_awaited
    """,
    comment="A GPU that is lost under a running exporter keeps gpu_up, and is GpuDown's. One "
    "that we may not open has no gpu_up, but NVML counts it.",
)

GPU_MISSING = _node.alert(
    "GpuMissing",
    "The driver sees fewer GPUs than the node should have.",
    Rule(
        severity="critical",
        wait="5m",
        when="Fewer GPUs than the bus has, the node has had, or `--expect.gpus` says",
        comment="The window bridges a restart of the exporter.",
        expr="""
            last_over_time(instance:gpuvitals_gpu_missing:count[2m]) > <<missing_gpus>>
            unless gpuvitals_nvml_up == 0
        """,
        description="""
            {{ $value }} GPU(s) on {{ $labels.instance }} did not come up.
            {{- range printf "gpuvitals_host_missing_gpu_info{cluster=%q, job=%q, instance=%q}"
            $labels.cluster $labels.job $labels.instance | query | sortByLabel "pci_address" }}
            At {{ .Labels.pci_address }}: {{ .Labels.reason }}.{{ end }}
        """,
        next_step="Drain the node and power-cycle it. If a card was removed on purpose, run "
        "gpuvitals ack.",
    ),
    limits=[Limit("missing_gpus", 0, "GPUs that may be missing")],
    annotations={
        **MISSING_CARDS,
        "xids": """
            {{ range printf "topk(1, gpuvitals_xid_unplaced_last_timestamp_seconds{cluster=%q, job=%q, instance=%q})"
            $labels.cluster $labels.job $labels.instance | query -}}
            Last Xid: {{ .Labels.xid }}, at PCI address {{ .Labels.pci_address }}.{{ end }}
        """,
    },
    dashboard=FLEET_DASHBOARD,
    check="gpus",
    outlasts_outage=True,
)


HOST_SWAPPING = _node.alert(
    "HostSwapping",
    "A host is short of memory and swaps.",
    Rule(
        severity="warning",
        wait="10m",
        when="The host reads memory back from swap",
        comment="Writing cold pages out is harmless. Reading them back is what stalls a program.",
        expr="""
            rate(gpuvitals_host_swapped_in_bytes_total[<<bytes_per_second.window>>]) > <<bytes_per_second>>
        """,
        description="""
            {{ $labels.instance }} read {{ $value | humanize1024 }}B/s back from swap, on average over
            five minutes.
        """,
        next_step="Use fewer loader workers or shorter queues, or add memory.",
    ),
    limits=[
        Limit("bytes_per_second", 2**20, "Memory read back from swap", "5m", [host.SWAPPED_IN])
    ],
    dashboard=EXPORTER_DASHBOARD,
    check="memory",
)


PIPELINE_CANNOT_REPORT = _node.alert(
    "PipelineCannotReport",
    "The segment folder has no room for a program's counts.",
    Rule(
        severity="warning",
        wait="5m",
        when="The segment folder has no room for a program's counts",
        expr="""
            gpuvitals_pipeline_processes_unable_to_report > 0
            or ignoring (owner, pipeline, variant) gpuvitals_segment_folder_full == 1
        """,
        description="""
            {{ or $labels.pipeline "A new program" }} on {{ $labels.instance }} is unable to report:
            the segment folder has no room.
        """,
        next_step="Free some space there before the program ends.",
    ),
    dashboard=EXPORTER_DASHBOARD,
    check="pipelines",
    role="gap",
)
