# The GPU Operator with cdi.nriPluginEnabled. See docs/kubernetes.md.
# Install in the operator's namespace, or in one that its NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES names.

# In this mode the operator makes no RuntimeClass. Its NRI plugin reads the annotation.
runtimeClassName: ""
podAnnotations:
  nvidia.cdi.k8s.io/container.exporter: management.nvidia.com/gpu=all

# A container that starts before the plugin never gets the GPUs.
waitFor: /run/nvidia/validations/toolkit-ready
