# The GPU Operator with cdi.nriPluginEnabled. See docs/kubernetes.md.
#
# The NRI plugin gives the device below only to pods in the operator's namespace, so install the chart
# there. From operator 26.7 you can allow another namespace instead, in the operator's own values:
#   toolkit:
#     env:
#       - {name: NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES, value: gpuvitals}
# In any other namespace the pod has no GPUs, and gpuvitals_nvml_error says library_not_found.

# In this mode the operator makes no RuntimeClass. Its NRI plugin reads the annotation.
runtimeClassName: ""
podAnnotations:
  nvidia.cdi.k8s.io/container.exporter: management.nvidia.com/gpu=all

# A container that starts before the plugin never gets the GPUs.
waitFor: /run/nvidia/validations/toolkit-ready
