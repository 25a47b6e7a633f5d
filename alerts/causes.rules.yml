# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# Which pipelines a faulty GPU holds back, so that the GPU's alert is the only page.
groups:
  - name: gpuvitals-causes
    interval: 30s
    rules:
      # The stages that the exporter has lately found to wait for a GPU.
      - record: stage:gpuvitals_stage_waits_for_gpu:info
        expr: |
          group by (cluster, job, instance, owner, pipeline, variant, stage) (
            last_over_time(gpuvitals_pipeline_bottleneck{bound="gpu"}[2m])
            or last_over_time(gpuvitals_pipeline_tail_info{cause="gpu"}[2m])
          )

      # Each pipeline with the faulty GPU that it waits for. A stage that names no GPU of its
      # own waits for those of its pipeline.
      - record: pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info
        expr: |
          group without (stage, mig_uuid) (
            gpuvitals_stage_gpu_info and on (cluster, job, instance, owner, pipeline, variant, stage) stage:gpuvitals_stage_waits_for_gpu:info
            or gpuvitals_stage_gpu_info
            and on (cluster, job, instance, owner, pipeline, variant) (stage:gpuvitals_stage_waits_for_gpu:info unless on (cluster, job, instance, owner, pipeline, variant, stage) gpuvitals_stage_gpu_info)
            or gpuvitals_stage_gpu_info and on (cluster, job, instance, uuid) ALERTS{alertname="GpuDown"}
          )
          and on (cluster, job, instance, uuid) ALERTS{alertname=~"GpuDown|GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock"}
          unless on (cluster, job, instance, owner, pipeline, variant) gpuvitals_pipeline_bottleneck{bound!="gpu"}

      # Pipelines whose own alerts would only repeat a GPU's page. That lasts for five minutes
      # after the fault, while its late items are still in their window. A fault that is about
      # to page counts for five minutes only, since one that comes and goes may never page. A
      # pipeline that has paged already is left out, or its page would be called resolved.
      - record: pipeline:gpuvitals_pipeline_cause_pages:info
        expr: |
          group without (uuid) (
            last_over_time(pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info[5m])
            and on (cluster, job, instance, uuid) last_over_time(ALERTS{alertname=~"GpuDown|GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock", severity="critical", alertstate="firing"}[5m])
            or pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info
            and on (cluster, job, instance, uuid) ALERTS{alertname=~"GpuDown|GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock", severity="critical"}
            unless on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_late:info offset 5m
          )
          unless on (cluster, job, instance, owner, pipeline, variant) ALERTS{alertname=~"(Stage|Pipeline)P9[59]LatencyHigh", alertstate="firing"}

      # Their stages that use that GPU, or wait for a GPU and name none. Any other is late for a
      # reason of its own.
      - record: stage:gpuvitals_stage_cause_pages:info
        expr: |
          group by (cluster, job, instance, owner, pipeline, variant, stage) (
            gpuvitals_stage_gpu_info and on (cluster, job, instance, owner, pipeline, variant, uuid) last_over_time(pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info[5m])
            or last_over_time(stage:gpuvitals_stage_waits_for_gpu:info[5m]) unless on (cluster, job, instance, owner, pipeline, variant, stage) gpuvitals_stage_gpu_info
          )
          and on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_cause_pages:info
