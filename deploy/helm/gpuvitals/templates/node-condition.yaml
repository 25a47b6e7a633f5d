{{- if (.Values.nodeCondition).enabled }}
{{- $account := include "gpuvitals.serviceAccountName" . }}
{{- $name := include "gpuvitals.clusterWideName" . }}
{{- $labels := include "gpuvitals.labels" (list . dict) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote .Release.Namespace }}}
---
# The API takes a Node's events only in the namespace `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: default
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: default
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote .Release.Namespace }}}
{{- /* Only a plain false turns the policy off: `--reuse-values` may leave the value out. */}}
{{- if ne (toString .Values.nodeCondition.admissionPolicy) "false" }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "the policy that limits each pod to its own node needs Kubernetes 1.30, and this is %s. nodeCondition.admissionPolicy=false does without it, and lets each pod change the status and labels of every node" .Capabilities.KubeVersion.Version) }}
{{- end }}
---
# RBAC can name neither "the pod's own node" nor one condition, so this narrows what it grants.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: is-the-exporter
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
  # The policy sees two kinds of object, and dyn() keeps the type checker from warning of that.
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: isEvent
      expression: request.resource.resource == "events"
    - name: after
      expression: dyn(object)
    - name: before
      expression: dyn(oldObject)
  validations:
    - expression: variables.node != ""
      message: gpuvitals needs the token of a pod on a node, and this one names no node
      reason: Forbidden
    - expression: >-
        variables.isEvent
        ? variables.after.involvedObject.?kind.orValue("") == "Node"
        && variables.after.involvedObject.?name.orValue("") == variables.node
        : request.name == variables.node
      messageExpression: '"this gpuvitals pod may report only on its own node, " + variables.node'
      reason: Forbidden
    {{- /* A patch of nodes/status can also change labels, annotations, owners and finalizers. */}}
    {{- range $part, $free := dict "metadata" "managedFields" "status" "conditions" }}
    - expression: >-
        variables.isEvent
        || [variables.before.{{ $part }}, variables.after.{{ $part }}].all(fields, fields.all(key,
        key == "{{ $free }}" || variables.before.{{ $part }}[?key] == variables.after.{{ $part }}[?key]))
      message: gpuvitals may change only the GpuHealthy condition, and not the rest of the node's {{ $part }}
      reason: Forbidden
    {{- end }}
    - expression: >-
        variables.isEvent
        || variables.before.status.?conditions.orValue([]).filter(each, each.type != "GpuHealthy")
        == variables.after.status.?conditions.orValue([]).filter(each, each.type != "GpuHealthy")
      message: gpuvitals may change only the GpuHealthy condition, and no other condition
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
