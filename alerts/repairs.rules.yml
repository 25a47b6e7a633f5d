# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# GPUs that wear out, and their repair.
groups:
  - name: gpuvitals-gpu-repairs
    interval: 30s
    rules:
      - alert: GpuSramThresholdExceeded
        expr: |
          last_over_time(gpuvitals_gpu_ecc_sram_threshold_exceeded[5m]) == 1
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuSramThresholdExceeded"})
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
          summary: A GPU has had more SRAM errors than NVIDIA allows.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            The uncorrected SRAM errors of GPU {{ $labels.gpu }} on {{ $labels.instance }} have
            passed NVIDIA's threshold, and no reset cures that.{{ end }}
            Take it out of service and ask for an RMA.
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
            }}/GpuSramThresholdExceeded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuMemoryUnrepairable
        expr: |
          last_over_time(gpuvitals_gpu_memory_unrepairable[5m]) == 1
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuMemoryUnrepairable"})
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
          summary: A GPU has bad memory that it cannot repair.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has bad memory that it cannot repair.{{ end }}
            Take it out of service and run the field diagnostic for an RMA.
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
            }}/GpuMemoryUnrepairable.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuRepairPending
        expr: |
          gpuvitals_gpu_repair_pending == 1
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuRepairPending"})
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
          summary: A GPU waits to replace a bad part with a spare.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has a {{ $labels.kind }} repair pending.{{ end }}
            Reboot the node when its jobs end.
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
            }}/GpuRepairPending.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuEccDisabled
        expr: |
          gpuvitals_gpu_ecc_mode < gpuvitals_gpu_ecc_mode_expected
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuEccDisabled"})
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
          summary: ECC is off on a GPU that had it on.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            ECC has been turned off on GPU {{ $labels.gpu }} on {{ $labels.instance }}, so memory
            errors go unnoticed.{{ end }}
            Turn it on with nvidia-smi -e 1 and reboot, or run gpuvitals ack --intended.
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
            }}/GpuEccDisabled.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuRowRemapPending
        expr: |
          gpuvitals_gpu_row_remap_pending == 1 or gpuvitals_gpu_retired_pages_pending == 1
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuRowRemapPending"})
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
          summary: A GPU needs a reset to stop using bad memory.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has a bad row or page that stays in use
            until a reset.{{ end }}
            Reset it when the current job ends.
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
            }}/GpuRowRemapPending.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuEccCorrectedStorm
        expr: |
          increase(gpuvitals_gpu_ecc_errors_total{kind="corrected"}[10m]) > 100
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuEccCorrectedStorm"})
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
          summary: A GPU corrects ECC errors at a high rate.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} corrected {{ $value | printf "%.0f" }}
            ECC errors in ten minutes.{{ end }}
            No data is harmed. Check its row remaps, and plan a reset.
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
            }}/GpuEccCorrectedStorm.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuFaultsRecurring
        expr: |
          last_over_time(gpuvitals_gpu_recent_faults[5m]) >= 3
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuFaultsRecurring"})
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
          summary: A GPU keeps failing.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has failed {{ $value }} times in
            30 days.{{ end }}
            Resets have not cured it. Write its history with gpuvitals report --gpu, and have it
            checked.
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
            }}/GpuFaultsRecurring.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}
