# GKE Standard, on nodes whose driver Google installs. See docs/kubernetes.md.
#
# Outside kube-system, GKE refuses pods of the class system-node-critical unless the namespace has a
# ResourceQuota for that class. A class of your own needs none. Make one, and set priorityClassName:
#   kubectl create priorityclass gpuvitals --value=1000000

# These nodes have no NVIDIA runtime, so only a privileged container sees GPUs that it was not given.
runtimeClassName: ""
privileged: true
# This needs no further privilege.
kernelLog:
  enabled: true

# A container has only the devices that existed when it started. GKE's device plugin waits for this too.
waitFor: /dev/nvidia-uvm

hostPaths:
  driverLibraries: /home/kubernetes/bin/nvidia/lib64

affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: cloud.google.com/gke-accelerator, operator: Exists}
