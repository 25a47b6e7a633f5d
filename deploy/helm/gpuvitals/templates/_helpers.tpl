{{- define "gpuvitals.name" -}}
{{- $name := contains "gpuvitals" .Release.Name | ternary .Release.Name (printf "%s-gpuvitals" .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "gpuvitals.selector" -}}
app.kubernetes.io/name: gpuvitals
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the root context and more labels, as a list. */}}
{{- define "gpuvitals.labels" -}}
{{- $root := first . -}}
{{- $common := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- merge (include "gpuvitals.selector" $root | fromYaml) (last .) $common | toYaml -}}
{{- end -}}

{{- define "gpuvitals.image" -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{/* `helm upgrade --reuse-values` leaves out every value that the installed chart did not have.
So templates read the newer ones as (.Values.group).key, which allows the group to be absent. */}}

{{/* Not empty if the chart makes a service account. A pod that needs none keeps the namespace's
default account, which may hold a site's pull secrets. */}}
{{- define "gpuvitals.createsServiceAccount" -}}
{{- $account := .Values.serviceAccount | default dict -}}
{{- $needed := or (.Values.nodeCondition).enabled (.Values.openshift).enabled $account.name $account.annotations -}}
{{- if kindIs "bool" $account.create | ternary $account.create $needed }}true{{ end -}}
{{- end -}}

{{- define "gpuvitals.serviceAccountName" -}}
{{- $fallback := include "gpuvitals.createsServiceAccount" . | empty | ternary "default" (include "gpuvitals.name" .) -}}
{{- $name := (.Values.serviceAccount).name | default $fallback -}}
{{- if and (eq $name "default") (or (.Values.nodeCondition).enabled (.Values.openshift).enabled) -}}
  {{- fail "every pod in the namespace would get the exporter's rights: set serviceAccount.create, or serviceAccount.name to an account other than default" -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* Not empty if the exporter's container is privileged. */}}
{{- define "gpuvitals.privileged" -}}
{{- if or .Values.privileged .Values.kernelLog.enabled }}true{{ end -}}
{{- end -}}

{{/* For objects that lie outside the release's namespace, and so need it in their name. */}}
{{- define "gpuvitals.clusterWideName" -}}
{{- printf "%s.%s" (include "gpuvitals.name" .) .Release.Namespace -}}
{{- end -}}

{{/* The exporter's variables. Server-side apply refuses a name twice, so extraEnv replaces ours. */}}
{{- define "gpuvitals.env" -}}
{{- $extra := .Values.extraEnv | default list }}{{ $taken := list -}}
{{- range $extra }}{{ $taken = append $taken .name }}{{ end -}}
{{- /* NVIDIA_VISIBLE_DEVICES shows every GPU without asking the scheduler for one. */ -}}
{{- $ours := list
  (dict "name" "NVIDIA_VISIBLE_DEVICES" "value" "all")
  (dict "name" "GPUVITALS_EXPECT_ALL_GPUS" "value" "true")
  (dict "name" "NODE_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName"))) -}}
{{- if .Values.mig.enabled }}{{ $ours = append $ours (dict "name" "NVIDIA_MIG_MONITOR_DEVICES" "value" "all") }}{{ end -}}
{{- if .Values.hostPaths.driverLibraries }}{{ $ours = append $ours (dict "name" "LD_LIBRARY_PATH" "value" "/usr/local/nvidia/lib64") }}{{ end -}}
{{- $kept := list -}}
{{- range $ours }}{{ if not (has .name $taken) }}{{ $kept = append $kept . }}{{ end }}{{ end -}}
{{- concat $kept $extra | toYaml -}}
{{- end -}}
