{{- if include "gpuvitals.hasRoutes" . }}
{{- if not .Values.prometheusRule.enabled }}
{{- fail "alertmanagerConfig.enabled needs prometheusRule.enabled, which gives the alerts their namespace" }}
{{- end }}
{{- $values := .Values.alertmanagerConfig }}
{{- $ours := .Files.Get "alert-routes.yml" | fromYaml }}
{{- $nobody := "gpuvitals-nobody" }}
{{- $receivers := append ($values.receivers | default list) (dict "name" $nobody) }}
{{- $names := list }}
{{- range $receivers }}{{ $names = append $names .name }}{{ end }}
{{- range $route := $ours.route.routes }}
{{- $name := get $values $route.receiver | default (eq $route.receiver "drills" | ternary $nobody "") }}
{{- if not (has $name $names) }}
{{- fail (printf "alertmanagerConfig.%s must be the name of one of alertmanagerConfig.receivers, not %q" $route.receiver $name) }}
{{- end }}
{{- $_ := set $route "receiver" $name }}
{{- end }}
{{- $first := $values.routes | default list }}
{{- with include "gpuvitals.warningCopies" . | fromYaml }}
{{- $copied := dict "name" "alertname" "matchType" "=~" "value" (keys . | sortAlpha | join "|") }}
{{- $warning := dict "name" "severity" "matchType" "=" "value" "warning" }}
{{- $first = prepend $first (dict "receiver" $nobody "matchers" (list $copied $warning)) }}
{{- end }}
{{- /* Only our alerts have this label. The namespace may hold others. */}}
{{- $onlyOurs := dict "name" "simulated" "matchType" "=~" "value" "true|false" }}
{{- $top := dict "receiver" $nobody "matchers" (list $onlyOurs) "routes" (concat $first $ours.route.routes) }}
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  name: {{ include "gpuvitals.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list . ($values.labels | default dict)) | nindent 4 }}
spec:
  {{- /* As JSON, since toYaml leaves the operator = bare, and Python's YAML cannot read that. */}}
  route: {{- merge $top $ours.route | toPrettyJson | nindent 4 }}
  inhibitRules: {{- toPrettyJson $ours.inhibitRules | nindent 4 }}
  receivers: {{- toYaml $receivers | nindent 4 }}
{{- end }}
