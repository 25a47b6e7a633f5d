# Written by `make generate`: each alert's limits, and where the rule files hold them.
# templates/_tuning.tpl checks the values against it, and puts them there.
reservedLabels: [action, alertname, alertstate, cause, clock, cluster, collector, compute_instance, device, framework, gpu, gpu_instance, instance, job, kind, link, mig_uuid, objective, owner, pci_address, pipeline, port, profile, program, queue, rank, rank_job, reason, sensor, setting, severity, simulated, slurm_job, stage, sxid, uuid, variant, workload_namespace, workload_pod, xid]
longestWait: 2592000.0
alerts:
  StageP95LatencyHigh:
    late_ratio: {default: 0.1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    late_items: {default: 10, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    items: {default: 100, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  StageP99LatencyHigh:
    late_ratio: {default: 0.02, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    late_items: {default: 10, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    items: {default: 100, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  PipelineP95LatencyHigh:
    late_ratio: {default: 0.1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    late_items: {default: 10, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    items: {default: 100, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  PipelineP99LatencyHigh:
    late_ratio: {default: 0.02, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    late_items: {default: 10, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    items: {default: 100, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  StageLatencyRegressed:
    slowdown_factor: {default: 2, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    slowdown_seconds: {default: 0.005, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    items_per_second: {default: 0.2, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  PipelineStalled:
    usual_time_factor: {default: 3, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    held_back_ratio: {default: 0.5, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    memory_traffic_ratio: {default: 0.05, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    mig_memory_traffic_ratio: {default: 0.01, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  QueueSaturated:
    full_ratio: {default: 0.9, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  StageErrorsHigh:
    error_ratio: {default: 0.05, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    errors: {default: 3, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  PipelineOverLimit: {}
  GpuJobHung:
    busy_ratio: {default: 0.95, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    power_ratio: {default: 0.4, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    memory_traffic_ratio: {default: 0.02, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    mig_occupancy_ratio: {default: 0.1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    mig_memory_traffic_ratio: {default: 0.01, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  GpuStarved:
    busy_ratio: {default: 0.3, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    input_wait_ratio: {default: 0.5, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    saturation_ratio: {default: 0.9, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  CudaDebugSettingEnabled: {}
  GpuStraggler:
    pace_ratio: {default: 0.75, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    median_pace_ratio: {default: 0.5, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    in_use_ratio: {default: 0.05, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  JobHung: {}
  JobRankSlow:
    lost_ratio: {default: 0.2, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  GpuThermalThrottling:
    throttled_ratio: {default: 0.1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    clock_lost_ratio: {default: 0.2, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  GpuThrottledWhileCold:
    throttled_ratio: {default: 0.1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    margin_celsius: {default: 30, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    die_celsius: {default: 55, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    memory_celsius: {default: 75, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuPowerBrake:
    throttled_ratio: {default: 0.1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  GpuHardwareSlowdown:
    throttled_ratio: {default: 0.1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  GpuThermalMarginLow:
    margin_celsius: {default: 5, low: -200, high: 200, whole: false, takes: a number from -200 to 200}
  GpuMemoryHot:
    margin_celsius: {default: 5, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    assumed_limit_celsius: {default: 95, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuStuckAtIdleClock:
    busy_ratio: {default: 0.85, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    clock_ratio: {default: 0.25, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  GpuSensorFailing: {}
  GpuOutOfMemory:
    errors: {default: 0, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuMemoryFragmented:
    fragmented_ratio: {default: 0.2, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    largest_block_ratio: {default: 0.1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    holes_bytes: {default: 536870912, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    holes_ratio: {default: 0.02, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    vast_holes_ratio: {default: 0.25, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    retries: {default: 0, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuMemoryLeak:
    until_full_seconds: {default: 86400, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuAllocatorCacheGrowing:
    until_full_seconds: {default: 86400, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    tensor_growth_ratio: {default: 0.1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  GpuDown: {}
  GpuDriverUnavailable: {}
  GpuEccUncorrected: {}
  GpuRowRemapFailed: {}
  GpuRecoveryActionRequired: {}
  GpuXidCritical:
    age_seconds: {default: 1800, low: 60, high: 86400, whole: true, takes: a whole number from 60 to 86400}
  GpuXidApplication:
    age_seconds: {default: 1800, low: 60, high: 86400, whole: true, takes: a whole number from 60 to 86400}
  GpuXidSuspect:
    age_seconds: {default: 1800, low: 60, high: 86400, whole: true, takes: a whole number from 60 to 86400}
  GpuSramThresholdExceeded: {}
  GpuMemoryUnrepairable: {}
  GpuRepairPending: {}
  GpuEccDisabled: {}
  GpuRowRemapPending: {}
  GpuEccCorrectedStorm:
    corrected_errors: {default: 100, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuFaultsRecurring:
    faults: {default: 3, low: 2, high: 1000, whole: true, takes: a whole number from 2 to 1000}
  GpuNvlinkDegraded:
    links_up_ratio: {default: 1, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    crc_errors_per_second: {default: 100, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuPcieDegraded:
    busy_ratio: {default: 0.5, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
    replays_per_second: {default: 1, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    fatal_errors: {default: 0, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuFabricUnhealthy: {}
  NvswitchSxidFatal:
    age_seconds: {default: 1800, low: 60, high: 86400, whole: true, takes: a whole number from 60 to 86400}
  InfinibandPortDown: {}
  InfinibandPortDegraded:
    link_downs: {default: 1, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    errors: {default: 10, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuvitalsDown:
    forget_seconds: {default: 86400, low: 120, high: 2592000, whole: true, takes: a whole number from 120 to 2.592e+06}
  GpuvitalsCollectorFailing:
    failed_ratio: {default: 0.5, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
  GpuDriverMismatch: {}
  GpuDriverSlow:
    call_seconds: {default: 0.1, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  GpuMissing:
    missing_gpus: {default: 0, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  HostSwapping:
    bytes_per_second: {default: 1048576, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
  PipelineCannotReport: {}
  WorkloadGpusIdle:
    gpus: {default: 1, low: 0, high: 1.7976931348623157e+308, whole: false, takes: a number of 0 or more}
    busy_ratio: {default: 0.01, low: 0, high: 1, whole: false, takes: a number from 0 to 1}
excuses:
  GpuJobHung: [programs, namespaces, pods, slurm_jobs]
  WorkloadGpusIdle: [namespaces, pods, slurm_jobs]
places:
  latency.rules.yml:
  - path: [groups, 0, rules, 0, expr]
    template: 'stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m{objective="p95"} > <<StageP95LatencyHigh.late_ratio>>

      and stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h > <<StageP95LatencyHigh.late_ratio>>

      and stage:gpuvitals_stage_over_objective:increase1h >= <<StageP95LatencyHigh.late_items>>

      and ignoring (objective) stage:gpuvitals_stage_items:increase1h >= <<StageP95LatencyHigh.items>>

      unless ignoring (stage, objective) gpuvitals_pipeline_processes == 0

      unless on (cluster, job, instance, owner, pipeline, variant, stage) stage:gpuvitals_stage_cause_pages:info

      '
  - path: [groups, 0, rules, 1, expr]
    template: 'stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m{objective="p99"} > <<StageP99LatencyHigh.late_ratio>>

      and stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h > <<StageP99LatencyHigh.late_ratio>>

      and stage:gpuvitals_stage_over_objective:increase1h >= <<StageP99LatencyHigh.late_items>>

      and ignoring (objective) stage:gpuvitals_stage_items:increase1h >= <<StageP99LatencyHigh.items>>

      unless ignoring (stage, objective) gpuvitals_pipeline_processes == 0

      unless on (cluster, job, instance, owner, pipeline, variant, stage) stage:gpuvitals_stage_cause_pages:info

      '
  - path: [groups, 0, rules, 2, expr]
    template: 'pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m{objective="p95"} > <<PipelineP95LatencyHigh.late_ratio>>

      and pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h > <<PipelineP95LatencyHigh.late_ratio>>

      and pipeline:gpuvitals_pipeline_over_objective:increase1h >= <<PipelineP95LatencyHigh.late_items>>

      and ignoring (objective) pipeline:gpuvitals_pipeline_items:increase1h >= <<PipelineP95LatencyHigh.items>>

      unless ignoring (objective) gpuvitals_pipeline_processes == 0

      unless on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_cause_pages:info

      '
  - path: [groups, 0, rules, 3, expr]
    template: 'pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m{objective="p99"} > <<PipelineP99LatencyHigh.late_ratio>>

      and pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h > <<PipelineP99LatencyHigh.late_ratio>>

      and pipeline:gpuvitals_pipeline_over_objective:increase1h >= <<PipelineP99LatencyHigh.late_items>>

      and ignoring (objective) pipeline:gpuvitals_pipeline_items:increase1h >= <<PipelineP99LatencyHigh.items>>

      unless ignoring (objective) gpuvitals_pipeline_processes == 0

      unless on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_cause_pages:info

      '
  - path: [groups, 0, rules, 4, expr]
    template: "group without (stage, objective) (\n  stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m{objective=\"p95\"} > <<StageP95LatencyHigh.late_ratio>>\n  and stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h > <<StageP95LatencyHigh.late_ratio>>\n  and stage:gpuvitals_stage_over_objective:increase1h >= <<StageP95LatencyHigh.late_items>>\n  and ignoring (objective) stage:gpuvitals_stage_items:increase1h >= <<StageP95LatencyHigh.items>>\n  unless ignoring (stage, objective) gpuvitals_pipeline_processes == 0\n  or\n  stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m{objective=\"p99\"} > <<StageP99LatencyHigh.late_ratio>>\n  and stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h > <<StageP99LatencyHigh.late_ratio>>\n  and stage:gpuvitals_stage_over_objective:increase1h >= <<StageP99LatencyHigh.late_items>>\n  and ignoring (objective) stage:gpuvitals_stage_items:increase1h >= <<StageP99LatencyHigh.items>>\n  unless ignoring (stage, objective) gpuvitals_pipeline_processes == 0\n  or\n  pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m{objective=\"p95\"} > <<PipelineP95LatencyHigh.late_ratio>>\n  and pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h > <<PipelineP95LatencyHigh.late_ratio>>\n  and pipeline:gpuvitals_pipeline_over_objective:increase1h >= <<PipelineP95LatencyHigh.late_items>>\n  and ignoring (objective) pipeline:gpuvitals_pipeline_items:increase1h >= <<PipelineP95LatencyHigh.items>>\n  unless ignoring (objective) gpuvitals_pipeline_processes == 0\n  or\n  pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m{objective=\"p99\"} > <<PipelineP99LatencyHigh.late_ratio>>\n  and pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h > <<PipelineP99LatencyHigh.late_ratio>>\n  and pipeline:gpuvitals_pipeline_over_objective:increase1h >= <<PipelineP99LatencyHigh.late_items>>\n  and ignoring (objective) pipeline:gpuvitals_pipeline_items:increase1h >= <<PipelineP99LatencyHigh.items>>\n  unless ignoring (objective) gpuvitals_pipeline_processes == 0\n)\n"
  - path: [groups, 1, rules, 1, expr]
    template: "stage:gpuvitals_stage_duration_seconds:p95_rate5m\n  / stage:gpuvitals_stage_duration_seconds:median1d_p95_rate5m > <<StageLatencyRegressed.slowdown_factor>>\nand stage:gpuvitals_stage_duration_seconds:p95_rate5m\n  - stage:gpuvitals_stage_duration_seconds:median1d_p95_rate5m > <<StageLatencyRegressed.slowdown_seconds>>\nand stage:gpuvitals_stage_items:rate5m > <<StageLatencyRegressed.items_per_second>>\nunless ignoring (objective) gpuvitals_stage_objective_seconds\nunless on (cluster, job, instance, owner, pipeline, variant, stage) stage:gpuvitals_stage_cause_pages:info\n"
  pipeline.rules.yml:
  - path: [groups, 0, rules, 4, expr]
    template: "(stage:gpuvitals_stage_items:rate5m == 0) + 1\nand (\n  gpuvitals_stage_in_flight > 0\n  unless ignoring (program, role) gpuvitals_stage_info{role=~\"task|handler\"}\n  or stage:gpuvitals_queue_depth:max > 0\n)\nunless (\n  gpuvitals_stage_oldest_in_flight_seconds < <<PipelineStalled.usual_time_factor>> * stage:gpuvitals_stage_usual_seconds:max\n  and gpuvitals_stage_in_flight > 0\n)\nunless stage:gpuvitals_queue_put_blocked_seconds:max_rate5m > <<PipelineStalled.held_back_ratio>>\nunless ignoring (stage) gpuvitals_pipeline_processes == 0\nunless ignoring (stage) gpuvitals_pipeline_processes_unable_to_report > 0\n"
  - path: [groups, 0, rules, 5, expr]
    template: "group without (stage, uuid, mig_uuid) (\n  stage:gpuvitals_stage_items:rate5m > 0\n  or (\n    gpuvitals_stage_gpu_info\n    and on (job, instance, uuid) gpu:gpuvitals_gpu_memory_utilization_ratio:avg5m > <<PipelineStalled.memory_traffic_ratio>>\n  )\n  or (\n    gpuvitals_stage_gpu_info\n    and on (job, instance, mig_uuid) (\n      gpuvitals_gpu_mig_info\n      and ignoring (compute_instance, profile, mig_uuid)\n      avg_over_time(gpuvitals_gpu_mig_dram_activity_ratio[5m]) > <<PipelineStalled.mig_memory_traffic_ratio>>\n    )\n  )\n)\n"
  - path: [groups, 0, rules, 8, expr]
    template: "(\n  queue:gpuvitals_queue_depth_per_capacity:ratio_avg5m > <<QueueSaturated.full_ratio>>\n  unless ignoring (producer, consumer, scope) gpuvitals_queue_info{scope=\"watched\"}\n  and on (cluster, job, instance, owner, pipeline, variant) (pipeline:gpuvitals_pipeline_late:info unless on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_cause_pages:info)\n)\nor (\n  max without (instance, node, pod) (\n    queue:gpuvitals_queue_depth_per_capacity:ratio_avg5m\n    and ignoring (producer, consumer, scope) gpuvitals_queue_info{scope=\"watched\"}\n  ) > <<QueueSaturated.full_ratio>>\n  and on (cluster, job, owner, pipeline, variant) (pipeline:gpuvitals_pipeline_late:info unless on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_cause_pages:info)\n)\n"
  - path: [groups, 0, rules, 9, expr]
    template: "rate(gpuvitals_stage_errors_total[5m])\n  / rate(gpuvitals_stage_items_total[5m]) > <<StageErrorsHigh.error_ratio>>\nand increase(gpuvitals_stage_errors_total[5m]) >= <<StageErrorsHigh.errors>>\nunless ignoring (stage) gpuvitals_pipeline_processes == 0\n"
  job.rules.yml:
  - path: [groups, 0, rules, 1, expr]
    template: 'avg_over_time(gpuvitals_gpu_mig_sm_occupancy_ratio[5m]) < <<GpuJobHung.mig_occupancy_ratio>>

      and avg_over_time(gpuvitals_gpu_mig_graphics_activity_ratio[5m]) > <<GpuJobHung.busy_ratio>>

      and avg_over_time(gpuvitals_gpu_mig_dram_activity_ratio[5m]) < <<GpuJobHung.mig_memory_traffic_ratio>>

      '
  - path: [groups, 0, rules, 2, expr]
    template: "(\n  avg_over_time(gpuvitals_gpu_power_watts[5m])\n    / last_over_time(gpuvitals_gpu_power_limit_watts[5m]) < <<GpuJobHung.power_ratio>>\n  and gpu:gpuvitals_gpu_busy_seconds:rate5m > <<GpuJobHung.busy_ratio>>\n  and gpu:gpuvitals_gpu_memory_utilization_ratio:avg5m < <<GpuJobHung.memory_traffic_ratio>>\n  unless on (job, instance, uuid) device:gpuvitals_gpu_excused:info\n  or mig:gpuvitals_gpu_mig_spinning_occupancy_ratio:avg5m\n  unless ignoring (compute_instance, profile, mig_uuid) (\n    gpuvitals_gpu_mig_info and on (job, instance, mig_uuid) device:gpuvitals_gpu_excused:info\n  )\n)\nunless on (job, instance, uuid)\n  rank:gpuvitals_rank_waits_for_its_job:info\nunless on (job, instance, uuid)\n  gpuvitals_gpu_processes{program!=\"\", program=~<<GpuJobHung.excuse.programs>>}\nunless on (job, instance, uuid, gpu_instance) (\n  gpuvitals_gpu_workload_info{workload_namespace!=\"\", workload_namespace=~<<GpuJobHung.excuse.namespaces>>}\n  or gpuvitals_gpu_workload_info{workload_pod!=\"\", workload_pod=~<<GpuJobHung.excuse.pods>>}\n  or gpuvitals_gpu_workload_info{slurm_job!=\"\", slurm_job=~<<GpuJobHung.excuse.slurm_jobs>>}\n)\n"
  - path: [groups, 0, rules, 3, expr]
    template: "(\n  stage:gpuvitals_stage_busy_seconds_per_workers:ratio_rate5m > <<GpuStarved.input_wait_ratio>>\n  and ignoring (program, role) gpuvitals_stage_info{role=\"loader\"}\n  or stage:gpuvitals_stage_busy_seconds_per_workers:ratio_rate5m > <<GpuStarved.saturation_ratio>>\n  and stage:gpuvitals_queue_put_blocked_seconds:max_rate5m\n)\nand stage:gpuvitals_stage_items:rate5m > 0\nunless ignoring (uuid, mig_uuid) gpuvitals_stage_gpu_info\nunless ignoring (queue, producer, consumer, scope) label_replace(\n  label_replace(gpuvitals_queue_info, \"stage\", \"$1\", \"producer\", \"(?s)(.*)\")\n  and ignoring (queue, producer, consumer, scope, uuid, mig_uuid) gpuvitals_stage_gpu_info,\n  \"stage\", \"$1\", \"consumer\", \"(?s)(.*)\"\n)\n"
  - path: [groups, 0, rules, 5, expr]
    template: "max without (stage) (\n  (device:gpuvitals_gpu_busy_seconds:rate5m < <<GpuStarved.busy_ratio>>)\n  * ignoring (owner, pipeline, variant, stage) group_right () (\n    gpuvitals_stage_gpu_info\n    and ignoring (uuid, mig_uuid) stage:gpuvitals_queue_get_blocked_seconds:max_rate5m > <<GpuStarved.input_wait_ratio>>\n    or gpuvitals_stage_gpu_info\n    and ignoring (stage, uuid, mig_uuid) (\n      stage:gpuvitals_stage_limits_input:ratio_rate5m\n      and ignoring (program, role) gpuvitals_stage_info{role=\"loader\"}\n    )\n  )\n)\nand ignoring (stage, uuid, mig_uuid) stage:gpuvitals_stage_limits_input:ratio_rate5m\nunless ignoring (uuid, mig_uuid) gpuvitals_pipeline_processes == 0\n"
  - path: [groups, 1, rules, 1, expr]
    template: "gpu:gpuvitals_gpu_pace:ratio_rate5m\n* ignoring (gpu, gpu_instance, profile, owner, pipeline, variant, stage)\ngroup_right (gpu, gpu_instance, profile) (\n  gpuvitals_stage_gpu_info\n  and ignoring (stage, uuid, mig_uuid) gpuvitals_pipeline_processes > 0\n)\nor (\n  gpu:gpuvitals_gpu_pace:ratio_rate5m\n  and ignoring (gpu, gpu_instance, profile) device:gpuvitals_gpu_busy_seconds:rate5m > <<GpuStraggler.in_use_ratio>>\n)\n* ignoring (profile, mig_uuid, workload_namespace, workload_pod, slurm_job)\ngroup_right (profile, mig_uuid)\ngroup without (workload_container, user) (gpuvitals_gpu_workload_info)\n"
  - path: [groups, 1, rules, 2, expr]
    template: "team_gpu:gpuvitals_gpu_pace:ratio_rate5m\n/ ignoring (instance, node, pod, gpu, uuid, gpu_instance, mig_uuid) group_left () (\n  quantile without (instance, node, pod, gpu, uuid, gpu_instance, mig_uuid) (\n    0.5, team_gpu:gpuvitals_gpu_pace:ratio_rate5m\n  ) > <<GpuStraggler.median_pace_ratio>>\n)\n"
  - path: [groups, 1, rules, 3, expr]
    template: "(\n  min without (stage) (team_gpu:gpuvitals_gpu_pace_per_median:ratio_rate5m{pipeline!=\"\"}) < <<GpuStraggler.pace_ratio>>\n  or on (job, instance, uuid, mig_uuid)\n  team_gpu:gpuvitals_gpu_pace_per_median:ratio_rate5m{pipeline=\"\"} < <<GpuStraggler.pace_ratio>>\n)\nunless on (cluster, job, instance, uuid) (\n  last_over_time(ALERTS{alertname=~\"GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock\", alertstate=\"firing\", uuid!=\"\"}[5m])\n  unless on (cluster, job, instance, uuid) ALERTS{alertname=\"GpuStraggler\", alertstate=\"firing\"}\n)\n"
  ranks.rules.yml:
  - path: [groups, 1, rules, 4, expr]
    template: "(rank:gpuvitals_rank_slow_ratio:avg5m > <<JobRankSlow.lost_ratio>>)\n* on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) group_left (gpu, uuid, workload_namespace, workload_pod, slurm_job)\ngpuvitals_rank_info\nunless on (cluster, job, instance, uuid) (\n  last_over_time(ALERTS{alertname=~\"GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock\", alertstate=\"firing\", uuid!=\"\"}[5m])\n  unless on (cluster, job, instance, uuid) ALERTS{alertname=\"JobRankSlow\", alertstate=\"firing\"}\n)\n"
  throttling.rules.yml:
  - path: [groups, 0, rules, 2, expr]
    template: 'gpu:gpuvitals_gpu_desktop:info

      unless avg_over_time(gpu:gpuvitals_gpu_clock_lost:ratio[2m]) >= <<GpuThermalThrottling.clock_lost_ratio>>

      '
  - path: [groups, 0, rules, 3, expr]
    template: "group without () (\n  min_over_time(gpuvitals_gpu_thermal_margin_celsius[2m]) > <<GpuThrottledWhileCold.margin_celsius>>\n  or max_over_time(gpuvitals_gpu_temperature_celsius[2m]) < <<GpuThrottledWhileCold.die_celsius>>\n    unless min_over_time(gpuvitals_gpu_thermal_margin_celsius[2m])\n)\nunless max_over_time(gpuvitals_gpu_memory_temperature_celsius[2m]) >= <<GpuThrottledWhileCold.memory_celsius>>\n"
  - path: [groups, 0, rules, 4, expr]
    template: "gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=\"hw_thermal\"} > <<GpuThermalThrottling.throttled_ratio>>\nunless ignoring (reason) gpu:gpuvitals_gpu_cold:info\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuThermalThrottling\", reason=\"hw_thermal\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 5, expr]
    template: "gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=\"sw_thermal\"} > <<GpuThermalThrottling.throttled_ratio>>\nunless ignoring (reason) (gpu:gpuvitals_gpu_cold:info or gpu:gpuvitals_gpu_holds_target:info)\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuThermalThrottling\", reason=\"sw_thermal\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 6, expr]
    template: "max without (reason) (\n  gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=\"hw_thermal\"}\n  or gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=\"sw_thermal\"}\n    unless ignoring (reason) gpu:gpuvitals_gpu_holds_target:info\n) > <<GpuThrottledWhileCold.throttled_ratio>>\nand gpu:gpuvitals_gpu_cold:info\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuThrottledWhileCold\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 7, expr]
    template: "gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=\"hw_power_brake\"} > <<GpuPowerBrake.throttled_ratio>>\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuPowerBrake\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 8, expr]
    template: "gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=\"hw_slowdown\"} > <<GpuHardwareSlowdown.throttled_ratio>>\nunless ignoring (reason)\ngpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=~\"hw_thermal|hw_power_brake\"} > 0\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuHardwareSlowdown\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 9, expr]
    template: "avg_over_time(gpuvitals_gpu_thermal_margin_celsius[5m]) < <<GpuThermalMarginLow.margin_celsius>>\nunless (\n  gpu:gpuvitals_gpu_desktop:info\n  and avg_over_time(gpuvitals_gpu_thermal_margin_celsius[5m]) >= -2\n)\nunless on (cluster, job, instance, uuid) (\n  last_over_time(ALERTS{alertname=~\"GpuThermalThrottling\", alertstate=\"firing\", uuid!=\"\"}[5m])\n  unless on (cluster, job, instance, uuid) ALERTS{alertname=\"GpuThermalMarginLow\", alertstate=\"firing\"}\n)\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuThermalMarginLow\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 10, expr]
    template: "avg_over_time(gpuvitals_gpu_memory_temperature_celsius[5m])\n> (\n  max without (threshold) (gpuvitals_gpu_temperature_threshold_celsius{threshold=\"memory_max\"})\n  or <<GpuMemoryHot.assumed_limit_celsius>> * gpuvitals_gpu_up > 0 unless gpu:gpuvitals_gpu_desktop:info\n) - <<GpuMemoryHot.margin_celsius>>\nunless on (cluster, job, instance, uuid) (\n  last_over_time(ALERTS{alertname=~\"GpuThermalThrottling\", alertstate=\"firing\", uuid!=\"\"}[5m])\n  unless on (cluster, job, instance, uuid) ALERTS{alertname=\"GpuMemoryHot\", alertstate=\"firing\"}\n)\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuMemoryHot\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 11, expr]
    template: "max_over_time(gpuvitals_gpu_clock_hertz{clock=\"sm\"}[2m])\n  / ignoring (clock) gpuvitals_gpu_clock_max_hertz{clock=\"sm\"} > 0 < <<GpuStuckAtIdleClock.clock_ratio>>\nand avg_over_time(gpuvitals_gpu_utilization_ratio[2m]) > <<GpuStuckAtIdleClock.busy_ratio>>\nunless ignoring (reason) gpu:gpuvitals_gpu_throttled_seconds:rate2m > 0\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuStuckAtIdleClock\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  memory.rules.yml:
  - path: [groups, 0, rules, 0, expr]
    template: "increase(gpuvitals_allocator_ooms_total[15m]) > <<GpuOutOfMemory.errors>>\nand last_over_time(gpuvitals_allocator_ooms_total[5m])\nor (\n  gpuvitals_allocator_ooms_total > <<GpuOutOfMemory.errors>>\n  unless ignoring (pod) gpuvitals_allocator_ooms_total offset 15m\n  unless ignoring (pod) (\n    last_over_time(gpuvitals_allocator_ooms_total[1h] offset 15m)\n    unless on (cluster, job, instance) up offset 15m == 1\n  )\n)\n"
  - path: [groups, 0, rules, 2, expr]
    template: "avg_over_time(gpuvitals_allocator_fragmentation_ratio[5m]) > <<GpuMemoryFragmented.fragmented_ratio>>\nand gpuvitals_allocator_fragmentation_ratio\nand (\n  increase(gpuvitals_allocator_retries_total[10m]) > <<GpuMemoryFragmented.retries>>\n  or gpuvitals_allocator_retries_total > <<GpuMemoryFragmented.retries>> and (\n    gpuvitals_allocator_retries_total\n      unless ignoring (pod) gpuvitals_allocator_retries_total offset 10m\n    or program:gpuvitals_allocator_holes_bytes:avg5m\n      / ignoring (owner, program, framework) group_left\n      device:gpuvitals_gpu_memory_total_bytes:max > <<GpuMemoryFragmented.vast_holes_ratio>>\n  )\n  or (\n    gpuvitals_allocator_free_bytes * (1 - gpuvitals_allocator_fragmentation_ratio)\n    or 0 * gpuvitals_allocator_fragmentation_ratio\n      + ignoring (owner, program, framework) group_left\n      device:gpuvitals_gpu_memory_free_bytes:max\n  )\n  / ignoring (owner, program, framework) group_left\n  device:gpuvitals_gpu_memory_total_bytes:max < <<GpuMemoryFragmented.largest_block_ratio>>\n)\nunless program:gpuvitals_allocator_holes_bytes:avg5m <= <<GpuMemoryFragmented.holes_bytes>>\nunless program:gpuvitals_allocator_holes_bytes:avg5m\n  / ignoring (owner, program, framework) group_left\n  device:gpuvitals_gpu_memory_total_bytes:max <= <<GpuMemoryFragmented.holes_ratio>>\n"
  - path: [groups, 0, rules, 3, expr]
    template: program:gpuvitals_allocator_until_full_seconds:predict < <<GpuMemoryLeak.until_full_seconds>>
  - path: [groups, 0, rules, 4, expr]
    template: "(\n  device:gpuvitals_gpu_memory_free_bytes:max\n  / ignoring (owner, program, framework) group_right ()\n  (program:gpuvitals_allocator_reserved_bytes:deriv10m > 0)\n) < <<GpuAllocatorCacheGrowing.until_full_seconds>>\nand program:gpuvitals_allocator_allocated_bytes:deriv10m_min10m\n  / program:gpuvitals_allocator_reserved_bytes:deriv10m < <<GpuAllocatorCacheGrowing.tensor_growth_ratio>>\nand gpuvitals_allocator_reserved_bytes\n"
  faults.rules.yml:
  - path: [groups, 0, rules, 7, expr]
    template: "time() - gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m < <<GpuXidCritical.age_seconds>>\nunless (\n  gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m\n  < on (job, instance, uuid) group_left\n  max by (job, instance, uuid) (\n    max_over_time(timestamp(ALERTS{\n      alertname=~\"GpuDown|GpuEccUncorrected|GpuRecoveryActionRequired\", alertstate=\"firing\"\n    })[<<GpuXidCritical.age_seconds>>s:30s])\n  )\n  unless on (job, instance, uuid) ALERTS{\n    alertname=~\"GpuDown|GpuEccUncorrected|GpuRecoveryActionRequired\", alertstate=\"firing\"\n  }\n)\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuXidCritical\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 8, expr]
    template: "time() - gpuvitals_gpu_xid_last_timestamp_seconds < <<GpuXidApplication.age_seconds>>\nand on (job, instance, xid) gpuvitals_xid_info{xid_severity=\"warning\"}\nunless gpuvitals_gpu_xid_last_timestamp_seconds\n  <= ignoring (gpu, xid) group_left gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m\nunless on (job, instance, xid) gpuvitals_xid_info{xid_class=~\"hardware|unknown\", xid!=\"94\"}\n"
  - path: [groups, 0, rules, 9, expr]
    template: "time() - gpuvitals_gpu_xid_last_timestamp_seconds < <<GpuXidSuspect.age_seconds>>\nand on (job, instance, xid) gpuvitals_xid_info{xid_severity=\"warning\"}\nunless gpuvitals_gpu_xid_last_timestamp_seconds\n  <= ignoring (gpu, xid) group_left gpu:gpuvitals_gpu_xid_acknowledged_timestamp_seconds:max5m\nand on (job, instance, xid) gpuvitals_xid_info{xid_class=~\"hardware|unknown\", xid!=\"94\"}\nunless time() - gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m < <<GpuXidSuspect.age_seconds>>\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuXidSuspect\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  repairs.rules.yml:
  - path: [groups, 0, rules, 5, expr]
    template: "increase(gpuvitals_gpu_ecc_errors_total{kind=\"corrected\"}[10m]) > <<GpuEccCorrectedStorm.corrected_errors>>\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuEccCorrectedStorm\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 6, expr]
    template: "last_over_time(gpuvitals_gpu_recent_faults[5m]) >= <<GpuFaultsRecurring.faults>>\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuFaultsRecurring\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  interconnect.rules.yml:
  - path: [groups, 0, rules, 2, expr]
    template: "1 - count without (link) (gpuvitals_gpu_nvlink_missing) / gpuvitals_gpu_nvlinks_expected\n  < <<GpuNvlinkDegraded.links_up_ratio>>\nunless on (cluster, job, instance, uuid) (\n  (\n    gpu:gpuvitals_gpu_nvlink_fault:value{cause=\"fabric\"}\n    or gpu:gpuvitals_gpu_nvlink_fault:value and on (cluster, job, instance, cause) ALERTS{alertname=\"GpuFabricUnhealthy\"}\n  )\n  unless on (cluster, job, instance) ALERTS{alertname=\"GpuNvlinkDegraded\", cause=\"link_down\", alertstate=\"firing\"}\n)\n"
  - path: [groups, 0, rules, 4, expr]
    template: "count without (link) (\n  group without (kind) (\n    rate(gpuvitals_gpu_nvlink_errors_total{kind=\"crc\"}[4m]) > <<GpuNvlinkDegraded.crc_errors_per_second>>\n    or rate(gpuvitals_gpu_nvlink_errors_total{kind=~\"recovery|recovery_failed\"}[4m]) > 0\n  )\n)\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuNvlinkDegraded\", cause=\"errors\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 7, expr]
    template: "gpuvitals_gpu_pcie_link_generation < gpuvitals_gpu_pcie_link_generation_max\nand gpu:gpuvitals_gpu_busy_seconds:rate5m > <<GpuPcieDegraded.busy_ratio>>\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuPcieDegraded\", cause=\"generation\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 8, expr]
    template: "rate(gpuvitals_gpu_pcie_replays_total[4m]) > <<GpuPcieDegraded.replays_per_second>>\nor max without (kind) (\n  increase(gpuvitals_gpu_pcie_errors_total{kind=\"fatal\"}[30m]) > <<GpuPcieDegraded.fatal_errors>>\n  and gpuvitals_gpu_pcie_errors_total{kind=\"fatal\"}\n)\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuPcieDegraded\", cause=\"errors\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  fabric.rules.yml:
  - path: [groups, 0, rules, 6, expr]
    template: "time() - last_over_time(gpuvitals_nvswitch_sxid_last_timestamp_seconds{kind=\"fatal\"}[5m]) < <<NvswitchSxidFatal.age_seconds>>\nunless last_over_time(gpuvitals_nvswitch_sxid_last_timestamp_seconds[5m])\n  <= ignoring (sxid, kind) group_left\n  last_over_time(gpuvitals_nvswitch_sxid_acknowledged_timestamp_seconds[5m])\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"NvswitchSxidFatal\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 8, expr]
    template: "round(increase(gpuvitals_infiniband_port_link_downs_total[30m])) > <<InfinibandPortDegraded.link_downs>>\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"InfinibandPortDegraded\", cause=\"flapping\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 10, expr]
    template: "round(increase(gpuvitals_infiniband_port_errors_total[10m])) > <<InfinibandPortDegraded.errors>>\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"InfinibandPortDegraded\", cause=\"errors\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  node.rules.yml:
  - path: [groups, 0, rules, 0, expr]
    template: "up{job=<<job>>} == 0\nor up == 0 and on (cluster, job, instance) (\n  last_over_time(gpuvitals_build_info[1h])\n  or last_over_time(ALERTS{alertname=\"GpuvitalsDown\"}[1h])\n)\nor on (cluster, job, instance) group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuvitalsDown\"}) unless on (cluster, job, instance) up\nor on (cluster, job, instance) -1 * group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuvitalsDown\"})\n  and on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_silent:info[210s])\n  and on (cluster, job, instance) ALERTS{alertname!=\"GpuvitalsDown\", alertstate=\"firing\", simulated!=\"\"}\n"
  - path: [groups, 0, rules, 1, expr]
    template: "1 - avg_over_time(gpuvitals_collector_success[5m]) > <<GpuvitalsCollectorFailing.failed_ratio>>\nand gpuvitals_collector_success\nunless (\n  gpuvitals_collector_success{collector=~\"clocks|ecc|engines|memory|mig|nvlink|pcie|power|thermal|throttle|utilization\"}\n  and ignoring (collector) gpuvitals_nvml_up == 0\n)\n"
  - path: [groups, 0, rules, 3, expr]
    template: 'avg_over_time(gpuvitals_nvml_call_duration_seconds[2m]) > <<GpuDriverSlow.call_seconds>>

      and gpuvitals_nvml_up == 1

      '
  - path: [groups, 0, rules, 5, expr]
    template: "last_over_time(instance:gpuvitals_gpu_missing:count[2m]) > <<GpuMissing.missing_gpus>>\nunless gpuvitals_nvml_up == 0\nor on (cluster, job, instance, gpu, pci_address, device, port) -Inf * (\n  group without (alertname) (alert:gpuvitals_fired_on_awaited_node:info{alertname=\"GpuMissing\"})\n  unless on (cluster, job, instance) (gpuvitals_build_info unless on (cluster, job, instance) last_over_time(instance:gpuvitals_awaited_and_unread:info[150s]))\n)\n"
  - path: [groups, 0, rules, 6, expr]
    template: rate(gpuvitals_host_swapped_in_bytes_total[5m]) > <<HostSwapping.bytes_per_second>>
  usage.rules.yml:
  - path: [groups, 0, rules, 25, expr]
    template: "group without () (\n  avg_over_time(holder:gpuvitals_gpu_activity_ratio:max[10m]) >= <<WorkloadGpusIdle.busy_ratio>>\n  or last_over_time(holder:gpuvitals_gpus:unknown[10m])\n  or holder:gpuvitals_gpus:unseen unless on (cluster, job, instance, slurm_job) last_over_time(holder:gpuvitals_gpus:held[10m])\n)\n"
  - path: [groups, 0, rules, 27, expr]
    template: "round(sum by (cluster, job, workload_namespace, workload_pod, slurm_job) (\n  (\n    holder:gpuvitals_gpus:unused{\n      workload_namespace!~<<WorkloadGpusIdle.excuse.namespaces>>, workload_pod!~<<WorkloadGpusIdle.excuse.pods>>,\n      workload_pod!=\"\", slurm_job=\"\"\n    }\n    or holder:gpuvitals_gpus:unused{slurm_job!~<<WorkloadGpusIdle.excuse.slurm_jobs>>, slurm_job!=\"\"}\n  )\n  unless on (cluster, job, instance) instance:gpuvitals_simulated:bool == 1\n), 0.01)\n* on (cluster, job, workload_namespace, workload_pod, slurm_job) group_right () topk by (cluster, job, workload_namespace, workload_pod, slurm_job) (1, sgn(\n  count without (instance, node, pod) (holder:gpuvitals_gpus:unused)\n    == on (cluster, job, workload_namespace, workload_pod, slurm_job) group_left () count by (cluster, job, workload_namespace, workload_pod, slurm_job) (holder:gpuvitals_gpus:unused)\n  or on (cluster, job, workload_namespace, workload_pod, slurm_job) group by (cluster, job, workload_namespace, workload_pod, slurm_job, user) (\n    holder:gpuvitals_gpus:unused{user!=\"root\"} or on (cluster, job, workload_namespace, workload_pod, slurm_job) holder:gpuvitals_gpus:unused\n  )\n)) >= <<WorkloadGpusIdle.gpus>>\n"
  recording.rules.yml: []
  causes.rules.yml: []
  outages.rules.yml:
  - path: [groups, 0, rules, 2, expr]
    template: "group without () (\n  time() - instance:gpuvitals_last_discovered_timestamp_seconds:max < <<GpuvitalsDown.forget_seconds>>\n  or instance:gpuvitals_last_discovered_timestamp_seconds:max and on (cluster, instance) last_over_time(instance:gpuvitals_kubernetes_node_ready:bool[150s]) == 0\n)\nunless on (cluster, instance) (\n  last_over_time(instance:gpuvitals_kubernetes_node_ready:bool[1h]) unless last_over_time(instance:gpuvitals_kubernetes_node_ready:bool[150s]) and on (cluster) instance:gpuvitals_kubernetes_node_ready:bool\n)\nunless on (cluster, job, instance) (up == 1 unless on (cluster, job, instance) gpuvitals_build_info)\nunless on (cluster, job, instance) (\n  instance:gpuvitals_last_discovered_timestamp_seconds:max and on (cluster, instance) gpuvitals_build_info unless on (cluster, job, instance) up\n)\n"
  fleet.rules.yml:
  - path: [groups, 0, rules, 0, expr]
    template: "1 * (gpuvitals_gpu_up == bool 0 and ignoring (gpu, uuid) gpuvitals_nvml_released == 1) > 0\nor 11 + (gpuvitals_gpu_up == 0)\nor 10 * group without (kind) (gpuvitals_gpu_ecc_errors_total{kind=\"uncorrected\"} > 0)\nor 9 * group without (action) (\n  gpuvitals_gpu_recovery_action > 0 or gpuvitals_gpu_row_remap_failed == 1\n  or gpuvitals_gpu_ecc_sram_threshold_exceeded == 1 or gpuvitals_gpu_memory_unrepairable == 1\n)\nor 8 * group without (xid) (\n  time() - gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m < <<GpuXidCritical.age_seconds>>\n  and ignoring (xid) gpuvitals_gpu_up\n)\nor 7 * group without (reason) (\n  rate(gpuvitals_gpu_throttled_seconds_total{reason=\"hw_power_brake\"}[2m]) > <<GpuPowerBrake.throttled_ratio>>\n)\nor 6 * group without (reason) (\n  rate(gpuvitals_gpu_throttled_seconds_total{reason=~\"sw_thermal|hw_thermal\"}[2m]) > <<GpuThermalThrottling.throttled_ratio>>\n  unless ignoring (reason) gpu:gpuvitals_gpu_cold:info\n  unless gpuvitals_gpu_throttled_seconds_total{reason=\"sw_thermal\"} * ignoring (reason)\n    group_left gpu:gpuvitals_gpu_holds_target:info\n)\nor 5 * (\n  gpuvitals_gpu_up and on (job, instance, uuid) (\n    ALERTS{alertname=~\"Gpu.+\", alertstate=\"firing\", severity=\"critical\"}\n    or gpu:gpuvitals_gpu_nvlink_fault:value and on (cluster, job, instance, cause)\n      ALERTS{alertname=~\"Gpu.+\", alertstate=\"firing\", severity=\"critical\", uuid=\"\"}\n  )\n)\nor 4 * sgn(gpuvitals_gpu_pcie_link_width < max without (evidence) (gpuvitals_gpu_pcie_link_width_expected))\nor 3 * group without () (\n  avg_over_time(gpuvitals_gpu_thermal_margin_celsius[5m]) < <<GpuThermalMarginLow.margin_celsius>>\n  and gpuvitals_gpu_up\n  unless gpu:gpuvitals_gpu_desktop:info\n)\nor 2 * (\n  gpuvitals_gpu_up and on (job, instance, uuid) (\n    ALERTS{alertname=~\"Gpu.+\", alertstate=\"firing\", severity=\"warning\"}\n    or gpu:gpuvitals_gpu_nvlink_fault:value and on (cluster, job, instance, cause)\n      ALERTS{alertname=~\"Gpu.+\", alertstate=\"firing\", severity=\"warning\", uuid=\"\"}\n  )\n)\nor 0 * gpuvitals_gpu_up\n"
  - path: [groups, 0, rules, 2, expr]
    template: "group by (cluster, job, instance, gpu, uuid, workload_namespace, workload_pod, slurm_job, user) (\n  gpuvitals_gpu_workload_info\n) * on (cluster, job, instance, gpu, uuid) group_left (name, serial) topk by (cluster, job, instance, gpu, uuid) (1, group by (cluster, job, instance, gpu, uuid, name, serial) (gpuvitals_gpu_info))\nor on (cluster, job, instance, gpu, uuid) group by (cluster, job, instance, gpu, uuid, name, serial) (gpuvitals_gpu_info)\nor gpu:gpuvitals_gpu_known:info and on (cluster, job, instance, gpu, uuid) gpuvitals_gpu_up == 0\nor gpu:gpuvitals_gpu_known:info and on (cluster, job, instance) (\n  up == 0 or gpuvitals_nvml_up == 0 or ALERTS{alertname=\"GpuvitalsDown\"}\n  or last_over_time(instance:gpuvitals_gpu_down:count[5m]) unless on (cluster, job, instance) gpuvitals_gpu_up\n)\nor group by (cluster, job, instance, gpu, uuid, name, serial, workload_namespace) (\n  (gpu:gpuvitals_gpu_known:info or gpu:gpuvitals_gpu_known:info offset 90s) and on (cluster, job, instance, gpu, uuid) (\n    gpu:gpuvitals_gpu_trouble:rank >= 8\n    or time() - max_over_time(gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m[<<GpuXidCritical.age_seconds>>s]) < <<GpuXidCritical.age_seconds>>\n  )\n)\n"
  - path: [groups, 0, rules, 4, expr]
    template: "max without (reason) (\n  rate(gpuvitals_gpu_throttled_seconds_total{reason=~\"sw_thermal|hw_thermal\"}[2m])\n    > bool <<GpuThermalThrottling.throttled_ratio>>\n  unless gpuvitals_gpu_throttled_seconds_total{reason=\"sw_thermal\"} * ignoring (reason)\n    group_left gpu:gpuvitals_gpu_holds_target:info\n  or rate(gpuvitals_gpu_throttled_seconds_total{reason=\"hw_power_brake\"}[2m])\n    > bool <<GpuPowerBrake.throttled_ratio>>\n)\nand gpuvitals_gpu_up == 1\n"
  links.rules.yml: []
