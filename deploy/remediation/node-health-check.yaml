# An example for medik8s' Node Health Check and Self Node Remediation: see docs/node-condition.md.
# It reboots a node whose GpuHealthy condition has been False for 10 minutes, and moves its pods.
#
# No remediation starts while fewer than 90% of the GPU nodes are healthy. That share is rounded up,
# so give a pool of fewer than ten nodes a count instead.
#
# unhealthyConditions replaces the default list, which watches Ready. If a NodeHealthCheck already
# covers these nodes, add the line to that one.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: gpus
spec:
  selector:
    matchLabels: {nvidia.com/gpu.present: "true"}
  minHealthy: 90%
  unhealthyConditions:
    - {type: GpuHealthy, status: "False", duration: 10m}
  remediationTemplate:
    apiVersion: self-node-remediation.medik8s.io/v1alpha1
    kind: SelfNodeRemediationTemplate
    name: self-node-remediation-automatic-strategy-template
    namespace: openshift-workload-availability  # where that operator is installed
