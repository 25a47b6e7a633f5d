# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# The exporter, the host and its driver's installation.
groups:
  - name: gpuvitals-node
    interval: 30s
    rules:
      # An exporter whose readings have frozen refuses the scrape, so this covers that too.
      # Under another job name, a target is ours if it has served our metrics within the hour,
      # and stays so for as long as this alert lasts. The third clause is for a node that has
      # left service discovery since, and the last for one that has just come back.
      - alert: GpuvitalsDown
        expr: |
          up{job="gpuvitals"} == 0
          or up == 0 and on (cluster, job, instance) (
            last_over_time(gpuvitals_build_info[1h])
            or last_over_time(ALERTS{alertname="GpuvitalsDown"}[1h])
          )
          or on (cluster, job, instance) group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuvitalsDown"}) unless on (cluster, job, instance) up
          or on (cluster, job, instance) -1 * group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuvitalsDown"})
            and on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_silent:info[210s])
            and on (cluster, job, instance) ALERTS{alertname!="GpuvitalsDown", alertstate="firing", simulated!=""}
        for: 2m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A node's GPUs and pipelines are not being watched.
          description: >-
            {{ if lt $value 0.0 }}{{ $labels.instance }} answers again, and its faults are being checked.
            {{- else }}Prometheus cannot scrape gpuvitals on {{ $labels.instance }}.{{ end }}
            Check that the node is up, then read the exporter's log.
          workloads: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (last_over_time(gpuvitals_gpu_workload_info{%s}[10m]))"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used in the last ten minutes by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuvitalsDown.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-exporter?var-instance={{
            urlquery $labels.instance }}

      # The collectors that read NVML all fail while it is down, which has its own alert, and is
      # normal on a node with no GPU.
      - alert: GpuvitalsCollectorFailing
        expr: |
          1 - avg_over_time(gpuvitals_collector_success[5m]) > 0.5
          and gpuvitals_collector_success
          unless (
            gpuvitals_collector_success{collector=~"clocks|ecc|engines|memory|mig|nvlink|pcie|power|thermal|throttle|utilization"}
            and ignoring (collector) gpuvitals_nvml_up == 0
          )
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: One of the exporter's collectors keeps failing.
          description: >-
            The {{ $labels.collector }} collector on {{ $labels.instance }} failed
            {{ $value | humanizePercentage }} of the last five minutes, so the alerts that need its
            readings may be silent.
            Look for the cause in the exporter's log, and in its failed NVML calls.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuvitalsCollectorFailing.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-exporter?var-instance={{
            urlquery $labels.instance }}

      - alert: GpuDriverMismatch
        expr: |
          (
            gpuvitals_host_driver_mismatch == 1
            or group without (reason) (gpuvitals_nvml_error{reason="version_mismatch"})
          )
          unless gpuvitals_nvml_released == 1
        for: 5m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The NVIDIA kernel module and library differ in version.
          description: >-
            New CUDA programs will fail on {{ $labels.instance }}
            {{- range printf "gpuvitals_host_driver_info{cluster=%q, job=%q, instance=%q}"
            $labels.cluster $labels.job $labels.instance | query }}, which has module {{ .Labels.module_version }}
            and library {{ .Labels.library_version }}{{ end }}.
            Drain it and reboot.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuDriverMismatch.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-exporter?var-instance={{
            urlquery $labels.instance }}

      # The limit is where the calls of one refresh no longer fit in the default interval.
      - alert: GpuDriverSlow
        expr: |
          avg_over_time(gpuvitals_nvml_call_duration_seconds[2m]) > 0.1
          and gpuvitals_nvml_up == 1
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The NVIDIA driver is slow to answer.
          description: >-
            A driver call on {{ $labels.instance }} took {{ $value | humanizeDuration }} on average
            over two minutes, so its GPU readings are late.
            Look for other programs that poll the driver, and check that persistence mode is on.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuDriverSlow.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-exporter?var-instance={{
            urlquery $labels.instance }}

      # A GPU that is lost under a running exporter keeps gpu_up, and is GpuDown's. One that we
      # may not open has no gpu_up, but NVML counts it.
      - record: instance:gpuvitals_gpu_missing:count
        expr: |
          gpuvitals_host_expected_gpus
          - (
            count without (gpu, uuid) (gpuvitals_gpu_up) unless count without (gpu, uuid) (gpuvitals_gpu_up) < gpuvitals_nvml_gpus
            or gpuvitals_nvml_gpus
          )
          and gpuvitals_nvml_up == 1
          unless gpuvitals_nvml_gpus_awaited

      # The window bridges a restart of the exporter.
      - alert: GpuMissing
        expr: |
          last_over_time(instance:gpuvitals_gpu_missing:count[2m]) > 0
          unless gpuvitals_nvml_up == 0
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuMissing"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 5m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The driver sees fewer GPUs than the node should have.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            {{ $value }} GPU(s) on {{ $labels.instance }} did not come up.
            {{- range printf "gpuvitals_host_missing_gpu_info{cluster=%q, job=%q, instance=%q}"
            $labels.cluster $labels.job $labels.instance | query | sortByLabel "pci_address" }}
            At {{ .Labels.pci_address }}: {{ .Labels.reason }}.{{ end }}{{ end }}
            Drain the node and power-cycle it. If a card was removed on purpose, run gpuvitals ack.
          gpus: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance -}}
            {{ range $others, $_ := printf "group by (gpu, uuid, serial) (last_over_time(gpuvitals_gpu_info{%[1]s}[1d])
            unless on (uuid) gpuvitals_gpu_info{%[1]s} unless on (pci_bus_id) gpuvitals_gpu_info{%[1]s}
            and on () gpuvitals_nvml_up{%[1]s} == 1)"
            $of | query | sortByLabel "gpu" }}{{ if $others }}; {{ end }}GPU {{ .Labels.gpu }} is {{ .Labels.uuid }}
            {{- with .Labels.serial }}, serial {{ . }}{{ end }}{{ end }}
          xids: >-
            {{ range printf "topk(1, gpuvitals_xid_unplaced_last_timestamp_seconds{cluster=%q, job=%q, instance=%q})"
            $labels.cluster $labels.job $labels.instance | query -}}
            Last Xid: {{ .Labels.xid }}, at PCI address {{ .Labels.pci_address }}.{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuMissing.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-fleet?var-instance={{
            urlquery $labels.instance }}

      # Writing cold pages out is harmless. Reading them back is what stalls a program.
      - alert: HostSwapping
        expr: rate(gpuvitals_host_swapped_in_bytes_total[5m]) > 1048576
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A host is short of memory and swaps.
          description: >-
            {{ $labels.instance }} read {{ $value | humanize1024 }}B/s back from swap, on average over
            five minutes.
            Use fewer loader workers or shorter queues, or add memory.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/HostSwapping.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-exporter?var-instance={{
            urlquery $labels.instance }}

      - alert: PipelineCannotReport
        expr: |
          gpuvitals_pipeline_processes_unable_to_report > 0
          or ignoring (owner, pipeline, variant) gpuvitals_segment_folder_full == 1
        for: 5m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The segment folder has no room for a program's counts.
          description: >-
            {{ or $labels.pipeline "A new program" }} on {{ $labels.instance }} is unable to report:
            the segment folder has no room.
            Free some space there before the program ends.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/PipelineCannotReport.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-exporter?var-instance={{
            urlquery $labels.instance }}
