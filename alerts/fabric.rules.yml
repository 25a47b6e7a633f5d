# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# The NVSwitch fabric, InfiniBand and RoCE.
groups:
  - name: gpuvitals-fabric
    interval: 30s
    rules:
      # Status 3 is NOT_SUPPORTED. A GPU in MIG mode does not use the fabric.
      - alert: GpuFabricUnhealthy
        expr: |
          last_over_time(gpuvitals_gpu_fabric_status[90s]) != 0 != 3
          unless gpuvitals_gpu_fabric_state != 3
          unless last_over_time(gpuvitals_gpu_mig_mode[90s]) == 1
        for: 2m
        labels:
          severity: critical
          cause: refused
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The NVLink fabric does not work as it should for a GPU.
          description: >-
            The NVLink fabric has refused GPU {{ $labels.gpu }} on {{ $labels.instance }} (NVML code
            {{ $value }}), so CUDA programs fail with error 802.
            Drain the node, read Fabric Manager's log, and restart it.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuFabricUnhealthy.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuFabricUnhealthy
        expr: |
          last_over_time(gpuvitals_gpu_fabric_health[90s]) == 2
          unless last_over_time(gpuvitals_gpu_fabric_status[90s]) != 0 != 3
          unless gpuvitals_gpu_fabric_state != 3
          unless last_over_time(gpuvitals_gpu_mig_mode[90s]) == 1
        for: 2m
        labels:
          severity: critical
          cause: unhealthy
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The NVLink fabric does not work as it should for a GPU.
          description: >-
            The NVLink fabric is unhealthy for GPU {{ $labels.gpu }} on {{ $labels.instance }}, so
            its traffic to other GPUs may fail.
            Drain the node, and read the cause under Fabric in nvidia-smi -q.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuFabricUnhealthy.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuFabricUnhealthy
        expr: gpuvitals_gpu_fabric_health == 3 unless gpuvitals_gpu_mig_mode == 1
        for: 5m
        labels:
          severity: warning
          cause: limited_capacity
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The NVLink fabric does not work as it should for a GPU.
          description: >-
            The NVLink fabric has limited capacity for GPU {{ $labels.gpu }} on
            {{ $labels.instance }}, so collectives may be slower.
            Check the switches and their links, and that Fabric Manager runs.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuFabricUnhealthy.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: NvswitchSxidFatal
        expr: |
          time() - last_over_time(gpuvitals_nvswitch_sxid_last_timestamp_seconds{kind="fatal"}[5m]) < 1800
          unless last_over_time(gpuvitals_nvswitch_sxid_last_timestamp_seconds[5m])
            <= ignoring (sxid, kind) group_left
            last_over_time(gpuvitals_nvswitch_sxid_acknowledged_timestamp_seconds[5m])
        for: 2m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: An NVSwitch reported a fatal error.
          description: >-
            The NVSwitch at {{ $labels.pci_address }} on {{ $labels.instance }} had the fatal SXid
            {{ $labels.sxid }} {{ $value | printf "%.0f" | humanizeDuration }} ago.
            Drain the node, then reboot it or reset all its GPUs and NVSwitches.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/NvswitchSxidFatal.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-fleet?var-instance={{
            urlquery $labels.instance }}

      # Only a port that has been active has an expected rate. This is no page, because one
      # switch that restarts would drain every node on it.
      - alert: InfinibandPortDown
        expr: |
          gpuvitals_infiniband_port_active == 0
          and gpuvitals_infiniband_port_rate_expected_bytes_per_second
        for: 5m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: An InfiniBand or RoCE port that was active is down.
          description: >-
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} is down. Jobs that span nodes may look like hung GPUs.
            Check its cable, its switch port and the subnet manager.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/InfinibandPortDown.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-fleet?var-instance={{
            urlquery $labels.instance }}

      - alert: InfinibandPortDegraded
        expr: round(increase(gpuvitals_infiniband_port_link_downs_total[30m])) > 1
        for: 2m
        labels:
          severity: warning
          cause: flapping
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: An InfiniBand or RoCE port flaps, is slow or has errors.
          description: >-
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} went down {{ $value }} times in half an hour.
            Reseat or replace its cable and transceivers.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/InfinibandPortDegraded.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-fleet?var-instance={{
            urlquery $labels.instance }}

      - alert: InfinibandPortDegraded
        expr: |
          gpuvitals_infiniband_port_rate_bytes_per_second
            / (gpuvitals_infiniband_port_rate_expected_bytes_per_second > 0) < 1
        for: 5m
        labels:
          severity: warning
          cause: rate
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: An InfiniBand or RoCE port flaps, is slow or has errors.
          description: >-
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} runs at {{ $value | humanizePercentage }} of the rate that it had.
            Reseat or replace its cable and transceivers.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/InfinibandPortDegraded.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-fleet?var-instance={{
            urlquery $labels.instance }}

      - alert: InfinibandPortDegraded
        expr: round(increase(gpuvitals_infiniband_port_errors_total[10m])) > 10
        for: 2m
        labels:
          severity: warning
          cause: errors
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: An InfiniBand or RoCE port flaps, is slow or has errors.
          description: >-
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} had {{ $value }} link errors in ten minutes.
            Reseat or replace its cable and transceivers.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/InfinibandPortDegraded.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-fleet?var-instance={{
            urlquery $labels.instance }}
