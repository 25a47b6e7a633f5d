# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# NVLink and PCIe.
groups:
  # NVLink has the most series of all, so this group runs the least often.
  - name: gpuvitals-gpu-links
    interval: 2m
    rules:
      # The share of a GPU's links that are not down. No rule reads it; it is for users'
      # queries.
      - record: gpu:gpuvitals_gpu_nvlink_up:avg
        expr: avg without (link) (gpuvitals_gpu_nvlink_state > bool 0)

      # A GPU has a status once its registration has ended, and no state where there is no
      # fabric. A status that refuses it is GpuFabricUnhealthy's.
      - record: gpu:gpuvitals_gpu_nvlink_fault:value
        expr: |
          gpuvitals_gpu_fabric_state
          unless gpuvitals_gpu_fabric_status != 3
          unless gpuvitals_gpu_mig_mode == 1
        labels:
          cause: fabric

      # A fault of the fabric takes the links down with it, and its alert says it all.
      - record: gpu:gpuvitals_gpu_nvlink_fault:value
        expr: |
          1 - count without (link) (gpuvitals_gpu_nvlink_missing) / gpuvitals_gpu_nvlinks_expected
            < 1
          unless on (cluster, job, instance, uuid) (
            (
              gpu:gpuvitals_gpu_nvlink_fault:value{cause="fabric"}
              or gpu:gpuvitals_gpu_nvlink_fault:value and on (cluster, job, instance, cause) ALERTS{alertname="GpuFabricUnhealthy"}
            )
            unless on (cluster, job, instance) ALERTS{alertname="GpuNvlinkDegraded", cause="link_down", alertstate="firing"}
          )
        labels:
          cause: link_down

      - alert: GpuNvlinkDegraded
        expr: |
          gpu:gpuvitals_gpu_nvlink_fault:value{cause="link_down"}
          and on (cluster, job, instance, uuid) ALERTS{alertname="GpuNvlinkDegraded", cause="link_down", alertstate="firing"}
          or (
            min without (gpu, uuid) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="link_down"})
            and on (cluster, job, instance) (
              count by (cluster, job, instance) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="link_down"}) > 1
              or ALERTS{alertname="GpuNvlinkDegraded", cause="link_down", uuid=""}
            )
            or on (cluster, job, instance) gpu:gpuvitals_gpu_nvlink_fault:value{cause="link_down"}
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuNvlinkDegraded", cause="link_down"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 6m
        labels:
          severity: warning
          cause: link_down
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU's NVLinks are down or failing.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            Only {{ $value | humanizePercentage }} of the NVLinks that {{ with $labels.gpu }}GPU {{ . }}{{ else }}{{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance }} {{- $gpus := printf "gpu:gpuvitals_gpu_nvlink_fault:value{%s, cause=%q}" $of "link_down" | query }} {{- if eq (len $gpus) 1 }}GPU{{ else }}the worst of GPUs{{ end }} {{ range $others, $_ := sortByLabel "gpu" $gpus }}{{ if $others }}, {{ end }}{{ .Labels.gpu }}{{ end }}{{ end }} on
            {{ $labels.instance }} should have are usable.{{ end }}
            Check Fabric Manager, then reset the GPUs.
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
            }}/GpuNvlinkDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuNvlinkDegraded
        expr: |
          count without (link) (
            group without (kind) (
              rate(gpuvitals_gpu_nvlink_errors_total{kind="crc"}[4m]) > 100
              or rate(gpuvitals_gpu_nvlink_errors_total{kind=~"recovery|recovery_failed"}[4m]) > 0
            )
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuNvlinkDegraded", cause="errors"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 6m
        labels:
          severity: warning
          cause: errors
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU's NVLinks are down or failing.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            {{ $value }} NVLink(s) of GPU {{ $labels.gpu }} on {{ $labels.instance }} keep having
            errors.{{ end }}
            Reset the GPUs; if the errors return, have the board or bridge reseated.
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
            }}/GpuNvlinkDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuNvlinkDegraded
        expr: |
          gpu:gpuvitals_gpu_nvlink_fault:value{cause="fabric"}
          and on (cluster, job, instance, uuid) ALERTS{alertname="GpuNvlinkDegraded", cause="fabric", alertstate="firing"}
          or (
            min without (gpu, uuid) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="fabric"})
            and on (cluster, job, instance) (
              count by (cluster, job, instance) (gpu:gpuvitals_gpu_nvlink_fault:value{cause="fabric"}) > 1
              or ALERTS{alertname="GpuNvlinkDegraded", cause="fabric", uuid=""}
            )
            or on (cluster, job, instance) gpu:gpuvitals_gpu_nvlink_fault:value{cause="fabric"}
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuNvlinkDegraded", cause="fabric"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 6m
        labels:
          severity: warning
          cause: fabric
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU's NVLinks are down or failing.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            {{ with $labels.gpu }}GPU {{ . }}{{ else }}{{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance }} {{- $gpus := printf "gpu:gpuvitals_gpu_nvlink_fault:value{%s, cause=%q}" $of "fabric" | query }} {{- if eq (len $gpus) 1 }}GPU{{ else }}Each of GPUs{{ end }} {{ range $others, $_ := sortByLabel "gpu" $gpus }}{{ if $others }}, {{ end }}{{ .Labels.gpu }}{{ end }}{{ end }} on {{ $labels.instance }} has not joined the NVLink fabric, so CUDA
            programs may fail to start.{{ end }}
            Check that Fabric Manager runs, at the driver's version.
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
            }}/GpuNvlinkDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuPcieDegraded
        expr: |
          gpuvitals_gpu_pcie_link_width < max without (evidence) (gpuvitals_gpu_pcie_link_width_expected)
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuPcieDegraded", cause="width"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 10m
        labels:
          severity: warning
          cause: width
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU's PCIe link is slow or failing.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} runs at x{{ $value }}
            {{- range printf "gpuvitals_gpu_pcie_link_width_expected{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}, and should have x{{ .Value }}
            (evidence: {{ .Labels.evidence }}){{ end }}.{{ end }}
            Reseat the card and its riser.
          gpus: >-
            GPU {{ $labels.gpu }} is {{ $labels.uuid }}
            {{- range printf "group by (serial) (last_over_time(gpuvitals_gpu_info{uuid=%q, serial!=''}[1d]))"
            $labels.uuid | query }}, serial {{ .Labels.serial }}{{ end }}
          workloads: >-
            {{ $of := printf "instance=%q, uuid=%q" $labels.instance $labels.uuid -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuPcieDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      # An idle GPU lowers its generation to save power.
      - alert: GpuPcieDegraded
        expr: |
          gpuvitals_gpu_pcie_link_generation < gpuvitals_gpu_pcie_link_generation_max
          and gpu:gpuvitals_gpu_busy_seconds:rate5m > 0.5
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuPcieDegraded", cause="generation"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 10m
        labels:
          severity: warning
          cause: generation
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU's PCIe link is slow or failing.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} stays at Gen{{ $value }} under load,
            below what its slot allows.{{ end }}
            Check the slot's BIOS settings, then reseat the card.
          gpus: >-
            GPU {{ $labels.gpu }} is {{ $labels.uuid }}
            {{- range printf "group by (serial) (last_over_time(gpuvitals_gpu_info{uuid=%q, serial!=''}[1d]))"
            $labels.uuid | query }}, serial {{ .Labels.serial }}{{ end }}
          workloads: >-
            {{ $of := printf "instance=%q, uuid=%q" $labels.instance $labels.uuid -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuPcieDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuPcieDegraded
        expr: |
          rate(gpuvitals_gpu_pcie_replays_total[4m]) > 1
          or max without (kind) (
            increase(gpuvitals_gpu_pcie_errors_total{kind="fatal"}[30m]) > 0
            and gpuvitals_gpu_pcie_errors_total{kind="fatal"}
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuPcieDegraded", cause="errors"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 10m
        labels:
          severity: warning
          cause: errors
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU's PCIe link is slow or failing.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            The link of GPU {{ $labels.gpu }} on {{ $labels.instance }} keeps replaying packets, or
            had a fatal error.{{ end }}
            Reseat the card and its riser.
          gpus: >-
            GPU {{ $labels.gpu }} is {{ $labels.uuid }}
            {{- range printf "group by (serial) (last_over_time(gpuvitals_gpu_info{uuid=%q, serial!=''}[1d]))"
            $labels.uuid | query }}, serial {{ .Labels.serial }}{{ end }}
          workloads: >-
            {{ $of := printf "instance=%q, uuid=%q" $labels.instance $labels.uuid -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuPcieDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}
