{{- include "gpuvitals.checkTuning" . }}
{{- with include "gpuvitals.exporterTuning" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpuvitals.name" $ }}-alerts
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list $ dict) | nindent 4 }}
data:
  alerts.yml: {{ toJson . }}
{{- end }}
