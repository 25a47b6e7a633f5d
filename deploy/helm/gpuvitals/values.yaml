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

# A file on the node that exists once containers can be given the GPUs. The exporter starts after it.
waitFor: ""

gpuOperator:
  # Leave a node while the operator upgrades its driver or changes its MIG layout.
  # Nodes without the operator keep their pods.
  evict: true

# Make SecurityContextConstraints and a service account, and run as the SELinux type spc_t.
openshift:
  enabled: false

compat:
  # Also serve dcgm-exporter's names. The other three need this.
  dcgm: false
  # The text of your counters CSV, which narrows the names: --set-file compat.counters=FILE
  counters: ""
  # Name a workload with exported_pod, exported_namespace and exported_container.
  exportedLabels: false
  # Serve DCGM_FI_PROF_GR_ENGINE_ACTIVE from utilisation on GPUs that have no GPM.
  engineActiveFromUtilization: false

# Keep a GpuHealthy condition on each node. The pod gets an API token for it.
nodeCondition:
  enabled: false
  # Limit each pod to its own node.
  admissionPolicy: true

serviceAccount:
  # If null, one is made when the pod needs rights, or when you give a name or annotations.
  create: null
  # The DaemonSet's name if empty, or `default` if none is made.
  name: ""
  annotations: {}

# Read Xids from the kernel log too. Kubernetes allows that only to a privileged container.
kernelLog:
  enabled: false

# See MIG instances. The NVIDIA runtime allows that only with CAP_SYS_ADMIN.
# Container toolkits 1.18 to 1.20.0 need `privileged` too, unless the GPU Operator installed them.
mig:
  enabled: false

# Name the pod on each GPU, from the kubelet's socket and the names of the log folders.
workloads:
  enabled: true

web:
  port: 10445
  # A Secret with web.yml (TLS, passwords) and the files that it names.
  existingSecret: ""

# More flags for `gpuvitals serve`, such as --no-collector.nvlink.
extraArgs: []
# For the exporter's container, as in a pod's spec. A variable replaces the chart's of the same name.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

hostPaths:
  segments: /run/gpuvitals
  state: /var/lib/gpuvitals
  podResources: /var/lib/kubelet/pod-resources
  podLogs: /var/log/pods
  # The folder with the driver's libnvidia-ml.so.1, on nodes where no runtime brings it.
  driverLibraries: ""

# No CPU limit: a throttled exporter reads late.
resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 512Mi}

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
# dashboards and the exporter's own findings.
job: gpuvitals
# Where the alerts' links lead (grafana, runbooks, nodes), as seen from the browser of whoever is on call.
links: {}
# For every alert. The objects' own labels are podLabels and the like.
labels: {}
# GpuThermalMarginLow: {limits: {margin_celsius: 10}, for: 5m, severity: critical, labels: {team: dc}}
# GpuStraggler: {enabled: false}
# GpuJobHung: {excuse: {programs: [server.py], pods: [llm-*]}}
alerts: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: true
  # The release's if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
