{{- if include "gpuvitals.createsServiceAccount" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "gpuvitals.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list . dict) | nindent 4 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
