# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# Heat and power.
groups:
  # Each waits longer than its window, so that a blip is out of the window before it can
  # fire.
  - name: gpuvitals-gpu-throttling
    interval: 30s
    rules:
      - alert: GpuThermalThrottling
        expr: gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_thermal"} > 0.1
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} was throttled ({{ $labels.reason }})
            {{ $value | humanizePercentage }} of the last two minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz{{ end }}.{{ end }}
            Check the airflow and the fans, or lower its power limit.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuThermalThrottling.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuThermalThrottling
        expr: gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="sw_thermal"} > 0.1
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} was throttled ({{ $labels.reason }})
            {{ $value | humanizePercentage }} of the last two minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz{{ end }}.{{ end }}
            Check the airflow and the fans, or lower its power limit.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuThermalThrottling.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuPowerBrake
        expr: gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_power_brake"} > 0.1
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} was braked
            {{ $value | humanizePercentage }} of the last two minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz{{ end }}.{{ end }}
            Check the power supplies and cables.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuPowerBrake.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuHardwareSlowdown
        expr: |
          gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_slowdown"} > 0.1
          unless ignoring (reason)
          gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=~"hw_thermal|hw_power_brake"} > 0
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} was in hardware slowdown
            {{ $value | humanizePercentage }} of the last two minutes.
            {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
            {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
            $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz{{ end }}.{{ end }}
            Check its temperature, then its power supply.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuHardwareSlowdown.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      - alert: GpuThermalMarginLow
        expr: avg_over_time(gpuvitals_gpu_thermal_margin_celsius[5m]) < 5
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
            GPU {{ $labels.gpu }} on {{ $labels.instance }} had {{ $value | printf "%.1f" }} °C left
            before this model throttles, on average over five minutes.
            Check the airflow and the inlet temperature.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuThermalMarginLow.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-gpu?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}
