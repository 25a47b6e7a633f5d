# The chart refuses a value that is unknown or has the wrong type. See also docs/kubernetes.md.

image:
  # Required: where you pushed the image built from the Dockerfile.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The runtime that puts the GPUs and NVML in the container. Empty if it is the nodes' default.
runtimeClassName: nvidia

# Run the exporter privileged, which gives it the node's devices with no help from a runtime.
privileged: false

# A file on the node that exists once containers can be given the GPUs. A container gets its devices
# only when it starts, so the pod stays in Init until then, and GpuvitalsDown fires if that lasts.
# The log of the container wait-for-driver names the file. If the GPU Operator sets up the nodes'
# default runtime, use /run/nvidia/validations/toolkit-ready.
waitFor: ""

gpuOperator:
  # Leave a node while the operator upgrades its driver or changes its MIG layout.
  # Nodes without the operator keep their pods. If false, there is one DaemonSet, which ignores the
  # operator's labels. If true, a node has no pod while it has one of these, under nvidia.com/:
  # - gpu.deploy.client, with any value but `true` or an empty one.
  # - gpu.deploy.dcgm-exporter, gpu.deploy.device-plugin or gpu.deploy.gpu-feature-discovery, with
  #   paused-for-driver-upgrade or paused-for-mig-change. The value `false` does not remove the pod.
  # - gpu-driver-upgrade-state, with pod-restart-required or validation-required, which last while
  #   the new driver loads. The pod returns at upgrade-failed.
  evict: true

# Make SecurityContextConstraints and a service account, and run as the SELinux type spc_t.
openshift:
  enabled: false

compat:
  # Also serve dcgm-exporter's names. The other three need this.
  dcgm: false
  # The text of your counters CSV, which narrows the names: --set-file compat.counters=FILE
  # A changed file replaces the pods.
  counters: ""
  # Name a workload with exported_pod, exported_namespace and exported_container.
  exportedLabels: false
  # Serve DCGM_FI_PROF_GR_ENGINE_ACTIVE from utilisation on GPUs that have no GPM.
  engineActiveFromUtilization: false

# Keep a GpuHealthy condition on each node. The pod gets an API token for it.
nodeCondition:
  enabled: false
  # Limit each pod to this condition on its own node. This needs Kubernetes 1.30 or later.
  admissionPolicy: true

serviceAccount:
  # If null, one is made when the pod needs rights, or when you give a name or annotations.
  create: null
  # The DaemonSet's name if empty, or `default` if none is made.
  name: ""
  annotations: {}

# Read Xids from the kernel log too. Kubernetes allows that only to a privileged container.
# Without it, Xids 79, 119 and 120 may be missed, but a lost or hung GPU still raises GpuDown.
kernelLog:
  enabled: false

# See MIG instances. That takes the driver's monitor device in /dev/nvidia-caps, which the NVIDIA
# runtime gives only with CAP_SYS_ADMIN. This value is enough for a container toolkit in legacy mode
# (the default before 1.18), for 1.20.1 or later, and for the GPU Operator's with CDI or NRI.
# Toolkits 1.18 to 1.20.0 on their own ignore the request in their default mode, jit-cdi. With those,
# also set `privileged`. Or set NVIDIA_VISIBLE_DEVICES to management.nvidia.com/gpu=all in extraEnv,
# and run this on each node:
#   nvidia-ctk cdi generate --mode=management --vendor=management.nvidia.com \
#     --output=/var/run/cdi/management.yaml
mig:
  enabled: false

# Name the pod on each GPU, from the kubelet's socket and the names of the log folders.
# If false, neither hostPaths.podResources nor hostPaths.podLogs is mounted.
workloads:
  enabled: true

web:
  port: 10445
  # A Secret with web.yml (TLS, passwords) and the files that it names: see docs/security.md.
  # With TLS and a Secret named gpuvitals-web, serviceMonitor.endpoint could be:
  #   scheme: https
  #   tlsConfig:
  #     serverName: gpuvitals
  #     ca: {secret: {name: gpuvitals-web, key: ca.pem}}
  existingSecret: ""

# More flags for `gpuvitals serve`, such as --metrics.lean.
extraArgs: []
# For the exporter's container, as in a pod's spec. A variable replaces the chart's of the same name.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

hostPaths:
  # Applications write here, and by default share the space of the node's /run. To give the folder a
  # limit of its own, mount a tmpfs on it before the kubelet starts, as
  # deploy/systemd/run-gpuvitals.mount does, but without its uid= option.
  segments: /run/gpuvitals
  # The exporter's totals, inventory and journal, which outlive the pod.
  state: /var/lib/gpuvitals
  podResources: /var/lib/kubelet/pod-resources
  podLogs: /var/log/pods
  # The folder with the driver's libnvidia-ml.so.1, on nodes where no runtime brings it.
  driverLibraries: ""

# No CPU limit: a throttled exporter reads late.
resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 512Mi}

# To choose the nodes yourself, set this, and set affinity to null.
nodeSelector: {}
# Nodes that the GPU Operator or Node Feature Discovery has marked as having an NVIDIA GPU.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: nvidia.com/gpu.present, operator: In, values: ["true"]}
        - matchExpressions:
            - {key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}
        - matchExpressions:
            - {key: feature.node.kubernetes.io/pci-0302_10de.present, operator: In, values: ["true"]}
# A node that was tainted for a fault is the one to keep watching.
tolerations:
  - operator: Exists
priorityClassName: ""
podLabels: {}
podAnnotations: {}

# These two need the Prometheus Operator. kube-prometheus-stack selects by the label `release`.
serviceMonitor:
  enabled: true
  labels: {}
  # The rules need 30s or less.
  interval: 15s
  # More fields for the endpoint, such as scheme, tlsConfig, basicAuth or metricRelabelings.
  endpoint: {}

prometheusRule:
  enabled: true
  labels: {}
  # The same as `links` below, which wins.
  links:
    grafana: ""
    runbooks: ""

# Our routes and inhibitions, for the Prometheus Operator's Alertmanager: see docs/routing.md.
alertmanagerConfig:
  enabled: false
  labels: {}
  # As in any AlertmanagerConfig. Their Secrets must be in the release's namespace.
  receivers: []
  # Required: the receivers of the critical alerts, and of the warnings.
  pages: ""
  tickets: ""
  # The receiver of the demo's alerts. Nobody gets them if it is empty.
  drills: ""
  # Your own routes, which are tried first.
  routes: []

# These four are the keys of --alerts.config: see docs/alerts.md. They reach the rules, the
# dashboards and the exporter's own findings. A change of `alerts` or `labels` replaces the pods.
job: gpuvitals
# Where the alerts' links lead (grafana, runbooks, nodes), as seen from the browser of whoever is on call.
links: {}
# For every alert. The objects' own labels are podLabels and the like.
labels: {}
# GpuThermalMarginLow: {limits: {margin_celsius: 10}, for: 5m, severity: critical, labels: {team: dc}}
# GpuStraggler: {enabled: false}
# GpuJobHung: {excuse: {programs: [server.py], pods: [llm-*]}}
alerts: {}

# One ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: true
  # The release's if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
