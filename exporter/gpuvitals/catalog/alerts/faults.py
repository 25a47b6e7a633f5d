"""A driver or a card that has failed."""

from gpuvitals.catalog.alerts.affected import GPU_FAULT, LOST_GPU, NODE_FAULT
from gpuvitals.catalog.alerts.model import Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import EXPORTER_DASHBOARD, GPU_DASHBOARD, LAST_XIDS, XID_AGE

_XID_DESCRIPTION = """
    GPU {{ $labels.gpu }} on {{ $labels.instance }} had Xid {{ $labels.xid }}
    {{ $value | printf "%.0f" | humanizeDuration }} ago.
    {{- range printf "last_over_time(gpuvitals_xid_info{cluster=%q, job=%q, instance=%q, xid=%q}[5m])"
    $labels.cluster $labels.job $labels.instance $labels.xid | query }}
    {{ .Labels.xid_name }}: {{ .Labels.xid_action }}{{ end }}
"""

_faults = RuleGroup(
    "gpuvitals-gpu-faults",
    "30s",
    "One group, so that the alerts of one fault start together and make one "
    "notification, and so that a symptom never outlasts the cause that inhibits it.",
    annotations=GPU_FAULT,
    outlasts_outage=True,
)


GPU_DOWN = _faults.alert(
    "GpuDown",
    "A GPU does not answer.",
    Rule(
        severity="critical",
        wait="2m",
        when="A GPU is lost or hung",
        comment="The window bridges a failed scrape, except under a dead driver, whose alert "
        "would then no longer inhibit this one. A GPU may come back under another "
        "index.",
        expr="""
            last_over_time(gpuvitals_gpu_up[90s]) == 0
            unless ignoring (gpu) gpuvitals_gpu_up == 1
            unless ignoring (gpu, uuid) last_over_time(gpuvitals_nvml_released[90s]) == 1
            unless ignoring (gpu, uuid) (last_over_time(gpuvitals_nvml_up[90s]) == 0 unless gpuvitals_nvml_up)
        """,
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} is down
            {{- range printf "gpuvitals_gpu_error{job=%q, instance=%q, gpu=%q, uuid=%q}"
            $labels.job $labels.instance $labels.gpu $labels.uuid | query }} ({{ .Labels.reason }}){{ end }}.
        """,
        next_step="Drain the node, then reset the GPU or reboot.",
    ),
    annotations={**LOST_GPU, "xids": LAST_XIDS},
    dashboard=GPU_DASHBOARD,
    check="gpus",
)


GPU_DRIVER_UNAVAILABLE = _faults.alert(
    "GpuDriverUnavailable",
    "The NVIDIA driver does not answer.",
    Rule(
        severity="critical",
        wait="1m",
        when="NVML does not answer on a node that has GPUs",
        comment="Only where a GPU should be: one is on the bus or has been seen, or the bus "
        "cannot be read and a driver is installed. It waits less than GpuDown, which it "
        "inhibits.",
        expr="""
            gpuvitals_nvml_up == 0
            and (
              gpuvitals_host_expected_gpus > 0
              or count without (gpu, uuid) (gpuvitals_gpu_up)
              or (
                group without (reason) (gpuvitals_nvml_error{reason!="library_not_found"})
                unless gpuvitals_host_expected_gpus
              )
            )
            unless gpuvitals_nvml_released == 1
        """,
        description="""
            No GPU on {{ $labels.instance }} can be read
            {{- range printf "gpuvitals_nvml_error{cluster=%q, job=%q, instance=%q}"
            $labels.cluster $labels.job $labels.instance | query }} ({{ .Labels.reason }}){{ end }}.
            {{- range printf "gpuvitals_nvml_stalled_first{cluster=%q, job=%q, instance=%q}"
            $labels.cluster $labels.job $labels.instance | query }} GPU {{ .Labels.gpu }} stalled first.{{ end }}
            {{- if printf "gpuvitals_host_nouveau_loaded{cluster=%q, job=%q, instance=%q} == 1"
            $labels.cluster $labels.job $labels.instance | query }} nouveau is loaded.{{ end }}
        """,
        next_step="Run gpuvitals doctor there.",
    ),
    annotations={
        **NODE_FAULT,
        "xids": """
            {{ range printf "topk(1, gpuvitals_gpu_xid_last_timestamp_seconds{cluster=%q, job=%q, instance=%q}
            > time() - 3600)" $labels.cluster $labels.job $labels.instance | query -}}
            Last Xid: {{ .Labels.xid }}, on GPU {{ .Labels.gpu }}.{{ end }}
        """,
    },
    dashboard=EXPORTER_DASHBOARD,
    check="driver",
)


GPU_ECC_UNCORRECTED = _faults.alert(
    "GpuEccUncorrected",
    "GPU memory had an error that ECC could not correct.",
    Rule(
        severity="critical",
        wait="2m",
        when="An uncorrected ECC error since the last reset",
        comment="Not a rate: the count holds errors from before the first scrape, and a reset "
        "clears it. last_over_time keeps the alert from ending, and paging anew, at an "
        "exporter restart.",
        expr="""
            last_over_time(gpuvitals_gpu_ecc_errors_total{kind="uncorrected"}[5m]) > 0
        """,
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has had {{ $value }} uncorrected ECC
            error(s) since its last reset.
        """,
        next_step="Drain and reset it. This alone is no ground for an RMA.",
    ),
    annotations={"xids": LAST_XIDS},
    dashboard=GPU_DASHBOARD,
    check="ecc",
)


