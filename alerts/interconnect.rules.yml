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

      - alert: GpuNvlinkDegraded
        expr: |
          1 - count without (link) (gpuvitals_gpu_nvlink_missing) / gpuvitals_gpu_nvlinks_expected
            < 1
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
            Only {{ $value | humanizePercentage }} of the NVLinks that GPU {{ $labels.gpu }} on
            {{ $labels.instance }} should have are usable.
            Check Fabric Manager, then reset the GPUs.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuNvlinkDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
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
            {{ $value }} NVLink(s) of GPU {{ $labels.gpu }} on {{ $labels.instance }} keep having
            errors.
            Reset the GPUs; if the errors return, have the board or bridge reseated.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuNvlinkDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      # A GPU has a status once its registration has ended, and no state where there is no
      # fabric. A status that refuses it is GpuFabricUnhealthy's.
      - alert: GpuNvlinkDegraded
        expr: |
          gpuvitals_gpu_fabric_state
          unless gpuvitals_gpu_fabric_status != 3
          unless gpuvitals_gpu_mig_mode == 1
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has not joined the NVLink fabric, so CUDA
            programs may fail to start.
            Check that Fabric Manager runs, at the driver's version.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuNvlinkDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuPcieDegraded
        expr: gpuvitals_gpu_pcie_link_width < max without (evidence) (gpuvitals_gpu_pcie_link_width_expected)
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} runs at x{{ $value }}
            {{- range printf "gpuvitals_gpu_pcie_link_width_expected{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}, and should have x{{ .Value }}
            (evidence: {{ .Labels.evidence }}){{ end }}.
            Reseat the card and its riser.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuPcieDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      # An idle GPU lowers its generation to save power.
      - alert: GpuPcieDegraded
        expr: |
          gpuvitals_gpu_pcie_link_generation < gpuvitals_gpu_pcie_link_generation_max
          and gpu:gpuvitals_gpu_busy_seconds:rate5m > 0.5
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} stays at Gen{{ $value }} under load,
            below what its slot allows.
            Check the slot's BIOS settings, then reseat the card.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuPcieDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuPcieDegraded
        expr: |
          rate(gpuvitals_gpu_pcie_replays_total[4m]) > 1
          or max without (kind) (
            increase(gpuvitals_gpu_pcie_errors_total{kind="fatal"}[30m]) > 0
            and gpuvitals_gpu_pcie_errors_total{kind="fatal"}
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
            The link of GPU {{ $labels.gpu }} on {{ $labels.instance }} keeps replaying packets, or
            had a fatal error.
            Reseat the card and its riser.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuPcieDegraded.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}
