{{- if (.Values.openshift).enabled }}
{{- $privileged := include "gpuvitals.privileged" . | empty | not }}
{{- $volumes := list "configMap" "emptyDir" "hostPath" "projected" "secret" }}
{{- range .Values.extraVolumes }}{{ $volumes = concat $volumes (omit . "name" | keys) }}{{ end }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ include "gpuvitals.clusterWideName" . }}
  labels: {{- include "gpuvitals.labels" (list . dict) | nindent 4 }}
users:
  - system:serviceaccount:{{ .Release.Namespace }}:{{ include "gpuvitals.serviceAccountName" . }}
groups: []
priority: 0
allowHostDirVolumePlugin: true
allowHostPID: true
allowHostIPC: false
allowHostNetwork: false
allowHostPorts: false
allowPrivilegedContainer: {{ $privileged }}
allowPrivilegeEscalation: {{ or $privileged .Values.mig.enabled }}
allowedCapabilities: [{{ if .Values.mig.enabled }}SYS_ADMIN{{ end }}]
defaultAddCapabilities: []
requiredDropCapabilities: []
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: {{ $volumes | uniq | sortAlpha | toJson }}
{{- if .Values.serviceMonitor.enabled }}
---
# The platform's Prometheus needs this to find the pods, if the namespace is labelled for it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "gpuvitals.name" . }}-discovery
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list . dict) | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [endpoints, pods, services], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "gpuvitals.name" . }}-discovery
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list . dict) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "gpuvitals.name" . }}-discovery}
subjects:
  - {kind: ServiceAccount, name: prometheus-k8s, namespace: openshift-monitoring}
{{- end }}
{{- end }}
