# Works as it is: everything goes to `gpuvitals webhook`. To page people, fill in a receiver at the
# end of this file and name it in a route. docs/routing.md has the steps.
templates:
  - message.tmpl

route:
  receiver: webhook
  group_by: [cluster, instance, severity, simulated]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    # Pages.
    - receiver: webhook # or pagerduty
      matchers:
        - severity="critical"
        - simulated!="true" # Remove this line to let the demo's faults page.
      routes: &across_nodes
        # A switch or a rollout takes many exporters at once. They are scraped at different
        # moments, so the first waits for the others.
        - matchers: [alertname="GpuvitalsDown"]
          group_by: [cluster, alertname, severity, simulated]
          group_wait: 1m
        # Every rank of a deadlocked job looks hung, on every node that it spans.
        - matchers: [alertname="GpuJobHung"]
          group_by: [cluster, alertname, severity, simulated]
        - matchers: [alertname="WorkloadGpusIdle"]
          group_by: [cluster, alertname, workload_namespace, user, severity, simulated]
        - matchers: [rank_job!=""]
          group_by: [cluster, owner, pipeline, rank_job, severity, simulated]
        - matchers: [pipeline!=""]
          group_by: [cluster, owner, pipeline, severity, simulated]

    # Tickets.
    - receiver: webhook # or slack, or email
      matchers:
        - severity="warning"
        - simulated!="true" # Remove this line to let the demo's faults make tickets.
      repeat_interval: 24h
      routes: *across_nodes

    # The demo's alerts.
    - receiver: webhook
      routes: *across_nodes

# A cause silences its symptoms, on its own node only.
inhibit_rules:
  - source_matchers: [alertname="GpuvitalsDown"]
    target_matchers: [alertname!="GpuvitalsDown"]
    equal: &same_node [cluster, job, instance, simulated]

  - source_matchers: [alertname="GpuDriverUnavailable"]
    target_matchers: [uuid!=""]
    equal: *same_node

  # A GPU that fails from the start never gives its UUID, and a fabric's alert may name no GPU.
  - source_matchers: [alertname="GpuDriverUnavailable"]
    target_matchers: [alertname=~"GpuDown|GpuFabricUnhealthy|GpuNvlinkDegraded"]
    equal: *same_node

  - source_matchers: [alertname="GpuDown", uuid!=""]
    target_matchers: [alertname!="GpuDown"]
    equal: &same_gpu [cluster, job, instance, simulated, uuid]

  - source_matchers: [alertname=~"GpuEccUncorrected|GpuRecoveryActionRequired|GpuRowRemapFailed|GpuSramThresholdExceeded|GpuMemoryUnrepairable"]
    target_matchers: [alertname=~"GpuXidCritical|GpuRowRemapPending|GpuRepairPending|GpuEccCorrectedStorm"]
    equal: *same_gpu

  - source_matchers: [alertname="GpuThermalThrottling", severity="critical"]
    target_matchers: [alertname="GpuThermalThrottling", severity="warning"]
    equal: *same_gpu

  - source_matchers: [alertname="GpuThermalThrottling"]
    target_matchers: [alertname=~"GpuThermalMarginLow|GpuMemoryHot"]
    equal: *same_gpu

  - source_matchers: [alertname=~"GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock"]
    target_matchers: [alertname="GpuStraggler"]
    equal: *same_gpu

  - source_matchers: [alertname=~"JobHung|JobRankSlow", uuid!=""]
    target_matchers: [alertname=~"GpuStraggler|GpuStarved"]
    equal: *same_gpu

  - source_matchers: [alertname="GpuFabricUnhealthy", severity="critical"]
    target_matchers: [alertname="GpuNvlinkDegraded"]
    equal: *same_gpu

  # These are about all the GPUs of the node.
  - source_matchers: [alertname=~"GpuFabricUnhealthy|NvswitchSxidFatal", severity="critical", uuid=""]
    target_matchers: [alertname="GpuNvlinkDegraded"]
    equal: *same_node

# A receiver that no route names sends nothing, and its secret's file need not exist.
receivers:
  - name: webhook
    webhook_configs:
      - url: http://127.0.0.1:10446/

  - name: pagerduty
    pagerduty_configs:
      # The integration key of an Events API v2 service.
      - routing_key_file: /etc/alertmanager/secrets/pagerduty-routing-key
        description: '{{ template "gpuvitals.title" . }}'
        severity: "{{ .GroupLabels.severity }}"
        details:
          firing: '{{ template "gpuvitals.text" . }}'
          resolved: ""
        links:
          - text: Runbook
            href: "{{ (index .Alerts 0).Annotations.runbook_url }}"
          - text: Dashboard
            href: "{{ (index .Alerts 0).Annotations.dashboard_url }}"

  - name: slack
    slack_configs:
      # The URL of an incoming webhook, which also decides the channel.
      - api_url_file: /etc/alertmanager/secrets/slack-webhook-url
        send_resolved: true
        title: '{{ template "gpuvitals.title" . }}'
        fallback: '{{ template "gpuvitals.title" . }}'
        text: '{{ template "gpuvitals.text" . }}'
        mrkdwn_in: [pretext] # The default would read a name's underscores as italics.

  - name: email
    email_configs:
      - to: gpu-oncall@example.com
        from: alertmanager@example.com
        smarthost: smtp.example.com:587
        auth_username: alertmanager@example.com
        auth_password_file: /etc/alertmanager/secrets/smtp-password
        send_resolved: true
        headers:
          Subject: '{{ template "gpuvitals.title" . }}'
        text: '{{ template "gpuvitals.text" . }}'
        html: ""
