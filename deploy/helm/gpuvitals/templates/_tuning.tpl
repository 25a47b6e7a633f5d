{{/* The values job, links, labels and alerts, applied as `gpuvitals generate` applies them. */}}

{{- define "gpuvitals.job" -}}
{{- .Values.job | default "gpuvitals" -}}
{{- end -}}

{{/* The exporter's --alerts.config, or nothing if the values do not change a finding. */}}
{{- define "gpuvitals.exporterTuning" -}}
{{- if or .Values.alerts .Values.labels }}{{ pick .Values "alerts" "labels" | toYaml }}{{ end -}}
{{- end -}}

{{/* Takes the root context, a document, and the places in it that hold a placeholder.
A place is changed only if the values set something in it, so edits to the files are kept.
It is filled in one pass, so that a user's text is never taken for a placeholder. */}}
{{- define "gpuvitals.fill" -}}
{{- $root := index . 0 }}{{ $document := index . 1 -}}
{{- $declared := ($root.Files.Get "alert-limits.yml" | fromYaml).alerts -}}
{{- $job := include "gpuvitals.job" $root }}{{ $placeholder := "<<[\\w.]+%?>>" -}}
{{- range $place := index . 2 | default list -}}
  {{- $around := regexSplit $placeholder $place.template -1 -}}
  {{- $text := first $around }}{{ $changed := false -}}
  {{- range $index, $found := regexFindAll $placeholder $place.template -1 -}}
    {{- $name := trimAll "<%>" $found | split "." }}{{ $value := "" -}}
    {{- $changes := get ($root.Values.alerts | default dict) $name._0 | default dict -}}
    {{- if eq $found "<<job>>" -}}
      {{- $value = quote $job }}{{ $changed = or $changed (ne $job "gpuvitals") -}}
    {{- else if eq $name._1 "excuse" -}}
      {{- $patterns := list -}}
      {{- range get ($changes.excuse | default dict) $name._2 | default list -}}
        {{- $escaped := regexReplaceAll `[\\.+?()|\[\]{}^$]` (include "gpuvitals.text" .) `\${0}` -}}
        {{- $patterns = replace "*" ".*" $escaped | append $patterns }}{{ $changed = true -}}
      {{- end -}}
      {{- $value = join "|" $patterns | quote -}}
    {{- else -}}
      {{- $set := dig "limits" dict $changes }}{{ $changed = or $changed (hasKey $set $name._1) -}}
      {{- $number := dig $name._1 (index $declared $name._0 $name._1).default $set | float64 -}}
      {{- $value = contains "%" $found | ternary (mulf $number 100 | printf "%.10g%%") (printf "%.10g" $number) -}}
    {{- end -}}
    {{- $text = print $text $value (index $around (add1 $index)) -}}
  {{- end -}}
  {{- if $changed -}}
    {{- $node := $document -}}
    {{- range initial $place.path }}{{ $node = index $node (kindIs "string" . | ternary . (int .)) }}{{ end -}}
    {{- $alone := regexMatch "^<<[\\w.]+>>$" $place.template -}}
    {{- $_ := set $node (last $place.path) ($alone | ternary (float64 $text) $text) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes the root context, a rule, and the values of its alert. */}}
{{- define "gpuvitals.tuneRule" -}}
{{- $values := (index . 0).Values }}{{ $rule := index . 1 }}{{ $changes := index . 2 -}}
{{- if $rule.alert -}}
  {{- $_ := include "gpuvitals.alertNamespace" (list (index . 0) $rule.alert) | set $rule.labels "namespace" -}}
  {{- range list $values.labels $changes.labels -}}
    {{- range $name, $value := . -}}
      {{- /* Prometheus would run a label's value as a template. */ -}}
      {{- $_ := set $rule.labels $name (include "gpuvitals.text" $value | replace "{{" "{{ \"{{\" }}") -}}
    {{- end -}}
  {{- end -}}
  {{- with $changes.severity }}{{ $_ := set $rule.labels "severity" . }}{{ end -}}
  {{- if hasKey $changes "for" -}}
    {{- $_ := set $rule "for" (regexReplaceAll "^([0-9]+)$" (include "gpuvitals.text" $changes.for) "${1}s") -}}
  {{- end -}}
{{- else if eq $rule.record "gpuvitals:links:info" -}}
  {{- range list $values.prometheusRule.links $values.links -}}
    {{- range $name, $url := . -}}
      {{- if $url }}{{ $_ := set $rule.labels $name (regexReplaceAll "/+$" $url "") }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Helm reads a whole number as a float, and would print a large one with an exponent. */}}
{{- define "gpuvitals.text" -}}
{{- kindIs "float64" . | ternary (int64 .) . -}}
{{- end -}}

