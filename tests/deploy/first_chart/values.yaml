image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
runtimeClassName: nvidia
compat:
  dcgm: false
kernelLog:
  enabled: false
mig:
  enabled: false
workloads:
  enabled: true
web:
  port: 10445
  existingSecret: ""
extraArgs: []
hostPaths:
  segments: /run/gpuvitals
  state: /var/lib/gpuvitals
  podResources: /var/lib/kubelet/pod-resources
  podLogs: /var/log/pods
resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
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
tolerations:
  - operator: Exists
priorityClassName: ""
podLabels: {}
podAnnotations: {}
serviceMonitor:
  enabled: true
  labels: {}
  interval: 15s
  endpoint: {}
prometheusRule:
  enabled: true
  labels: {}
  links:
    grafana: ""
    runbooks: ""
job: gpuvitals
links: {}
labels: {}
alerts: {}
dashboards:
  enabled: true
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
