# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# A driver or a card that has failed.
groups:
  # One group, so that the alerts of one fault start together and make one notification, and
  # so that a symptom never outlasts the cause that inhibits it.
  - name: gpuvitals-gpu-faults
    interval: 30s
    rules:
      # The window bridges a failed scrape, except under a dead driver, whose alert would then
      # no longer inhibit this one. A GPU may come back under another index.
      - alert: GpuDown
        expr: |
          last_over_time(gpuvitals_gpu_up[90s]) == 0
          unless ignoring (gpu) gpuvitals_gpu_up == 1
          unless ignoring (gpu, uuid) last_over_time(gpuvitals_nvml_released[90s]) == 1
          unless ignoring (gpu, uuid) (last_over_time(gpuvitals_nvml_up[90s]) == 0 unless gpuvitals_nvml_up)
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuDown"})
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
          summary: A GPU does not answer.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} is down
            {{- range printf "gpuvitals_gpu_error{job=%q, instance=%q, gpu=%q, uuid=%q}"
            $labels.job $labels.instance $labels.gpu $labels.uuid | query }} ({{ .Labels.reason }}){{ end }}.{{ end }}
            Drain the node, then reset the GPU or reboot.
          gpus: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ with $labels.uuid }}{{ $of = printf "%s, uuid=%q" $of . }}{{ else }}
            {{- with $labels.gpu }}{{ $of = printf "%s, gpu=%q" $of . }}{{ end }}{{ end -}}
            {{ range $others, $_ := printf "group by (gpu, uuid, serial) (gpuvitals_gpu_info{%[1]s}
            or on () last_over_time(gpuvitals_gpu_info{%[1]s}[1d]))"
            $of | query | sortByLabel "gpu" }}{{ if $others }}; {{ end }}GPU {{ .Labels.gpu }} is {{ .Labels.uuid }}
            {{- with .Labels.serial }}, serial {{ . }}{{ end }}{{ end }}
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ with $labels.uuid }}{{ $of = printf "%s, uuid=%q" $of . }}{{ else }}
            {{- with $labels.gpu }}{{ $of = printf "%s, gpu=%q" $of . }}{{ end }}{{ end -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
            {{- range $others, $_ := printf "group by (owner, pipeline) (last_over_time(pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s}[5m]))"
            $of | query | sortByLabel "pipeline" }}
            {{- if $others }}, {{ else }}{{ if $users }}. {{ end }}It holds back {{ end -}}
            pipeline {{ .Labels.pipeline }} of {{ .Labels.owner }}{{ end }}
          xids: >-
            {{ range $earlier, $_ := printf "sort(bottomk(3, round(time()
            - last_over_time(gpuvitals_gpu_xid_last_timestamp_seconds{job=%q, instance=%q, uuid=%q}[1d]))))"
            $labels.job $labels.instance $labels.uuid | query }}
            {{- if $earlier }}; before it{{ else }}Last Xid:{{ end }} {{ .Labels.xid }}
            {{- range printf "gpuvitals_xid_info{cluster=%q, job=%q, instance=%q, xid=%q}"
            $labels.cluster $labels.job $labels.instance .Labels.xid | query }} ({{ .Labels.xid_name }}){{ end }},
            {{ humanizeDuration .Value }} ago{{ else }}{{ if ge $value 0.0 }}No Xid was seen.{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuDown.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      # Only where a GPU should be: one is on the bus or has been seen, or the bus cannot be
      # read and a driver is installed. It waits less than GpuDown, which it inhibits.
      - alert: GpuDriverUnavailable
        expr: |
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
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuDriverUnavailable"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 1m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The NVIDIA driver does not answer.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            No GPU on {{ $labels.instance }} can be read
            {{- range printf "gpuvitals_nvml_error{cluster=%q, job=%q, instance=%q}"
            $labels.cluster $labels.job $labels.instance | query }} ({{ .Labels.reason }}){{ end }}.
            {{- range printf "gpuvitals_nvml_stalled_first{cluster=%q, job=%q, instance=%q}"
            $labels.cluster $labels.job $labels.instance | query }} GPU {{ .Labels.gpu }} stalled first.{{ end }}
            {{- if printf "gpuvitals_host_nouveau_loaded{cluster=%q, job=%q, instance=%q} == 1"
            $labels.cluster $labels.job $labels.instance | query }} nouveau is loaded.{{ end }}{{ end }}
            Run gpuvitals doctor there.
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
          xids: >-
            {{ range printf "topk(1, gpuvitals_gpu_xid_last_timestamp_seconds{cluster=%q, job=%q, instance=%q}
            > time() - 3600)" $labels.cluster $labels.job $labels.instance | query -}}
            Last Xid: {{ .Labels.xid }}, on GPU {{ .Labels.gpu }}.{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuDriverUnavailable.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-exporter?var-instance={{
            urlquery $labels.instance }}

      # Not a rate: the count holds errors from before the first scrape, and a reset clears it.
      # last_over_time keeps the alert from ending, and paging anew, at an exporter restart.
      - alert: GpuEccUncorrected
        expr: |
          last_over_time(gpuvitals_gpu_ecc_errors_total{kind="uncorrected"}[5m]) > 0
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuEccUncorrected"})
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
          summary: GPU memory had an error that ECC could not correct.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has had {{ $value }} uncorrected ECC
            error(s) since its last reset.{{ end }}
            Drain and reset it. This alone is no ground for an RMA.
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
          xids: >-
            {{ range $earlier, $_ := printf "sort(bottomk(3, round(time()
            - last_over_time(gpuvitals_gpu_xid_last_timestamp_seconds{job=%q, instance=%q, uuid=%q}[1d]))))"
            $labels.job $labels.instance $labels.uuid | query }}
            {{- if $earlier }}; before it{{ else }}Last Xid:{{ end }} {{ .Labels.xid }}
            {{- range printf "gpuvitals_xid_info{cluster=%q, job=%q, instance=%q, xid=%q}"
            $labels.cluster $labels.job $labels.instance .Labels.xid | query }} ({{ .Labels.xid_name }}){{ end }},
            {{ humanizeDuration .Value }} ago{{ else }}{{ if ge $value 0.0 }}No Xid was seen.{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuEccUncorrected.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuRowRemapFailed
        expr: |
          last_over_time(gpuvitals_gpu_row_remap_failed[5m]) == 1
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuRowRemapFailed"})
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
          summary: A GPU could not replace a bad row of its memory.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            A row remap failed on GPU {{ $labels.gpu }} on {{ $labels.instance }}, and no reset
            cures that.{{ end }}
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
            }}/GpuRowRemapFailed.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuRecoveryActionRequired
        expr: |
          last_over_time(gpuvitals_gpu_recovery_action[5m]) > 0
          unless ignoring (action) gpuvitals_gpu_recovery_action == 0
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuRecoveryActionRequired"})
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
          summary: The driver asks for a recovery action.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            The driver asks for {{ $labels.action }} for GPU {{ $labels.gpu }} on
            {{ $labels.instance }}.{{ end }}
            Drain the node and do that.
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
          xids: >-
            {{ range $earlier, $_ := printf "sort(bottomk(3, round(time()
            - last_over_time(gpuvitals_gpu_xid_last_timestamp_seconds{job=%q, instance=%q, uuid=%q}[1d]))))"
            $labels.job $labels.instance $labels.uuid | query }}
            {{- if $earlier }}; before it{{ else }}Last Xid:{{ end }} {{ .Labels.xid }}
            {{- range printf "gpuvitals_xid_info{cluster=%q, job=%q, instance=%q, xid=%q}"
            $labels.cluster $labels.job $labels.instance .Labels.xid | query }} ({{ .Labels.xid_name }}){{ end }},
            {{ humanizeDuration .Value }} ago{{ else }}{{ if ge $value 0.0 }}No Xid was seen.{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuRecoveryActionRequired.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - record: gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m
        expr: max without (gpu) (last_over_time(gpuvitals_gpu_xid_acknowledged_timestamp_seconds[5m]))

      # Xids that are critical by their code or by their text, and have not been acknowledged.
      - record: gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m
        expr: |
          last_over_time(gpuvitals_gpu_xid_last_timestamp_seconds[5m])
          and on (job, instance, xid) last_over_time(gpuvitals_xid_info{xid_severity="critical"}[5m])
          unless last_over_time(gpuvitals_gpu_xid_last_timestamp_seconds[5m])
            <= ignoring (gpu, xid) group_left gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m
          or last_over_time(gpuvitals_gpu_xid_last_fatal_timestamp_seconds[5m])
          unless last_over_time(gpuvitals_gpu_xid_last_fatal_timestamp_seconds[5m])
            <= ignoring (gpu, xid) group_left gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m

      # It waits longer than the alerts above, which inhibit it, and it ends when they end:
      # otherwise the reset that cures them would be followed by a page for the old Xid.
      - alert: GpuXidCritical
        expr: |
          time() - gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m < 1800
          unless (
            gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m
            < on (job, instance, uuid) group_left
            max by (job, instance, uuid) (
              max_over_time(timestamp(ALERTS{
                alertname=~"GpuDown|GpuEccUncorrected|GpuRecoveryActionRequired", alertstate="firing"
              })[1800s:30s])
            )
            unless on (job, instance, uuid) ALERTS{
              alertname=~"GpuDown|GpuEccUncorrected|GpuRecoveryActionRequired", alertstate="firing"
            }
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuXidCritical"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 3m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The driver reported a fault of the GPU.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} had Xid {{ $labels.xid }}
            {{ $value | printf "%.0f" | humanizeDuration }} ago.
            {{- range printf "last_over_time(gpuvitals_xid_info{cluster=%q, job=%q, instance=%q, xid=%q}[5m])"
            $labels.cluster $labels.job $labels.instance $labels.xid | query }}
            {{ .Labels.xid_name }}: {{ .Labels.xid_action }}{{ end }}
            {{- if printf "gpuvitals_gpu_xid_last_fatal_timestamp_seconds{job=%q, instance=%q, uuid=%q, xid=%q}"
            $labels.job $labels.instance $labels.uuid $labels.xid | query }}. It says fatal.{{ end }}{{ end }}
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
            }}/GpuXidCritical.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuXidApplication
        expr: |
          time() - gpuvitals_gpu_xid_last_timestamp_seconds < 1800
          and on (job, instance, xid) gpuvitals_xid_info{xid_severity="warning"}
          unless gpuvitals_gpu_xid_last_timestamp_seconds
            <= ignoring (gpu, xid) group_left gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m
          unless on (job, instance, xid) gpuvitals_xid_info{xid_class=~"hardware|unknown", xid!="94"}
        for: 3m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The driver reported an error that stops a program, not the GPU.
          description: >-
            GPU {{ $labels.gpu }} on {{ $labels.instance }} had Xid {{ $labels.xid }}
            {{ $value | printf "%.0f" | humanizeDuration }} ago.
            {{- range printf "last_over_time(gpuvitals_xid_info{cluster=%q, job=%q, instance=%q, xid=%q}[5m])"
            $labels.cluster $labels.job $labels.instance $labels.xid | query }}
            {{ .Labels.xid_name }}: {{ .Labels.xid_action }}{{ end }}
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
            }}/GpuXidApplication.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuXidSuspect
        expr: |
          time() - gpuvitals_gpu_xid_last_timestamp_seconds < 1800
          and on (job, instance, xid) gpuvitals_xid_info{xid_severity="warning"}
          unless gpuvitals_gpu_xid_last_timestamp_seconds
            <= ignoring (gpu, xid) group_left gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m
          and on (job, instance, xid) gpuvitals_xid_info{xid_class=~"hardware|unknown", xid!="94"}
          unless time() - gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m < 1800
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuXidSuspect"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 3m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The driver reported an error that may be a fault of the GPU.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} had Xid {{ $labels.xid }}
            {{ $value | printf "%.0f" | humanizeDuration }} ago.
            {{- range printf "last_over_time(gpuvitals_xid_info{cluster=%q, job=%q, instance=%q, xid=%q}[5m])"
            $labels.cluster $labels.job $labels.instance $labels.xid | query }}
            {{ .Labels.xid_name }}: {{ .Labels.xid_action }}{{ end }}{{ end }}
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
            }}/GpuXidSuspect.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}
