"""The alerts that have a finding."""

ALERTS = frozenset(
    (
        *("GpuDown", "GpuMissing", "GpuDriverUnavailable", "GpuDriverMismatch", "GpuDriverSlow"),
        *("GpuThermalThrottling", "GpuThermalMarginLow", "GpuPowerBrake", "GpuHardwareSlowdown"),
        *("GpuEccUncorrected", "GpuEccCorrectedStorm", "GpuRowRemapFailed", "GpuRowRemapPending"),
        *("GpuRecoveryActionRequired", "GpuXidCritical", "GpuXidApplication"),
        *("GpuPcieDegraded", "GpuNvlinkDegraded"),
        *("GpuOutOfMemory", "GpuMemoryFragmented", "HostSwapping", "CudaDebugSettingEnabled"),
        *("StageP95LatencyHigh", "StageP99LatencyHigh"),
        *("PipelineP95LatencyHigh", "PipelineP99LatencyHigh"),
        *("QueueSaturated", "StageErrorsHigh", "PipelineStalled", "GpuStarved", "GpuJobHung"),
        *("PipelineOverLimit", "PipelineCannotReport"),
    )
)
