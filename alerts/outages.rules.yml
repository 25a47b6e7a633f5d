# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# Keeps a node's hardware alerts firing while the node is off.
#
# A node that stops answering has not been repaired, so Alertmanager must not say "resolved".
groups:
  - name: gpuvitals-outages
    interval: 30s
    rules:
      # From kube-state-metrics, and empty without it.
      - record: instance:gpuvitals_kubernetes_node_ready:bool
        expr: |
          label_replace(
            max by (cluster, node) (kube_node_status_condition{condition="Ready", status="true"}),
            "instance", "$1", "node", "(.*)"
          )

      # When each node that has one of our alerts was last in service discovery.
      - record: instance:gpuvitals_last_discovered_timestamp_seconds:max
        expr: |
          max by (cluster, job, instance) (timestamp(up) or last_over_time(instance:gpuvitals_last_discovered_timestamp_seconds:max[10m]))
          and on (cluster, job, instance) ALERTS{simulated!=""}

      # Of those, the nodes that may come back. One that left service discovery long ago will
      # not, unless Kubernetes still waits for it. Nor will one that Kubernetes has deleted, one
      # at whose address another program answers, or one that is now scraped under another job.
      # A deletion is remembered for longer than any hardware alert's window.
      - record: instance:gpuvitals_awaited:info
        expr: |
          group without () (
            time() - instance:gpuvitals_last_discovered_timestamp_seconds:max < 86400
            or instance:gpuvitals_last_discovered_timestamp_seconds:max and on (cluster, instance) last_over_time(instance:gpuvitals_kubernetes_node_ready:bool[150s]) == 0
          )
          unless on (cluster, instance) (
            last_over_time(instance:gpuvitals_kubernetes_node_ready:bool[1h]) unless last_over_time(instance:gpuvitals_kubernetes_node_ready:bool[150s]) and on (cluster) instance:gpuvitals_kubernetes_node_ready:bool
          )
          unless on (cluster, job, instance) (up == 1 unless on (cluster, job, instance) gpuvitals_build_info)
          unless on (cluster, job, instance) (
            instance:gpuvitals_last_discovered_timestamp_seconds:max and on (cluster, instance) gpuvitals_build_info unless on (cluster, job, instance) up
          )

      - record: instance:gpuvitals_awaited_and_silent:info
        expr: instance:gpuvitals_awaited:info unless on (cluster, job, instance) gpuvitals_build_info

      # The silent nodes, and those that have come back and still have no driver.
      - record: instance:gpuvitals_awaited_and_unread:info
        expr: |
          instance:gpuvitals_awaited_and_silent:info
          or last_over_time(instance:gpuvitals_awaited_and_unread:info[150s])
          and on (cluster, job, instance) gpuvitals_nvml_up == 0 and on (cluster, job, instance) gpuvitals_host_expected_gpus > 0

      # The alerts that have fired, on nodes that may come back. After a restart of Prometheus
      # they are pending again. But one that is pending on a node that has just answered is a
      # new fault.
      - record: alert:gpuvitals_fired_on_awaited_node:info
        expr: |
          group without (alertstate) (
            ALERTS{simulated!=""}
            and ignoring (alertstate) last_over_time(ALERTS{simulated!="", alertstate="firing"}[1h])
            unless (ALERTS{alertstate="pending"} and on (cluster, job, instance) last_over_time(gpuvitals_build_info[4m]))
          )
          and on (cluster, job, instance) instance:gpuvitals_awaited:info
