# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# GPU memory, as each program's allocator sees it.
groups:
  - name: gpuvitals-memory
    interval: 30s
    rules:
      # A program that dies of its first OOM is first scraped at 1, which increase() misses. So
      # a new series counts too, unless it only looks new because the scrapes had a gap, or the
      # exporter has a new pod.
      - alert: GpuOutOfMemory
        expr: |
          increase(gpuvitals_allocator_ooms_total[15m]) > 0
          and last_over_time(gpuvitals_allocator_ooms_total[5m])
          or (
            gpuvitals_allocator_ooms_total > 0
            unless ignoring (pod) gpuvitals_allocator_ooms_total offset 15m
            unless ignoring (pod) (
              last_over_time(gpuvitals_allocator_ooms_total[1h] offset 15m)
              unless on (cluster, job, instance) up offset 15m == 1
            )
          )
        for: 1m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A program ran out of GPU memory.
          description: >-
            {{ $labels.program }} of {{ $labels.owner }} on {{ $labels.instance }} ran out of GPU
            memory {{ $value | printf "%.0f" }} time(s).
            See whether allocated memory was at the limit or the rest was in pieces, before you
            lower the batch size.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuOutOfMemory.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-memory?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}&var-owner={{
            urlquery $labels.owner }}&var-program={{
            urlquery $labels.program }}

      - record: program:gpuvitals_allocator_holes_bytes:avg5m
        expr: avg_over_time(gpuvitals_allocator_fragmentation_ratio[5m]) * gpuvitals_allocator_free_bytes

      # Memory is tight if the largest piece is a small part of the device. The driver's free
      # memory is only the fallback: a healthy allocator keeps nearly all of it in its cache. On
      # a card that is simply full, small holes are most of what is free, and joining them would
      # gain nothing. increase() misses the retries of a new series.
      - alert: GpuMemoryFragmented
        expr: |
          avg_over_time(gpuvitals_allocator_fragmentation_ratio[5m]) > 0.2
          and gpuvitals_allocator_fragmentation_ratio
          and (
            increase(gpuvitals_allocator_retries_total[10m]) > 0
            or gpuvitals_allocator_retries_total > 0 and (
              gpuvitals_allocator_retries_total
                unless ignoring (pod) gpuvitals_allocator_retries_total offset 10m
              or program:gpuvitals_allocator_holes_bytes:avg5m
                / ignoring (owner, program, framework) group_left
                device:gpuvitals_gpu_memory_total_bytes:max > 0.25
            )
            or (
              gpuvitals_allocator_free_bytes * (1 - gpuvitals_allocator_fragmentation_ratio)
              or 0 * gpuvitals_allocator_fragmentation_ratio
                + ignoring (owner, program, framework) group_left
                device:gpuvitals_gpu_memory_free_bytes:max
            )
            / ignoring (owner, program, framework) group_left
            device:gpuvitals_gpu_memory_total_bytes:max < 0.1
          )
          unless program:gpuvitals_allocator_holes_bytes:avg5m <= 536870912
          unless program:gpuvitals_allocator_holes_bytes:avg5m
            / ignoring (owner, program, framework) group_left
            device:gpuvitals_gpu_memory_total_bytes:max <= 0.02
        for: 5m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: GPU memory is short, and what is free is in pieces.
          description: >-
            For {{ $labels.program }} of {{ $labels.owner }} on {{ $labels.instance }},
            {{ $value | humanizePercentage }} of the free GPU memory could not be had in one piece,
            on average over five minutes.
            With PyTorch, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuMemoryFragmented.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-memory?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}&var-owner={{
            urlquery $labels.owner }}&var-program={{
            urlquery $labels.program }}

      # The wait outlasts a warm-up of 25 minutes.
      - alert: GpuMemoryLeak
        expr: program:gpuvitals_allocator_until_full_seconds:predict < 86400
        for: 40m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A program holds ever more GPU memory.
          description: >-
            The tensors of {{ $labels.program }} of {{ $labels.owner }} on {{ $labels.instance }}
            keep growing, and will fill the GPU in {{ $value | printf "%.0f" | humanizeDuration }}.
            Find what keeps them alive; empty_cache() will not help.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuMemoryLeak.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-memory?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}&var-owner={{
            urlquery $labels.owner }}&var-program={{
            urlquery $labels.program }}

      - alert: GpuAllocatorCacheGrowing
        expr: |
          (
            device:gpuvitals_gpu_memory_free_bytes:max
            / ignoring (owner, program, framework) group_right ()
            (program:gpuvitals_allocator_reserved_bytes:deriv10m > 0)
          ) < 86400
          and program:gpuvitals_allocator_allocated_bytes:deriv10m_min10m
            / program:gpuvitals_allocator_reserved_bytes:deriv10m < 0.1
          and gpuvitals_allocator_reserved_bytes
        for: 40m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: An allocator's cache grows while its tensors do not.
          description: >-
            The cache of {{ $labels.program }} of {{ $labels.owner }} on {{ $labels.instance }} will
            take the rest of the GPU in {{ $value | printf "%.0f" | humanizeDuration }}. This is no
            leak.
            Pad inputs to a few shapes, or use expandable segments.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuAllocatorCacheGrowing.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-memory?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}&var-owner={{
            urlquery $labels.owner }}&var-program={{
            urlquery $labels.program }}
