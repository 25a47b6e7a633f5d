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
      # holders whose own utilisation is unknown get equal parts. So it is where the MPS server
      # is credited with its clients' work.
      - record: holder_device:gpuvitals_gpu_utilization_ratio:weight
        expr: |
          (
            clamp_min(sum without (workload_container) (
              gpuvitals_gpu_workload_utilization_ratio and timestamp(gpuvitals_gpu_workload_info) > time() - 90
              unless on (instance, uuid) gpuvitals_gpu_process_utilization_ratio{program="nvidia-cuda-mps-server"} > 0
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

      # The GPUs on which a holder may be at work with no utilisation of its own: its process
      # cannot be seen, works through MPS, was started outside its job by the job's user, or
      # could not be placed in one of several pods.
      - record: gpu:gpuvitals_gpu_use_unattributed:info
        expr: |
          group by (instance, uuid) (
            gpuvitals_gpu_processes{program=~"unknown|nvidia-cuda-mps-server"}
            or gpuvitals_gpu_processes and on (instance, uuid, user) (
              gpuvitals_gpu_workload_info{slurm_job!=""} unless gpuvitals_gpu_workload_utilization_ratio
            )
            or count by (job, instance, uuid) (gpuvitals_gpu_workload_info) > 1
              unless on (instance, uuid) gpuvitals_gpu_workload_utilization_ratio
          )

      # A device's busy time, less the part of the processes that belong to no holder.
      - record: device:gpuvitals_holders_busy_seconds:rate1m
        expr: |
          device:gpuvitals_gpu_busy_seconds:rate1m * (
            sum without (workload_namespace, workload_pod, slurm_job, user) (holder_device:gpuvitals_gpu_utilization_ratio:weight)
            / sum without (program, user) (
              gpuvitals_gpu_process_utilization_ratio{program!~"Xorg|Xwayland|gnome-shell|kwin_wayland|kwin_x11|nvidia-cuda-mps-server"}
            ) < 1
          )
          unless on (instance, uuid) gpu:gpuvitals_gpu_use_unattributed:info
          or device:gpuvitals_gpu_busy_seconds:rate1m

      # A device's busy time goes to those who used it.
      - record: holder_device:gpuvitals_gpus:busy
        expr: |
          holder_device:gpuvitals_gpu_utilization_ratio:weight
          * ignoring (workload_namespace, workload_pod, slurm_job, user) group_left () (
            device:gpuvitals_gpus:held * device:gpuvitals_holders_busy_seconds:rate1m
            / sum without (workload_namespace, workload_pod, slurm_job, user) (holder_device:gpuvitals_gpu_utilization_ratio:weight)
          )

      # The rest of its time is shared equally.
      - record: holder_device:gpuvitals_gpus:held
        expr: |
          holder_device:gpuvitals_gpus:busy
          + ignoring (workload_namespace, workload_pod, slurm_job, user) group_left ()
            device:gpuvitals_gpus:held * (1 - device:gpuvitals_holders_busy_seconds:rate1m)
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

      # The holder's own use of its busiest device, or all use where that cannot be told apart.
      # A transcoder may run no kernel, so the video engines count too.
      - record: holder:gpuvitals_gpu_activity_ratio:max
        expr: |
          max without (gpu, uuid, gpu_instance, engine) (
            holder_device:gpuvitals_gpus:busy / ignoring (workload_namespace, workload_pod, slurm_job, user) group_left () device:gpuvitals_gpus:held
              unless on (instance, uuid) gpu:gpuvitals_gpu_use_unattributed:info
            or sgn(holder_device:gpuvitals_gpus:held)
              * ignoring (workload_namespace, workload_pod, slurm_job, user) group_left () device:gpuvitals_gpu_busy_seconds:rate1m
            or sgn(holder_device:gpuvitals_gpus:held) * ignoring (workload_namespace, workload_pod, slurm_job, user, engine) group_left (engine)
              topk without (engine) (1, gpuvitals_gpu_engine_utilization_ratio > 0)
          )

      # The GPUs of a node that reports any, with those that it misses.
      - record: instance:gpuvitals_gpus:seen
        expr: |
          gpuvitals_host_expected_gpus > count without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh)
          or count without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh)

      # Each of a node's GPUs is held, or else down, free or unseen.
      - record: instance:gpuvitals_gpus:down
        expr: instance:gpuvitals_gpus:seen - sum without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh)

      - record: instance:gpuvitals_gpus:free
        expr: |
          sum without (gpu, uuid) (
            clamp_min(1 - sum without (gpu_instance) (device:gpuvitals_gpus:held), 0)
            or gpu:gpuvitals_gpu_up:fresh
          )

      # The GPUs that a node had when it last reported any, for up to a day. One that is neither
      # a target nor known to Kubernetes may be gone for good.
      - record: instance:gpuvitals_gpus:unseen
        expr: |
          0 * instance:gpuvitals_gpus:seen
          or on (cluster, job, instance) topk by (cluster, job, instance) (1, last_over_time(instance:gpuvitals_gpus:seen[1d]))
            unless on (cluster, instance) instance:gpuvitals_gpus:seen
            and on (cluster, instance) (up or instance:gpuvitals_kubernetes_node_ready:bool)

      # The energy of the GPUs that nobody holds.
      - record: instance:gpuvitals_gpu_free_energy_joules:rate1m
        expr: |
          sum without (gpu, uuid) (
            gpu:gpuvitals_gpu_energy_joules:rate1m
            * (0 * group without (gpu_instance) (device:gpuvitals_gpus:held) or gpu:gpuvitals_gpu_up:fresh)
          )

      # What a job last held on a node whose GPUs cannot all be read, while it has other nodes.
      - record: holder:gpuvitals_gpus:unseen
        expr: |
          (
            last_over_time(holder:gpuvitals_gpus:held{slurm_job!=""}[10m])
            or last_over_time(holder:gpuvitals_gpus:unseen[10m])
          )
          and on (cluster, job, slurm_job) last_over_time(holder:gpuvitals_gpus:held{slurm_job!=""}[10m])
          unless on (cluster, job, instance) instance:gpuvitals_gpus:down == 0

      - record: holder:gpuvitals_may_be_working:info
        expr: |
          group without () (
            avg_over_time(holder:gpuvitals_gpu_activity_ratio:max[10m]) >= 0.01
            or last_over_time(holder:gpuvitals_gpus:unknown[10m])
            or holder:gpuvitals_gpus:unseen unless on (cluster, job, instance, slurm_job) last_over_time(holder:gpuvitals_gpus:held[10m])
          )

      # The GPUs of the users, jobs and pods that work on none of their nodes. A pod and the
      # jobs in it count as one. A node that misses some scrapes, or whose kubelet does not
      # answer, keeps its holders.
      - record: holder:gpuvitals_gpus:unused
        expr: |
          (
            holder:gpuvitals_gpus:held
            or last_over_time(holder:gpuvitals_gpus:held[10m])
              unless on (cluster, job, instance) (instance:gpuvitals_gpus:seen unless on (cluster, job, instance) gpuvitals_kubelet_up == 0)
          )
          unless on (cluster, job, workload_namespace, workload_pod, slurm_job, user) holder:gpuvitals_may_be_working:info
          unless on (cluster, job, slurm_job) holder:gpuvitals_may_be_working:info{slurm_job!=""}
          unless on (cluster, job, workload_namespace, workload_pod) holder:gpuvitals_may_be_working:info{workload_pod!=""}

      # The wait outlasts a start-up or a pause between epochs. The alert keeps the target
      # labels if all the workload's nodes have the same ones. A job's step may run as root, so
      # another user is named first. The demo is left out, since an alert that names no node
      # cannot be marked as simulated.
      - alert: WorkloadGpusIdle
        expr: |
          round(sum by (cluster, job, workload_namespace, workload_pod, slurm_job) (
            (
              holder:gpuvitals_gpus:unused{
                workload_namespace!~"", workload_pod!~"",
                workload_pod!="", slurm_job=""
              }
              or holder:gpuvitals_gpus:unused{slurm_job!~"", slurm_job!=""}
            )
            unless on (cluster, job, instance) instance:gpuvitals_simulated:bool == 1
          ), 0.01)
          * on (cluster, job, workload_namespace, workload_pod, slurm_job) group_right () topk by (cluster, job, workload_namespace, workload_pod, slurm_job) (1, sgn(
            count without (instance, node, pod) (holder:gpuvitals_gpus:unused)
              == on (cluster, job, workload_namespace, workload_pod, slurm_job) group_left () count by (cluster, job, workload_namespace, workload_pod, slurm_job) (holder:gpuvitals_gpus:unused)
            or on (cluster, job, workload_namespace, workload_pod, slurm_job) group by (cluster, job, workload_namespace, workload_pod, slurm_job, user) (
              holder:gpuvitals_gpus:unused{user!="root"} or on (cluster, job, workload_namespace, workload_pod, slurm_job) holder:gpuvitals_gpus:unused
            )
          )) >= 1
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
