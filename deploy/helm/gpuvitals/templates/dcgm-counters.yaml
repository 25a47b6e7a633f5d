{{- range $name, $value := omit .Values.compat "dcgm" }}
{{- if and $value (not $.Values.compat.dcgm) }}
{{- fail (printf "compat.%s needs compat.dcgm=true" $name) }}
{{- end }}
{{- end }}
{{- with .Values.compat.counters }}
{{- if hasPrefix "\ufffd" . }}
{{- fail "compat.counters was UTF-16, which Helm cannot keep for a later upgrade: give --set-file again, or save the file as UTF-8" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpuvitals.name" $ }}-counters
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list $ dict) | nindent 4 }}
# The exporter gets the file's own bytes, whatever their encoding.
binaryData:
  counters.csv: {{ b64enc . | quote }}
{{- end }}
