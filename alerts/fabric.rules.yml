# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# The NVSwitch fabric, InfiniBand and RoCE.
groups:
  - name: gpuvitals-fabric
    interval: 30s
    rules:
      # Status 3 is NOT_SUPPORTED. A GPU in MIG mode does not use the fabric.
      - record: gpu:gpuvitals_gpu_nvlink_fault:value
        expr: |
          last_over_time(gpuvitals_gpu_fabric_status[90s]) != 0 != 3
          unless gpuvitals_gpu_fabric_state != 3
          unless last_over_time(gpuvitals_gpu_mig_mode[90s]) == 1
        labels:
          cause: refused

      - record: gpu:gpuvitals_gpu_nvlink_fault:value
        expr: |
          last_over_time(gpuvitals_gpu_fabric_health[90s]) == 2
          unless last_over_time(gpuvitals_gpu_fabric_status[90s]) != 0 != 3
          unless gpuvitals_gpu_fabric_state != 3
          unless last_over_time(gpuvitals_gpu_mig_mode[90s]) == 1
        labels:
          cause: unhealthy

      - record: gpu:gpuvitals_gpu_nvlink_fault:value
        expr: gpuvitals_gpu_fabric_health == 3 unless gpuvitals_gpu_mig_mode == 1
        labels:
          cause: limited_capacity

      - alert: GpuFabricUnhealthy
        expr: |
          gpu:gpuvitals_gpu_nvlink_fault:value{cause="refused"}
          and on (cluster, job, instance, uuid) ALERTS{alertname="GpuFabricUnhealthy", cause="refused", alertstate="firing"}
          or (
            min without (gpu, uuid) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="refused"})
            and on (cluster, job, instance) (
              count by (cluster, job, instance) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="refused"}) > 1
              or ALERTS{alertname="GpuFabricUnhealthy", cause="refused", uuid=""}
            )
            or on (cluster, job, instance) gpu:gpuvitals_gpu_nvlink_fault:value{cause="refused"}
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuFabricUnhealthy", cause="refused"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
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
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            The NVLink fabric has refused {{ with $labels.gpu }}GPU {{ . }}{{ else }}{{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance }} {{- $gpus := printf "gpu:gpuvitals_gpu_nvlink_fault:value{%s, cause=%q}" $of "refused" | query }} {{- if eq (len $gpus) 1 }}GPU{{ else }}each of GPUs{{ end }} {{ range $others, $_ := sortByLabel "gpu" $gpus }}{{ if $others }}, {{ end }}{{ .Labels.gpu }}{{ end }}{{ end }} on {{ $labels.instance }} (NVML code
            {{ $value }}), so CUDA programs fail with error 802.{{ end }}
            Drain the node, read Fabric Manager's log, and restart it.
          gpus: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $uuids := $labels.uuid }}{{ if not $uuids }}
            {{- range printf "gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s} or on () last_over_time(gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s}[1d])"
            (printf "%s, cause=%q" $of (index $labels "cause")) | query }}{{ $uuids = print .Labels.uuid "|" $uuids }}{{ end }}{{ end }}
            {{- $of = printf "%s, uuid=~%q" $of $uuids -}}
            {{ range $others, $_ := printf "group by (gpu, uuid, serial) (gpuvitals_gpu_info{%[1]s}
            or on () last_over_time(gpuvitals_gpu_info{%[1]s}[1d]))"
            $of | query | sortByLabel "gpu" }}{{ if $others }}; {{ end }}GPU {{ .Labels.gpu }} is {{ .Labels.uuid }}
            {{- with .Labels.serial }}, serial {{ . }}{{ end }}{{ end }}
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $uuids := $labels.uuid }}{{ if not $uuids }}
            {{- range printf "gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s} or on () last_over_time(gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s}[1d])"
            (printf "%s, cause=%q" $of (index $labels "cause")) | query }}{{ $uuids = print .Labels.uuid "|" $uuids }}{{ end }}{{ end }}
            {{- $of = printf "%s, uuid=~%q" $of $uuids -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuFabricUnhealthy.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuFabricUnhealthy
        expr: |
          gpu:gpuvitals_gpu_nvlink_fault:value{cause="unhealthy"}
          and on (cluster, job, instance, uuid) ALERTS{alertname="GpuFabricUnhealthy", cause="unhealthy", alertstate="firing"}
          or (
            min without (gpu, uuid) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="unhealthy"})
            and on (cluster, job, instance) (
              count by (cluster, job, instance) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="unhealthy"}) > 1
              or ALERTS{alertname="GpuFabricUnhealthy", cause="unhealthy", uuid=""}
            )
            or on (cluster, job, instance) gpu:gpuvitals_gpu_nvlink_fault:value{cause="unhealthy"}
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuFabricUnhealthy", cause="unhealthy"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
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
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            The NVLink fabric is unhealthy for {{ with $labels.gpu }}GPU {{ . }}{{ else }}{{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance }} {{- $gpus := printf "gpu:gpuvitals_gpu_nvlink_fault:value{%s, cause=%q}" $of "unhealthy" | query }} {{- if eq (len $gpus) 1 }}GPU{{ else }}each of GPUs{{ end }} {{ range $others, $_ := sortByLabel "gpu" $gpus }}{{ if $others }}, {{ end }}{{ .Labels.gpu }}{{ end }}{{ end }} on {{ $labels.instance }}, so
            its traffic to other GPUs may fail.{{ end }}
            Drain the node, and read the cause under Fabric in nvidia-smi -q.
          gpus: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $uuids := $labels.uuid }}{{ if not $uuids }}
            {{- range printf "gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s} or on () last_over_time(gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s}[1d])"
            (printf "%s, cause=%q" $of (index $labels "cause")) | query }}{{ $uuids = print .Labels.uuid "|" $uuids }}{{ end }}{{ end }}
            {{- $of = printf "%s, uuid=~%q" $of $uuids -}}
            {{ range $others, $_ := printf "group by (gpu, uuid, serial) (gpuvitals_gpu_info{%[1]s}
            or on () last_over_time(gpuvitals_gpu_info{%[1]s}[1d]))"
            $of | query | sortByLabel "gpu" }}{{ if $others }}; {{ end }}GPU {{ .Labels.gpu }} is {{ .Labels.uuid }}
            {{- with .Labels.serial }}, serial {{ . }}{{ end }}{{ end }}
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $uuids := $labels.uuid }}{{ if not $uuids }}
            {{- range printf "gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s} or on () last_over_time(gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s}[1d])"
            (printf "%s, cause=%q" $of (index $labels "cause")) | query }}{{ $uuids = print .Labels.uuid "|" $uuids }}{{ end }}{{ end }}
            {{- $of = printf "%s, uuid=~%q" $of $uuids -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuFabricUnhealthy.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuFabricUnhealthy
        expr: |
          gpu:gpuvitals_gpu_nvlink_fault:value{cause="limited_capacity"}
          and on (cluster, job, instance, uuid) ALERTS{alertname="GpuFabricUnhealthy", cause="limited_capacity", alertstate="firing"}
          or (
            min without (gpu, uuid) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="limited_capacity"})
            and on (cluster, job, instance) (
              count by (cluster, job, instance) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="limited_capacity"}) > 1
              or ALERTS{alertname="GpuFabricUnhealthy", cause="limited_capacity", uuid=""}
            )
            or on (cluster, job, instance) gpu:gpuvitals_gpu_nvlink_fault:value{cause="limited_capacity"}
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuFabricUnhealthy", cause="limited_capacity"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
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
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            The NVLink fabric has limited capacity for {{ with $labels.gpu }}GPU {{ . }}{{ else }}{{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance }} {{- $gpus := printf "gpu:gpuvitals_gpu_nvlink_fault:value{%s, cause=%q}" $of "limited_capacity" | query }} {{- if eq (len $gpus) 1 }}GPU{{ else }}each of GPUs{{ end }} {{ range $others, $_ := sortByLabel "gpu" $gpus }}{{ if $others }}, {{ end }}{{ .Labels.gpu }}{{ end }}{{ end }} on
            {{ $labels.instance }}, so collectives may be slower.{{ end }}
            Check the switches and their links, and that Fabric Manager runs.
          gpus: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $uuids := $labels.uuid }}{{ if not $uuids }}
            {{- range printf "gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s} or on () last_over_time(gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s}[1d])"
            (printf "%s, cause=%q" $of (index $labels "cause")) | query }}{{ $uuids = print .Labels.uuid "|" $uuids }}{{ end }}{{ end }}
            {{- $of = printf "%s, uuid=~%q" $of $uuids -}}
            {{ range $others, $_ := printf "group by (gpu, uuid, serial) (gpuvitals_gpu_info{%[1]s}
            or on () last_over_time(gpuvitals_gpu_info{%[1]s}[1d]))"
            $of | query | sortByLabel "gpu" }}{{ if $others }}; {{ end }}GPU {{ .Labels.gpu }} is {{ .Labels.uuid }}
            {{- with .Labels.serial }}, serial {{ . }}{{ end }}{{ end }}
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $uuids := $labels.uuid }}{{ if not $uuids }}
            {{- range printf "gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s} or on () last_over_time(gpu:gpuvitals_gpu_nvlink_fault:value{%[1]s}[1d])"
            (printf "%s, cause=%q" $of (index $labels "cause")) | query }}{{ $uuids = print .Labels.uuid "|" $uuids }}{{ end }}{{ end }}
            {{- $of = printf "%s, uuid=~%q" $of $uuids -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuFabricUnhealthy.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: NvswitchSxidFatal
        expr: |
          time() - last_over_time(gpuvitals_nvswitch_sxid_last_timestamp_seconds{kind="fatal"}[5m]) < 1800
          unless last_over_time(gpuvitals_nvswitch_sxid_last_timestamp_seconds[5m])
            <= ignoring (sxid, kind) group_left
            last_over_time(gpuvitals_nvswitch_sxid_acknowledged_timestamp_seconds[5m])
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="NvswitchSxidFatal"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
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
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            The NVSwitch at {{ $labels.pci_address }} on {{ $labels.instance }} had the fatal SXid
            {{ $labels.sxid }} {{ $value | printf "%.0f" | humanizeDuration }} ago.{{ end }}
            Drain the node, then reboot it or reset all its GPUs and NVSwitches.
          gpus: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ range $others, $_ := printf "group by (gpu, uuid, serial) (gpuvitals_gpu_info{%[1]s}
            or on () last_over_time(gpuvitals_gpu_info{%[1]s}[1d]))"
            $of | query | sortByLabel "gpu" }}{{ if $others }}; {{ end }}GPU {{ .Labels.gpu }} is {{ .Labels.uuid }}
            {{- with .Labels.serial }}, serial {{ . }}{{ end }}{{ end }}
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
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
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="InfinibandPortDown"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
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
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} is down. Jobs that span nodes may look like hung GPUs.{{ end }}
            Check its cable, its switch port and the subnet manager.
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/InfinibandPortDown.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-fleet?var-instance={{
            urlquery $labels.instance }}

      - alert: InfinibandPortDegraded
        expr: |
          round(increase(gpuvitals_infiniband_port_link_downs_total[30m])) > 1
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="InfinibandPortDegraded", cause="flapping"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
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
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} went down {{ $value }} times in half an hour.{{ end }}
            Reseat or replace its cable and transceivers.
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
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
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="InfinibandPortDegraded", cause="rate"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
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
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} runs at {{ $value | humanizePercentage }} of the rate that it had.{{ end }}
            Reseat or replace its cable and transceivers.
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/InfinibandPortDegraded.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-fleet?var-instance={{
            urlquery $labels.instance }}

      - alert: InfinibandPortDegraded
        expr: |
          round(increase(gpuvitals_infiniband_port_errors_total[10m])) > 10
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="InfinibandPortDegraded", cause="errors"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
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
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} had {{ $value }} link errors in ten minutes.{{ end }}
            Reseat or replace its cable and transceivers.
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/InfinibandPortDegraded.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-fleet?var-instance={{
            urlquery $labels.instance }}
