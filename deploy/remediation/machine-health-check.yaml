# An example for Cluster API, to apply in the management cluster: see docs/node-condition.md.
# It replaces a machine whose GpuHealthy condition has been False for 10 minutes. It replaces none
# while more than two are unhealthy.
#
# Under v1beta1, the list is spec.unhealthyConditions, with `timeout: 10m`, and the limit is
# spec.maxUnhealthy.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: gpus
  namespace: default  # that of the Cluster
spec:
  clusterName: my-cluster
  selector:
    matchLabels: {cluster.x-k8s.io/deployment-name: gpu-pool}  # labels of Machines, not of Nodes
  checks:
    nodeStartupTimeoutSeconds: 1800  # the default, 600, may be short for a GPU node
    unhealthyNodeConditions:
      - {type: GpuHealthy, status: "False", timeoutSeconds: 600}
  remediation:
    triggerIf:
      unhealthyLessThanOrEqualTo: 2
