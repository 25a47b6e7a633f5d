{{- if .Values.prometheusRule.enabled }}
{{- $places := (.Files.Get "alert-limits.yml" | fromYaml).places }}
{{- $copies := include "gpuvitals.warningCopies" . | fromYaml }}
{{- $groups := list }}
{{- range $path, $_ := .Files.Glob "files/alerts/*.rules.yml" }}
{{- $file := $.Files.Get $path | fromYaml }}
{{- include "gpuvitals.fill" (list $ $file (get $places (base $path))) }}
{{- range $group := $file.groups }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $changes := get ($.Values.alerts | default dict) (.alert | default "") | default dict }}
{{- include "gpuvitals.tuneRule" (list $ . $changes) }}
{{- if dig "enabled" true $changes }}
{{- if and .alert (include "gpuvitals.hasRoutes" $) (ne .labels.namespace $.Release.Namespace) }}
{{- fail (printf "%s has the label namespace=%s, which hides it from the AlertmanagerConfig: remove that label" .alert .labels.namespace) }}
{{- end }}
{{- $rules = append $rules . }}
{{- if and (hasKey $copies (.alert | default "")) (eq .labels.severity "warning") }}
{{- $rules = append $rules (set (deepCopy .) "alert" (get $copies .alert)) }}
{{- end }}
{{- end }}
{{- end }}
{{- if $rules }}{{ $groups = append $groups (set $group "rules" $rules) }}{{ end }}
{{- end }}
{{- else }}
{{- fail "files/alerts has no rules: install from a checkout, or from what `helm package` makes of one" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gpuvitals.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
