job: nvidia-dcgm-exporter
links: {grafana: "https://grafana.example", runbooks: "https://gpus.example/runbooks"}
labels: {team: ml}
alerts:
  GpuThermalMarginLow:
    limits:
      margin_celsius: 10
    for: 5m
    severity: critical
    labels: {team: dc}
  GpuStraggler: {enabled: false}
