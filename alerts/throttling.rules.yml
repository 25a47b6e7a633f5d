# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# Heat, power and sensors.
groups:
  # Each waits longer than its window, so that a blip is out of the window before it can
  # fire.
  - name: gpuvitals-gpu-throttling
    interval: 30s
    rules:
      - record: gpu:gpuvitals_gpu_clock_lost:ratio
        expr: |
          clamp_min(
            1 - gpuvitals_gpu_clock_hertz{clock="sm"} / ignoring (clock) (
              gpuvitals_gpu_clock_boost_hertz
              or ignoring (clock) gpuvitals_gpu_clock_max_hertz{clock="sm"} > 0
            ),
            0
          )
          unless gpuvitals_gpu_utilization_ratio < 0.1

      - record: gpu:gpuvitals_gpu_desktop:info
        expr: |
          group without (name, serial, minor, pci_bus_id, driver_version, vbios_version, architecture, simulated) (
            gpuvitals_gpu_info{name=~".*(GeForce|TITAN|Quadro|RTX).*", name!~".*Server.*"}
          )

      # A desktop card gives up some of its clock to hold its temperature target, by design.
      - record: gpu:gpuvitals_gpu_holds_target:info
        expr: |
          gpu:gpuvitals_gpu_desktop:info
          unless avg_over_time(gpu:gpuvitals_gpu_clock_lost:ratio[2m]) >= 0.2

      - record: gpu:gpuvitals_gpu_cold:info
        expr: |
          group without () (
            min_over_time(gpuvitals_gpu_thermal_margin_celsius[2m]) > 30
            or max_over_time(gpuvitals_gpu_temperature_celsius[2m]) < 55
              unless min_over_time(gpuvitals_gpu_thermal_margin_celsius[2m])
          )
          unless max_over_time(gpuvitals_gpu_memory_temperature_celsius[2m]) >= 75

      - alert: GpuThermalThrottling
        expr: |
          gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_thermal"} > 0.1
          unless ignoring (reason) gpu:gpuvitals_gpu_cold:info
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuThermalThrottling", reason="hw_thermal"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 3m
        labels:
          severity: critical
          reason: hw_thermal
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: Heat holds a GPU's clocks down.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} was throttled ({{ $labels.reason }})
            {{ $value | humanizePercentage }} of the last two minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz
            {{- range printf "100 * gpu:gpuvitals_gpu_clock_lost:ratio{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}: {{ .Value | printf "%.0f" }}% of its clock is lost
            {{- else }}, and it is idle{{ end }}{{ end }}.{{ end }}{{ end }}
            Check the airflow and the fans, or lower its power limit.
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
            {{- range $others, $_ := printf "group by (owner, pipeline) (last_over_time(pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s}[5m]))"
            $of | query | sortByLabel "pipeline" }}
            {{- if $others }}, {{ else }}{{ if $users }}. {{ end }}It holds back {{ end -}}
            pipeline {{ .Labels.pipeline }} of {{ .Labels.owner }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuThermalThrottling.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuThermalThrottling
        expr: |
          gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="sw_thermal"} > 0.1
          unless ignoring (reason) (gpu:gpuvitals_gpu_cold:info or gpu:gpuvitals_gpu_holds_target:info)
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuThermalThrottling", reason="sw_thermal"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 10m
        labels:
          severity: warning
          reason: sw_thermal
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: Heat holds a GPU's clocks down.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} was throttled ({{ $labels.reason }})
            {{ $value | humanizePercentage }} of the last two minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz
            {{- range printf "100 * gpu:gpuvitals_gpu_clock_lost:ratio{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}: {{ .Value | printf "%.0f" }}% of its clock is lost
            {{- else }}, and it is idle{{ end }}{{ end }}.{{ end }}{{ end }}
            Check the airflow and the fans, or lower its power limit.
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
            {{- range $others, $_ := printf "group by (owner, pipeline) (last_over_time(pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s}[5m]))"
            $of | query | sortByLabel "pipeline" }}
            {{- if $others }}, {{ else }}{{ if $users }}. {{ end }}It holds back {{ end -}}
            pipeline {{ .Labels.pipeline }} of {{ .Labels.owner }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuThermalThrottling.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuThrottledWhileCold
        expr: |
          max without (reason) (
            gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_thermal"}
            or gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="sw_thermal"}
              unless ignoring (reason) gpu:gpuvitals_gpu_holds_target:info
          ) > 0.1
          and gpu:gpuvitals_gpu_cold:info
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuThrottledWhileCold"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A thermal flag holds a cold GPU's clocks down.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} was cold, yet slowed by a thermal flag,
            {{ $value | humanizePercentage }} of the last two minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz
            {{- range printf "100 * gpu:gpuvitals_gpu_clock_lost:ratio{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}: {{ .Value | printf "%.0f" }}% of its clock is lost
            {{- else }}, and it is idle{{ end }}{{ end }}.{{ end }}{{ end }}
            Power-cycle the node and update its firmware. If the flag returns, have the card's
            sensors and thermal pads checked.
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
            {{- range $others, $_ := printf "group by (owner, pipeline) (last_over_time(pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s}[5m]))"
            $of | query | sortByLabel "pipeline" }}
            {{- if $others }}, {{ else }}{{ if $users }}. {{ end }}It holds back {{ end -}}
            pipeline {{ .Labels.pipeline }} of {{ .Labels.owner }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuThrottledWhileCold.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuPowerBrake
        expr: |
          gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_power_brake"} > 0.1
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuPowerBrake"})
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
          summary: The server's power brake holds a GPU's clocks down.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} was braked
            {{ $value | humanizePercentage }} of the last two minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz
            {{- range printf "100 * gpu:gpuvitals_gpu_clock_lost:ratio{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}: {{ .Value | printf "%.0f" }}% of its clock is lost
            {{- else }}, and it is idle{{ end }}{{ end }}.{{ end }}{{ end }}
            Check the power supplies and cables.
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
            {{- range $others, $_ := printf "group by (owner, pipeline) (last_over_time(pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s}[5m]))"
            $of | query | sortByLabel "pipeline" }}
            {{- if $others }}, {{ else }}{{ if $users }}. {{ end }}It holds back {{ end -}}
            pipeline {{ .Labels.pipeline }} of {{ .Labels.owner }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuPowerBrake.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuHardwareSlowdown
        expr: |
          gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_slowdown"} > 0.1
          unless ignoring (reason)
          gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=~"hw_thermal|hw_power_brake"} > 0
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuHardwareSlowdown"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The hardware holds a GPU's clocks down and names no cause.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} was in hardware slowdown
            {{ $value | humanizePercentage }} of the last two minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz
            {{- range printf "100 * gpu:gpuvitals_gpu_clock_lost:ratio{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}: {{ .Value | printf "%.0f" }}% of its clock is lost
            {{- else }}, and it is idle{{ end }}{{ end }}.{{ end }}{{ end }}
            Check its temperature, then its power supply.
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
            {{- range $others, $_ := printf "group by (owner, pipeline) (last_over_time(pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s}[5m]))"
            $of | query | sortByLabel "pipeline" }}
            {{- if $others }}, {{ else }}{{ if $users }}. {{ end }}It holds back {{ end -}}
            pipeline {{ .Labels.pipeline }} of {{ .Labels.owner }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuHardwareSlowdown.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      # A desktop card's target may be that very temperature, so it has to be past it.
      - alert: GpuThermalMarginLow
        expr: |
          avg_over_time(gpuvitals_gpu_thermal_margin_celsius[5m]) < 5
          unless (
            gpu:gpuvitals_gpu_desktop:info
            and avg_over_time(gpuvitals_gpu_thermal_margin_celsius[5m]) >= -2
          )
          unless on (cluster, job, instance, uuid) (
            last_over_time(ALERTS{alertname=~"GpuThermalThrottling", alertstate="firing", uuid!=""}[5m])
            unless on (cluster, job, instance, uuid) ALERTS{alertname="GpuThermalMarginLow", alertstate="firing"}
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuThermalMarginLow"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU is close to the temperature at which it throttles.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} had {{ $value | printf "%.1f" }} °C left
            before this model throttles, on average over five minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz
            {{- range printf "100 * gpu:gpuvitals_gpu_clock_lost:ratio{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}: {{ .Value | printf "%.0f" }}% of its clock is lost
            {{- else }}, and it is idle{{ end }}{{ end }}.{{ end }}{{ end }}
            Check the airflow and the inlet temperature.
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
            }}/GpuThermalMarginLow.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      # From Hopper on, the driver gives no limit as a temperature. A desktop card's memory is
      # built to run hotter than HBM, so none is assumed for it.
      - alert: GpuMemoryHot
        expr: |
          avg_over_time(gpuvitals_gpu_memory_temperature_celsius[5m])
          > (
            max without (threshold) (gpuvitals_gpu_temperature_threshold_celsius{threshold="memory_max"})
            or 95 * gpuvitals_gpu_up > 0 unless gpu:gpuvitals_gpu_desktop:info
          ) - 5
          unless on (cluster, job, instance, uuid) (
            last_over_time(ALERTS{alertname=~"GpuThermalThrottling", alertstate="firing", uuid!=""}[5m])
            unless on (cluster, job, instance, uuid) ALERTS{alertname="GpuMemoryHot", alertstate="firing"}
          )
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuMemoryHot"})
            unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))
          )
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU's memory is close to its temperature limit.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            The memory of GPU {{ $labels.gpu }} on {{ $labels.instance }} was at
            {{ $value | printf "%.0f" }} °C on average over five minutes, close to its limit.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz
            {{- range printf "100 * gpu:gpuvitals_gpu_clock_lost:ratio{job=%q, instance=%q, uuid=%q}"
            $labels.job $labels.instance $labels.uuid | query }}: {{ .Value | printf "%.0f" }}% of its clock is lost
            {{- else }}, and it is idle{{ end }}{{ end }}.{{ end }}{{ end }}
            Check the airflow, and the heat sink if its neighbours are cooler.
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
            }}/GpuMemoryHot.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuStuckAtIdleClock
        expr: |
          max_over_time(gpuvitals_gpu_clock_hertz{clock="sm"}[2m])
            / ignoring (clock) gpuvitals_gpu_clock_max_hertz{clock="sm"} > 0 < 0.25
          and avg_over_time(gpuvitals_gpu_utilization_ratio[2m]) > 0.85
          unless ignoring (reason) gpu:gpuvitals_gpu_throttled_seconds:rate2m > 0
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuStuckAtIdleClock"})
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
          summary: A GPU is fully busy at its idle clock.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            GPU {{ $labels.gpu }} on {{ $labels.instance }} is fully busy at only
            {{ $value | humanizePercentage }} of its top clock.{{ end }}
            Undo any clock lock (nvidia-smi -rgc), and check its power limit and power reading. If
            it stays, power-cycle the node.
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
            {{- range $others, $_ := printf "group by (owner, pipeline) (last_over_time(pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s}[5m]))"
            $of | query | sortByLabel "pipeline" }}
            {{- if $others }}, {{ else }}{{ if $users }}. {{ end }}It holds back {{ end -}}
            pipeline {{ .Labels.pipeline }} of {{ .Labels.owner }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuStuckAtIdleClock.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuSensorFailing
        expr: |
          gpuvitals_gpu_sensor_failing == 1
          or on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (
            group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname="GpuSensorFailing"})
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
          summary: A GPU's sensor has stopped giving readings.
          description: >-
            {{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped answering, and
            this fault is not known to be repaired.{{ else -}}
            The {{ $labels.sensor }} reading of GPU {{ $labels.gpu }} on {{ $labels.instance }} used
            to work and now fails. That can come before the GPU hangs.{{ end }}
            Look for Xids, and reset the GPU when its job ends.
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
            }}/GpuSensorFailing.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}
