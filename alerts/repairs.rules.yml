# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# GPUs that wear out, and their repair.
groups:
  - name: gpuvitals-gpu-repairs
    interval: 30s
    rules:
      - alert: GpuSramThresholdExceeded
        expr: last_over_time(gpuvitals_gpu_ecc_sram_threshold_exceeded[5m]) == 1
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
            The uncorrected SRAM errors of GPU {{ $labels.gpu }} on {{ $labels.instance }} have
            passed NVIDIA's threshold, and no reset cures that.
            Take it out of service and ask for an RMA.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuSramThresholdExceeded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuMemoryUnrepairable
        expr: last_over_time(gpuvitals_gpu_memory_unrepairable[5m]) == 1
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has bad memory that it cannot repair.
            Take it out of service and run the field diagnostic for an RMA.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuMemoryUnrepairable.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuRepairPending
        expr: gpuvitals_gpu_repair_pending == 1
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has a {{ $labels.kind }} repair pending.
            Reboot the node when its jobs end.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuRepairPending.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuEccDisabled
        expr: gpuvitals_gpu_ecc_mode < gpuvitals_gpu_ecc_mode_expected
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
            ECC has been turned off on GPU {{ $labels.gpu }} on {{ $labels.instance }}, so memory
            errors go unnoticed.
            Turn it on with nvidia-smi -e 1 and reboot, or run gpuvitals ack --intended.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuEccDisabled.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuRowRemapPending
        expr: gpuvitals_gpu_row_remap_pending == 1 or gpuvitals_gpu_retired_pages_pending == 1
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has a bad row or page that stays in use
            until a reset.
            Reset it when the current job ends.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuRowRemapPending.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuEccCorrectedStorm
        expr: increase(gpuvitals_gpu_ecc_errors_total{kind="corrected"}[10m]) > 100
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} corrected {{ $value | printf "%.0f" }}
            ECC errors in ten minutes.
            No data is harmed. Check its row remaps, and plan a reset.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuEccCorrectedStorm.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuFaultsRecurring
        expr: last_over_time(gpuvitals_gpu_recent_faults[5m]) >= 3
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has failed {{ $value }} times in
            30 days.
            Resets have not cured it. Write its history with gpuvitals report --gpu, and have it
            checked.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuFaultsRecurring.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}