{{/* What the schema cannot say well: the names of alerts and limits, and each limit's range. */}}
{{- define "gpuvitals.checkTuning" -}}
{{- $known := .Files.Get "alert-limits.yml" | fromYaml -}}
{{- include "gpuvitals.checkLabels" (list "labels" .Values.labels $known) -}}
{{- range $alert, $changes := .Values.alerts -}}
  {{- $at := printf "alerts.%s" $alert }}{{ $changes = $changes | default dict -}}
  {{- include "gpuvitals.checkName" (list "alerts" $alert "alert" (keys $known.alerts)) -}}
  {{- $keys := list "enabled" "limits" "for" "severity" "labels" -}}
  {{- if hasKey $known.excuses $alert }}{{ $keys = append $keys "excuse" }}{{ end -}}
  {{- range keys $changes -}}
    {{- include "gpuvitals.checkName" (list $at . "key" $keys) -}}
  {{- end -}}
  {{- range keys ($changes.excuse | default dict) -}}
    {{- include "gpuvitals.checkName" (list (print $at ".excuse") . "key" (get $known.excuses $alert)) -}}
  {{- end -}}
  {{- include "gpuvitals.checkLabels" (list (print $at ".labels") $changes.labels $known) -}}
  {{- if hasKey $changes "for" -}}
    {{- $seconds := 0 -}}
    {{- range regexFindAll "[0-9]+[dhms]?" (include "gpuvitals.text" $changes.for) -1 -}}
      {{- $unit := get (dict "d" 86400 "h" 3600 "m" 60) (regexFind "[dhm]" .) | default 1 -}}
      {{- $seconds = addf $seconds (mulf (regexFind "[0-9]+" .) $unit) -}}
    {{- end -}}
    {{- if gt (float64 $seconds) (float64 $known.longestWait) -}}
      {{- fail (printf "%s.for must be at most %.0f seconds" $at (float64 $known.longestWait)) -}}
    {{- end -}}
  {{- end -}}
  {{- $limits := get $known.alerts $alert -}}
  {{- range $name, $given := $changes.limits -}}
    {{- include "gpuvitals.checkName" (list (print $at ".limits") $name "limit" (keys $limits)) -}}
    {{- $limit := get $limits $name }}{{ $value := float64 $given -}}
    {{- if or (lt $value (float64 $limit.low)) (gt $value (float64 $limit.high)) (and $limit.whole (ne $value (floor $value))) -}}
      {{- fail (printf "%s.limits.%s must be %s, not %v" $at $name $limit.takes $given) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "gpuvitals.checkLabels" -}}
{{- $at := index . 0 }}{{ $reserved := (index . 2).reservedLabels -}}
{{- range $name, $_ := index . 1 -}}
  {{- if has $name $reserved -}}
    {{- fail (printf "%s.%s is a label that the alerts have already: use another name" $at $name) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes a place, a name, its kind, and the known names. The nearest shares the most letter pairs. */}}
{{- define "gpuvitals.checkName" -}}
{{- $name := index . 1 }}{{ $names := index . 3 -}}
{{- if not (has $name $names) -}}
  {{- $hint := "there are none" }}{{ $best := -1.0 -}}
  {{- range $candidate := sortAlpha $names -}}
    {{- $shared := 0 -}}
    {{- range untilStep 0 (sub (len $candidate) 1 | int) 1 -}}
      {{- if contains (substr . (add . 2 | int) $candidate | lower) (lower $name) }}{{ $shared = add1 $shared }}{{ end -}}
    {{- end -}}
    {{- $score := divf $shared (add (len $name) (len $candidate)) -}}
    {{- if gt $score $best }}{{ $best = $score }}{{ $hint = print "the nearest is " $candidate }}{{ end -}}
  {{- end -}}
  {{- fail (printf "%s.%s is not a known %s; %s" (index . 0) $name (index . 2) $hint) -}}
{{- end -}}
{{- end -}}
