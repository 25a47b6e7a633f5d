# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# Who holds the GPUs, and who leaves them idle.
#
# A holder is a pod, a Slurm job, or a user on a GPU that has neither. A device is a whole GPU or a
# MIG instance. Each sample of a record stands for one minute, and the Usage dashboard adds the
# samples up, so this group's interval must stay as it is. docs/usage.md has the method.
groups:
  - name: gpuvitals-usage
    interval: 1m
    rules:
      - record: gpu:gpuvitals_gpu_up:fresh
        expr: gpuvitals_gpu_up and timestamp(gpuvitals_gpu_up) > time() - 90

      # One series for each holder of each device that works. The weight is never 0, so that
      # holders whose own utilisation is unknown get equal parts.
      - record: holder_device:gpuvitals_gpu_utilization_ratio:weight
        expr: |
          (
            clamp_min(sum without (workload_container) (
              gpuvitals_gpu_workload_utilization_ratio and timestamp(gpuvitals_gpu_workload_info) > time() - 90
              or 0 * (timestamp(gpuvitals_gpu_workload_info) > time() - 90)
            ), 1e-9)
            or (
              clamp_min(sum without (program) (
                (gpuvitals_gpu_process_utilization_ratio or 0 * gpuvitals_gpu_processes)
                and timestamp(gpuvitals_gpu_processes{program!~"Xorg|Xwayland|gnome-shell|kwin_wayland|kwin_x11|nvidia-cuda-mps-server"}) > time() - 90
              ), 1e-9)
              unless ignoring (gpu_instance, workload_container, workload_namespace, workload_pod, slurm_job, user)
                timestamp(gpuvitals_gpu_workload_info) > time() - 90
            )
          )
          and ignoring (gpu_instance, workload_namespace, workload_pod, slurm_job, user) gpu:gpuvitals_gpu_up:fresh == 1

      # Absent where the driver gives no utilisation, as for the MIG instances of an A100.
      - record: device:gpuvitals_gpu_busy_seconds:rate1m
        expr: |
          clamp_max(
            (gpuvitals_gpu_busy_seconds_total - gpuvitals_gpu_busy_seconds_total offset 1m)
            / (timestamp(gpuvitals_gpu_busy_seconds_total) - timestamp(gpuvitals_gpu_busy_seconds_total offset 1m)) >= 0
            or gpuvitals_gpu_utilization_ratio
            or avg_over_time(gpuvitals_gpu_mig_graphics_activity_ratio[1m]),
            1
          )

      - record: gpu:gpuvitals_gpu_energy_joules:rate1m
        expr: |
          (
            (gpuvitals_gpu_energy_joules_total - gpuvitals_gpu_energy_joules_total offset 1m)
            / (timestamp(gpuvitals_gpu_energy_joules_total) - timestamp(gpuvitals_gpu_energy_joules_total offset 1m)) >= 0
            or gpuvitals_gpu_power_watts
          )
          and gpu:gpuvitals_gpu_up:fresh == 1

      - record: mig:gpuvitals_gpu_mig_slices:max
        expr: |
          max without (compute_instance, profile, mig_uuid) (
            1 * gpuvitals_gpu_mig_info{profile=~"([0-9]c[.])?1g[.].*"}
            or 2 * gpuvitals_gpu_mig_info{profile=~"([0-9]c[.])?2g[.].*"}
            or 3 * gpuvitals_gpu_mig_info{profile=~"([0-9]c[.])?3g[.].*"}
            or 4 * gpuvitals_gpu_mig_info{profile=~"([0-9]c[.])?4g[.].*"}
            or 7 * gpuvitals_gpu_mig_info{profile=~"([0-9]c[.])?7g[.].*"}
          )

      - record: mig:gpuvitals_gpu_mig_slices_per_gpu:ratio
        expr: |
          mig:gpuvitals_gpu_mig_slices:max / 4
            and on (job, instance, uuid) gpuvitals_gpu_info{name=~".*(A30|RTX PRO 6000).*"}
          or mig:gpuvitals_gpu_mig_slices:max / 2
            and on (job, instance, uuid) gpuvitals_gpu_info{name=~".*(RTX PRO (4500|5000)|Thor).*"}
          or mig:gpuvitals_gpu_mig_slices:max / 7

      - record: device:gpuvitals_holders:count
        expr: count without (workload_namespace, workload_pod, slurm_job, user) (holder_device:gpuvitals_gpu_utilization_ratio:weight)

      # A held device's size, in GPUs. A holder whose MIG instance is not known counts as the
      # smallest one.
      - record: device:gpuvitals_gpus:claimed
        expr: |
          mig:gpuvitals_gpu_mig_slices_per_gpu:ratio and device:gpuvitals_holders:count
          or device:gpuvitals_holders:count * ignoring (gpu_instance) group_left ()
            min without (gpu_instance) (mig:gpuvitals_gpu_mig_slices_per_gpu:ratio)
          or sgn(device:gpuvitals_holders:count)

      # The devices of one GPU never add up to more than 1.
      - record: device:gpuvitals_gpus:held
        expr: |
          device:gpuvitals_gpus:claimed / ignoring (gpu_instance) group_left ()
          clamp_min(sum without (gpu_instance) (device:gpuvitals_gpus:claimed), 1)

      # A device's busy time goes to those who used it.
      - record: holder_device:gpuvitals_gpus:busy
        expr: |
          holder_device:gpuvitals_gpu_utilization_ratio:weight
          * ignoring (workload_namespace, workload_pod, slurm_job, user) group_left () (
            device:gpuvitals_gpus:held * device:gpuvitals_gpu_busy_seconds:rate1m
            / sum without (workload_namespace, workload_pod, slurm_job, user) (holder_device:gpuvitals_gpu_utilization_ratio:weight)
          )

      # The rest of its time is shared equally.
      - record: holder_device:gpuvitals_gpus:held
        expr: |
          holder_device:gpuvitals_gpus:busy
          + ignoring (workload_namespace, workload_pod, slurm_job, user) group_left ()
            device:gpuvitals_gpus:held * (1 - device:gpuvitals_gpu_busy_seconds:rate1m)
            / device:gpuvitals_holders:count
          or sgn(holder_device:gpuvitals_gpu_utilization_ratio:weight)
          * ignoring (workload_namespace, workload_pod, slurm_job, user) group_left ()
            (device:gpuvitals_gpus:held / device:gpuvitals_holders:count)

      # One series for each holder on each node. Held is busy, idle and unknown together.
      - record: holder:gpuvitals_gpus:held
        expr: sum without (gpu, uuid, gpu_instance) (holder_device:gpuvitals_gpus:held)

      - record: holder:gpuvitals_gpus:busy
        expr: sum without (gpu, uuid, gpu_instance) (holder_device:gpuvitals_gpus:busy)

      - record: holder:gpuvitals_gpus:idle
        expr: |
          sum without (gpu, uuid, gpu_instance) (
            holder_device:gpuvitals_gpus:held - holder_device:gpuvitals_gpus:busy
          )

      - record: holder:gpuvitals_gpus:unknown
        expr: |
          sum without (gpu, uuid, gpu_instance) (
            holder_device:gpuvitals_gpus:held unless holder_device:gpuvitals_gpus:busy
          )

      # All of a GPU's energy goes to its holders, by the share that each holds.
      - record: holder:gpuvitals_gpu_energy_joules:rate1m
        expr: |
          sum without (gpu, uuid, gpu_instance) (
            holder_device:gpuvitals_gpus:held * ignoring (gpu_instance, workload_namespace, workload_pod, slurm_job, user) group_left () (
              gpu:gpuvitals_gpu_energy_joules:rate1m
              / sum without (gpu_instance) (device:gpuvitals_gpus:held)
            )
          )

      # The holder's busiest device, whoever uses it. A transcoder may run no kernel, so the
      # video engines count too.
      - record: holder:gpuvitals_gpu_activity_ratio:max
        expr: |
          max without (gpu, uuid, gpu_instance) (
            sgn(holder_device:gpuvitals_gpus:held) * ignoring (workload_namespace, workload_pod, slurm_job, user) group_left () (
              max without (engine) (gpuvitals_gpu_engine_utilization_ratio)
                > device:gpuvitals_gpu_busy_seconds:rate1m
              or device:gpuvitals_gpu_busy_seconds:rate1m
            )
          )

      # Each of a node's GPUs is held, or else down, free or unseen.
      - record: instance:gpuvitals_gpus:down
        expr: sum without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh == bool 0)

      - record: instance:gpuvitals_gpus:free
        expr: |
          sum without (gpu, uuid) (
            clamp_min(1 - sum without (gpu_instance) (device:gpuvitals_gpus:held), 0)
            or gpu:gpuvitals_gpu_up:fresh
          )

      - record: instance:gpuvitals_gpus:seen
        expr: count without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh)

      # The GPUs that a target had when it last reported any, for up to a day.
      - record: instance:gpuvitals_gpus:unseen
        expr: |
          0 * instance:gpuvitals_gpus:seen
          or last_over_time(instance:gpuvitals_gpus:seen[1d]) and up

      # The energy of the GPUs that nobody holds.
      - record: instance:gpuvitals_gpu_free_energy_joules:rate1m
        expr: |
          sum without (gpu, uuid) (
            gpu:gpuvitals_gpu_energy_joules:rate1m
            * (0 * group without (gpu_instance) (device:gpuvitals_gpus:held) or gpu:gpuvitals_gpu_up:fresh)
          )

      # The wait outlasts a start-up or a pause between epochs, and a node that misses some
      # scrapes does not begin it again. The demo is left out, since an alert that names no node
      # cannot be marked as simulated. "without (instance, node, pod)" spans nodes: add any
      # other label that you set per node.
      - alert: WorkloadGpusIdle
        expr: |
          round(sum without (instance, node, pod) (
            holder:gpuvitals_gpus:held
            or last_over_time(holder:gpuvitals_gpus:held[10m])
              unless ignoring (pod, workload_namespace, workload_pod, slurm_job, user) instance:gpuvitals_gpus:seen
          ), 0.01) >= 1
          and max without (instance, node, pod) (
            avg_over_time(holder:gpuvitals_gpu_activity_ratio:max{
              workload_namespace!~"", workload_pod!~"",
              workload_pod!="", slurm_job=""
            }[10m])
            or avg_over_time(holder:gpuvitals_gpu_activity_ratio:max{
              slurm_job!~"", slurm_job!=""
            }[10m])
          ) < 0.01
          unless group without (instance, node, pod) (
            holder:gpuvitals_gpus:unknown
            or last_over_time(holder:gpuvitals_gpus:held[10m])
              and ignoring (workload_namespace, workload_pod, slurm_job, user) instance:gpuvitals_simulated:bool == 1
          )
        for: 1h
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A pod or Slurm job holds GPUs and uses none of them.
          description: >-
            {{ if $labels.slurm_job }}Slurm job {{ $labels.slurm_job }} of {{ $labels.user }}
            {{- else }}Pod {{ $labels.workload_namespace }}/{{ $labels.workload_pod }}{{ end }} holds
            {{ $value }} GPU{{ if ne $value 1.0 }}s{{ end }} and runs next to nothing there.
            End it, or ask for GPUs only when it needs them. If it must stand by, excuse it in
            --alerts.config.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/WorkloadGpusIdle.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-usage?var-workload_namespace={{
            urlquery $labels.workload_namespace }}&var-user={{
            urlquery $labels.user }}
