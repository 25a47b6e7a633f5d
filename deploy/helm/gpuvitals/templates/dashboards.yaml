{{- if .Values.dashboards.enabled }}
{{- $places := .Files.Get "files/dashboards/limits.yml" | fromYaml }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $dashboard := $.Files.Get $path | mustFromJson }}
{{- include "gpuvitals.fill" (list $ $dashboard (get $places (base $path))) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpuvitals.name" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list $ $.Values.dashboards.labels) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* Without its indentation, to fit the 256 KiB that `kubectl apply` keeps of an object. */}}
  gpuvitals-{{ base $path }}: {{ toRawJson $dashboard | toJson }}
{{- else }}
{{- fail "files/dashboards is empty: install from a checkout, or from what `helm package` makes of one" }}
{{- end }}
{{- end }}
