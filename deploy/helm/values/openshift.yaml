# OpenShift with the GPU Operator. See docs/kubernetes.md.
# In the operator's NRI mode, add -f nri.yaml after this file.
#
# Either of OpenShift's monitoring stacks can take the ServiceMonitor and the rules:
# - For user workload monitoring, set enableUserWorkload: true in the ConfigMap
#   cluster-monitoring-config. It sets `namespace` to the release's on every series and alert, and a
#   workload's own becomes `exported_namespace`.
# - For platform monitoring, label the namespace openshift.io/cluster-monitoring=true. The chart gives
#   that Prometheus the right to find the pods. Labels arrive unchanged, and the GPU Operator has
#   dcgm-exporter scraped this way, but Red Hat reserves this stack for the platform's components.
#
# SELinux keeps applications from writing to /run/gpuvitals. Give that folder the type
# container_file_t on the node, and give their service account an SCC that allows hostPath.

# Makes a service account, and SecurityContextConstraints for that account alone, which allow only the
# privileges that your values ask for. The pod runs as the SELinux type spc_t, so that it can reach
# the node's folders and the kubelet's socket.
openshift:
  enabled: true

# This is for an operator with CDI on, the default from 25.10. Without CDI, set it to "".
runtimeClassName: nvidia

# Without CDI a hook adds the GPUs, and a container that starts before the hook exists never gets them.
waitFor: /run/nvidia/validations/toolkit-ready

# OpenShift has no Grafana to read them.
dashboards:
  enabled: false
