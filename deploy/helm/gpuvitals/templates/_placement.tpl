{{/* Which nodes a DaemonSet's pods run on, and when they leave for the GPU Operator.

From 26.7 the operator waits for pods whose nodeSelector has its client label. Other nodes lack that
label, and a nodeSelector cannot say "or absent", so each kind of node has a DaemonSet of its own.

All of this is done with affinities that are added to the user's own. Nothing is looked up in the
cluster, so `helm template` and Argo CD give the same result as `helm install`. */}}

{{/* Not empty if the operator may evict the pods. */}}
{{- define "gpuvitals.evictable" -}}
{{- if dig "evict" true (.Values.gpuOperator | default dict) }}true{{ end -}}
{{- end -}}

{{/* Takes the root context, and whether this is the DaemonSet for nodes with the client label. */}}
{{- define "gpuvitals.placement" -}}
{{- $root := first . }}{{ $isClient := last . -}}
{{- $selector := deepCopy ($root.Values.nodeSelector | default dict) -}}
{{- $affinity := deepCopy ($root.Values.affinity | default dict) -}}
{{- if include "gpuvitals.evictable" $root -}}
  {{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
  {{- $client := "nvidia.com/gpu.deploy.client" -}}

  {{- /* The operator restores its labels before the new driver loads. These states last until it has. */ -}}
  {{- $states := list "pod-restart-required" "validation-required" -}}
  {{- $notPaused := list (dict "key" "nvidia.com/gpu-driver-upgrade-state" "operator" "NotIn" "values" $states) -}}
  {{- /* Older operators have only these. Any one is enough, since a label set to false is never paused. */ -}}
  {{- $paused := list "paused-for-driver-upgrade" "paused-for-mig-change" "paused-for-mig-change_paused-for-driver-upgrade" -}}
  {{- range list "dcgm-exporter" "device-plugin" "gpu-feature-discovery" -}}
    {{- $notPaused = append $notPaused (dict "key" (print "nvidia.com/gpu.deploy." .) "operator" "NotIn" "values" $paused) -}}
  {{- end -}}

  {{- $alternatives := list $notPaused -}}
  {{- if $isClient -}}
    {{- $_ := set $selector $client "true" -}}
  {{- else -}}
    {{- /* The driver manager writes back an absent label as an empty one. */ -}}
    {{- $alternatives = list
      (append $notPaused (dict "key" $client "operator" "DoesNotExist"))
      (append $notPaused (dict "key" $client "operator" "In" "values" (list ""))) -}}
  {{- end -}}

  {{- /* When a node gains or loses the label, the new pod must wait until the old one has gone.
  Both need this rule, or the scheduler tries again only after five minutes. */ -}}
  {{- $ours := dict "matchLabels" (include "gpuvitals.selector" $root | fromYaml) -}}
  {{- $apart := $affinity.podAntiAffinity | default dict -}}
  {{- $_ := set $apart $required (append (get $apart $required | default list) (dict "labelSelector" $ours "topologyKey" "kubernetes.io/hostname")) -}}
  {{- $_ := set $affinity "podAntiAffinity" $apart -}}

  {{- /* A node needs to match only one term, so each of the user's terms gets our conditions. */ -}}
  {{- $nodes := $affinity.nodeAffinity | default dict }}{{ $terms := list -}}
  {{- range $term := (get $nodes $required | default dict).nodeSelectorTerms | default (list dict) -}}
    {{- range $alternatives -}}
      {{- $terms = append $terms (set (deepCopy $term) "matchExpressions" (concat ($term.matchExpressions | default list) .)) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $nodes $required (dict "nodeSelectorTerms" $terms) -}}
  {{- $_ := set $affinity "nodeAffinity" $nodes -}}
{{- end -}}
{{- dict "nodeSelector" $selector "affinity" $affinity | toYaml -}}
{{- end -}}
