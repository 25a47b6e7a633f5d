# Written by `make generate` from alerts/alertmanager.yml.
# templates/alertmanagerconfig.yaml gives the routes their receivers.
warningCopies: {GpuThermalThrottling: GpuThermalThrottlingWarning, GpuFabricUnhealthy: GpuFabricUnhealthyWarning}
route:
  groupBy: [cluster, instance, severity, simulated]
  groupWait: 30s
  groupInterval: 5m
  repeatInterval: 4h
  routes:
  - matchers:
    - {name: severity, matchType: '=', value: critical}
    - {name: simulated, matchType: '!=', value: 'true'}
    routes:
    - matchers:
      - {name: alertname, matchType: '=', value: GpuvitalsDown}
      groupBy: [cluster, alertname, severity, simulated]
      groupWait: 1m
    - matchers:
      - {name: alertname, matchType: '=', value: GpuJobHung}
      groupBy: [cluster, alertname, severity, simulated]
    - matchers:
      - {name: alertname, matchType: '=', value: WorkloadGpusIdle}
      groupBy: [cluster, alertname, workload_namespace, user, severity, simulated]
    - matchers:
      - {name: rank_job, matchType: '!=', value: ''}
      groupBy: [cluster, owner, pipeline, rank_job, severity, simulated]
    - matchers:
      - {name: pipeline, matchType: '!=', value: ''}
      groupBy: [cluster, owner, pipeline, severity, simulated]
    receiver: pages
  - matchers:
    - {name: severity, matchType: '=', value: warning}
    - {name: simulated, matchType: '!=', value: 'true'}
    repeatInterval: 24h
    routes:
    - matchers:
      - {name: alertname, matchType: '=', value: GpuvitalsDown}
      groupBy: [cluster, alertname, severity, simulated]
      groupWait: 1m
    - matchers:
      - {name: alertname, matchType: '=', value: GpuJobHung}
      groupBy: [cluster, alertname, severity, simulated]
    - matchers:
      - {name: alertname, matchType: '=', value: WorkloadGpusIdle}
      groupBy: [cluster, alertname, workload_namespace, user, severity, simulated]
    - matchers:
      - {name: rank_job, matchType: '!=', value: ''}
      groupBy: [cluster, owner, pipeline, rank_job, severity, simulated]
    - matchers:
      - {name: pipeline, matchType: '!=', value: ''}
      groupBy: [cluster, owner, pipeline, severity, simulated]
    receiver: tickets
  - routes:
    - matchers:
      - {name: alertname, matchType: '=', value: GpuvitalsDown}
      groupBy: [cluster, alertname, severity, simulated]
      groupWait: 1m
    - matchers:
      - {name: alertname, matchType: '=', value: GpuJobHung}
      groupBy: [cluster, alertname, severity, simulated]
    - matchers:
      - {name: alertname, matchType: '=', value: WorkloadGpusIdle}
      groupBy: [cluster, alertname, workload_namespace, user, severity, simulated]
    - matchers:
      - {name: rank_job, matchType: '!=', value: ''}
      groupBy: [cluster, owner, pipeline, rank_job, severity, simulated]
    - matchers:
      - {name: pipeline, matchType: '!=', value: ''}
      groupBy: [cluster, owner, pipeline, severity, simulated]
    receiver: drills
inhibitRules:
- sourceMatch:
  - {name: alertname, matchType: '=', value: GpuvitalsDown}
  targetMatch:
  - {name: alertname, matchType: '!=', value: GpuvitalsDown}
  equal: [cluster, job, instance, simulated]
- sourceMatch:
  - {name: alertname, matchType: '=', value: GpuDriverUnavailable}
  targetMatch:
  - {name: uuid, matchType: '!=', value: ''}
  equal: [cluster, job, instance, simulated]
- sourceMatch:
  - {name: alertname, matchType: '=', value: GpuDriverUnavailable}
  targetMatch:
  - {name: alertname, matchType: =~, value: GpuDown|GpuFabricUnhealthy|GpuNvlinkDegraded|GpuFabricUnhealthyWarning}
  equal: [cluster, job, instance, simulated]
- sourceMatch:
  - {name: alertname, matchType: '=', value: GpuDown}
  - {name: uuid, matchType: '!=', value: ''}
  targetMatch:
  - {name: alertname, matchType: '!=', value: GpuDown}
  equal: [cluster, job, instance, simulated, uuid]
- sourceMatch:
  - {name: alertname, matchType: =~, value: GpuEccUncorrected|GpuRecoveryActionRequired|GpuRowRemapFailed|GpuSramThresholdExceeded|GpuMemoryUnrepairable}
  targetMatch:
  - {name: alertname, matchType: =~, value: GpuXidCritical|GpuRowRemapPending|GpuRepairPending|GpuEccCorrectedStorm}
  equal: [cluster, job, instance, simulated, uuid]
- sourceMatch:
  - {name: alertname, matchType: '=', value: GpuThermalThrottling}
  - {name: severity, matchType: '=', value: critical}
  targetMatch:
  - {name: alertname, matchType: =~, value: GpuThermalThrottling|GpuThermalThrottlingWarning}
  - {name: severity, matchType: '=', value: warning}
  equal: [cluster, job, instance, simulated, uuid]
- sourceMatch:
  - {name: alertname, matchType: '=', value: GpuThermalThrottling}
  targetMatch:
  - {name: alertname, matchType: =~, value: GpuThermalMarginLow|GpuMemoryHot}
  equal: [cluster, job, instance, simulated, uuid]
- sourceMatch:
  - {name: alertname, matchType: =~, value: GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock}
  targetMatch:
  - {name: alertname, matchType: '=', value: GpuStraggler}
  equal: [cluster, job, instance, simulated, uuid]
- sourceMatch:
  - {name: alertname, matchType: =~, value: JobHung|JobRankSlow}
  - {name: uuid, matchType: '!=', value: ''}
  targetMatch:
  - {name: alertname, matchType: =~, value: GpuStraggler|GpuStarved}
  equal: [cluster, job, instance, simulated, uuid]
- sourceMatch:
  - {name: alertname, matchType: '=', value: GpuFabricUnhealthy}
  - {name: severity, matchType: '=', value: critical}
  targetMatch:
  - {name: alertname, matchType: '=', value: GpuNvlinkDegraded}
  equal: [cluster, job, instance, simulated, uuid]
- sourceMatch:
  - {name: alertname, matchType: =~, value: GpuFabricUnhealthy|NvswitchSxidFatal}
  - {name: severity, matchType: '=', value: critical}
  - {name: uuid, matchType: '=', value: ''}
  targetMatch:
  - {name: alertname, matchType: '=', value: GpuNvlinkDegraded}
  equal: [cluster, job, instance, simulated]