GPU_ROW_REMAP_FAILED = _faults.alert(
    "GpuRowRemapFailed",
    "A GPU could not replace a bad row of its memory.",
    Rule(
        severity="critical",
        wait="2m",
        when="A bad row could not be replaced",
        expr="last_over_time(gpuvitals_gpu_row_remap_failed[5m]) == 1",
        description="""
            A row remap failed on GPU {{ $labels.gpu }} on {{ $labels.instance }}, and no reset
            cures that.
        """,
        next_step="Take it out of service and run the field diagnostic for an RMA.",
    ),
    dashboard=GPU_DASHBOARD,
    check="ecc",
)


GPU_RECOVERY_ACTION_REQUIRED = _faults.alert(
    "GpuRecoveryActionRequired",
    "The driver asks for a recovery action.",
    Rule(
        severity="critical",
        wait="2m",
        when="The driver asks for a reset or a reboot",
        expr="""
            last_over_time(gpuvitals_gpu_recovery_action[5m]) > 0
            unless ignoring (action) gpuvitals_gpu_recovery_action == 0
        """,
        description="""
            The driver asks for {{ $labels.action }} for GPU {{ $labels.gpu }} on
            {{ $labels.instance }}.
        """,
        next_step="Drain the node and do that.",
    ),
    annotations={"xids": LAST_XIDS},
    dashboard=GPU_DASHBOARD,
    check="ecc",
)


_faults.record(
    "gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m",
    "max without (gpu) (last_over_time(gpuvitals_gpu_xid_acknowledged_timestamp_seconds[5m]))",
)
_faults.record(
    "gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m",
    """
        last_over_time(gpuvitals_gpu_xid_last_timestamp_seconds[5m])
        and on (job, instance, xid) last_over_time(gpuvitals_xid_info{xid_severity="critical"}[5m])
        unless last_over_time(gpuvitals_gpu_xid_last_timestamp_seconds[5m])
          <= ignoring (gpu, xid) group_left gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m
        or last_over_time(gpuvitals_gpu_xid_last_fatal_timestamp_seconds[5m])
        unless last_over_time(gpuvitals_gpu_xid_last_fatal_timestamp_seconds[5m])
          <= ignoring (gpu, xid) group_left gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m
    """,
    comment="Xids that are critical by their code or by their text, and have not been acknowledged.",
)

GPU_XID_CRITICAL = _faults.alert(
    "GpuXidCritical",
    "The driver reported a fault of the GPU.",
    Rule(
        severity="critical",
        wait="3m",
        when="A [critical Xid](xid.md) in the last <<age_seconds>> s",
        comment="It waits longer than the alerts above, which inhibit it, and it ends when they "
        "end: otherwise the reset that cures them would be followed by a page for the "
        "old Xid.",
        expr="""
            time() - gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m < <<age_seconds>>
            unless (
              gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m
              < on (job, instance, uuid) group_left
              max by (job, instance, uuid) (
                max_over_time(timestamp(ALERTS{
                  alertname=~"GpuDown|GpuEccUncorrected|GpuRecoveryActionRequired", alertstate="firing"
                })[<<age_seconds>>s:30s])
              )
              unless on (job, instance, uuid) ALERTS{
                alertname=~"GpuDown|GpuEccUncorrected|GpuRecoveryActionRequired", alertstate="firing"
              }
            )
        """,
        description=_XID_DESCRIPTION.rstrip()
        + """
    {{- if printf "gpuvitals_gpu_xid_last_fatal_timestamp_seconds{job=%q, instance=%q, uuid=%q, xid=%q}"
    $labels.job $labels.instance $labels.uuid $labels.xid | query }}. It says fatal.{{ end }}
""",
    ),
    limits=[XID_AGE],
    dashboard=GPU_DASHBOARD,
    check="xid",
)

_RECENT_WARNING = """
    time() - gpuvitals_gpu_xid_last_timestamp_seconds < <<age_seconds>>
    and on (job, instance, xid) gpuvitals_xid_info{xid_severity="warning"}
    unless gpuvitals_gpu_xid_last_timestamp_seconds
      <= ignoring (gpu, xid) group_left gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m
"""
# A contained memory error comes from the hardware, but is known to stop only its program.
_MAY_BE_THE_GPU = 'gpuvitals_xid_info{xid_class=~"hardware|unknown", xid!="94"}'

GPU_XID_APPLICATION = _faults.alert(
    "GpuXidApplication",
    "The driver reported an error that stops a program, not the GPU.",
    Rule(
        severity="warning",
        wait="3m",
        when="An Xid that stops a program, in the last <<age_seconds>> s",
        expr=f"{_RECENT_WARNING}    unless on (job, instance, xid) {_MAY_BE_THE_GPU}",
        description=_XID_DESCRIPTION,
    ),
    outlasts_outage=False,
    limits=[XID_AGE],
    dashboard=GPU_DASHBOARD,
    check="xid",
)


GPU_XID_SUSPECT = _faults.alert(
    "GpuXidSuspect",
    "The driver reported an error that may be a fault of the GPU.",
    Rule(
        severity="warning",
        wait="3m",
        when="An unknown Xid, or one of the hardware that is not known to be fatal, in the last "
        "<<age_seconds>> s",
        expr=f"{_RECENT_WARNING}    and on (job, instance, xid) {_MAY_BE_THE_GPU}\n"
        "    unless time() - gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m < <<age_seconds>>",
        description=_XID_DESCRIPTION,
    ),
    limits=[XID_AGE],
    dashboard=GPU_DASHBOARD,
    check="xid",
)
