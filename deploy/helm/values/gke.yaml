# GKE Standard, on nodes whose driver Google installs. See docs/kubernetes.md.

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
