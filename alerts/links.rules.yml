# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# Where the alerts' links lead. Set `links` in --alerts.config to change them.
groups:
  - name: gpuvitals-links
    interval: 30s
    rules:
      - record: gpuvitals:links:info
        expr: vector(1)
        labels:
          runbooks: http://localhost:10445/runbooks
          grafana: http://localhost:3000
          nodes: http://ADDRESS
