{{/* How the alerts find their way through the Alertmanager of kube-prometheus-stack. */}}

{{/* Not empty if the chart makes an AlertmanagerConfig. */}}
{{- define "gpuvitals.hasRoutes" -}}
{{- if (.Values.alertmanagerConfig | default dict).enabled }}true{{ end -}}
{{- end -}}

{{/* Takes the root context and an alert's name, and gives its label `namespace`.
The operator lets an AlertmanagerConfig see only the alerts of its own namespace. Without one, the
stack groups and inhibits by this label alone, so it has to say what the alert is about. */}}
{{- define "gpuvitals.alertNamespace" -}}
{{- $root := index . 0 -}}
{{- if or (include "gpuvitals.hasRoutes" $root) (has (index . 1) (list "GpuvitalsDown" "GpuJobHung")) -}}
  {{- $root.Release.Namespace -}}
{{- else -}}
  {{- `{{ or $labels.namespace $labels.workload_namespace $labels.owner $labels.user (print "node/" $labels.instance) }}` -}}
{{- end -}}
{{- end -}}

{{/* The alerts whose warning needs a copy under another name, as a YAML map from name to name.
In one namespace, the stack lets a critical alert silence every warning of its name, on any node. */}}
{{- define "gpuvitals.warningCopies" -}}
{{- $copies := dict -}}
{{- if include "gpuvitals.hasRoutes" . -}}
  {{- range $name, $copy := (.Files.Get "alert-routes.yml" | fromYaml).warningCopies -}}
    {{- $changes := get ($.Values.alerts | default dict) $name | default dict -}}
    {{- if not $changes.severity }}{{ $_ := set $copies $name $copy }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $copies -}}
{{- end -}}
