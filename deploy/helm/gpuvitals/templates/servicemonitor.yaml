{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gpuvitals.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gpuvitals.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with omit .Values.serviceMonitor.endpoint "port" "interval" "relabelings" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "gpuvitals.job" . | replace "$" "$$" | quote }}}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        # A node's series must outlive the exporter's pod.
        - {action: labeldrop, regex: container|endpoint|namespace|pod|service}
        {{- with .Values.serviceMonitor.endpoint.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
