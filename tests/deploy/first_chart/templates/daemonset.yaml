apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpuvitals, app.kubernetes.io/instance: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpuvitals, app.kubernetes.io/instance: {{ .Release.Name }}}
    spec:
      {{- pick .Values "nodeSelector" "affinity" "tolerations" | toYaml | nindent 6 }}
      containers: [{name: exporter, image: gpuvitals}]
