# OpenShift with the GPU Operator. See docs/kubernetes.md.

openshift:
  enabled: true

# This is for an operator with CDI on, the default from 25.10. Without CDI, set it to "".
runtimeClassName: nvidia

# Without CDI a hook adds the GPUs, and a container that starts before the hook exists never gets them.
waitFor: /run/nvidia/validations/toolkit-ready

# OpenShift has no Grafana to read them.
dashboards:
  enabled: false
