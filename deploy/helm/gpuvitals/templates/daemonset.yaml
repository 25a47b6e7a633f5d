{{- $tuning := include "gpuvitals.exporterTuning" . }}
{{- $nodeCondition := (.Values.nodeCondition).enabled | default false }}
{{- /* The exporter reads these files at the start, so a change of one must replace the pods. */}}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- range $name, $text := dict "alerts" $tuning "counters" .Values.compat.counters }}
{{- if $text }}{{ $_ := set $annotations (print "checksum/" $name) (sha256sum $text) }}{{ end }}
{{- end }}
{{- if (.Values.openshift).enabled }}
{{- $_ := set $annotations "openshift.io/required-scc" (include "gpuvitals.clusterWideName" .) }}
{{- end }}
{{- /* _placement.tpl says why there are two. */}}
{{- range $isClient := include "gpuvitals.evictable" . | empty | ternary (list false) (list false true) }}
{{- with $ }}
{{- /* A selector cannot be changed, so the first one's also matches the second one's pods. That does
no harm, since a DaemonSet leaves alone the pods that another owns. */}}
{{- $own := $isClient | ternary (dict "app.kubernetes.io/component" "operator-client") dict }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "gpuvitals.name" . }}{{ if $isClient }}-operator-client{{ end }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuvitals.labels" (list . dict) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- merge (include "gpuvitals.selector" . | fromYaml) $own | toYaml | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels: {{- include "gpuvitals.labels" (list . (merge (dict) $own (.Values.podLabels | default dict))) | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- $placement := include "gpuvitals.placement" (list . $isClient) | fromYaml }}
      {{- range $field, $value := merge $placement (pick .Values "runtimeClassName" "priorityClassName" "tolerations") }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      # NVML gives the host's PIDs.
      hostPID: true
      serviceAccountName: {{ include "gpuvitals.serviceAccountName" . | quote }}
      # The API server fills each of these two from the other. So a rollback to a release that has
      # neither removes the account's name only if Helm has written both.
      serviceAccount: {{ include "gpuvitals.serviceAccountName" . | quote }}
      automountServiceAccountToken: {{ $nodeCondition }}
      enableServiceLinks: false
      securityContext:
        # The kubelet's socket is root's alone.
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
        {{- if (.Values.openshift).enabled }}
        # SELinux keeps the usual type away from the node's folders and the kubelet's socket.
        seLinuxOptions: {type: spc_t}
        {{- end }}
      initContainers:
        # The kubelet makes the folder for root alone, and every application must be able to write.
        - name: share-segments
          {{- include "gpuvitals.image" . | nindent 10 }}
          command: [chmod, "1777", /run/gpuvitals]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: segments, mountPath: /run/gpuvitals}
        {{- if .Values.waitFor }}
        - name: wait-for-driver
          {{- include "gpuvitals.image" . | nindent 10 }}
          command:
            - sh
            - -c
            - 'echo "waiting for $1 on the node"; until [ -e "$2" ]; do sleep 1; done'
            - wait-for-driver
            - {{ quote .Values.waitFor }}
            - {{ base .Values.waitFor | print "/wait-for/" | quote }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: wait-for, mountPath: /wait-for, readOnly: true}
        {{- end }}
      containers:
        - name: exporter
          {{- include "gpuvitals.image" . | nindent 10 }}
          args:
            - serve
            - --web.listen-address=:{{ .Values.web.port }}
            - --pipeline.trust-owner
            {{- if .Values.compat.dcgm }}
            - --compat.dcgm
            {{- end }}
            {{- if .Values.compat.counters }}
            - --compat.dcgm-counters=/etc/gpuvitals-counters/counters.csv
            {{- end }}
            {{- if .Values.compat.exportedLabels }}
            - --compat.dcgm-exported-labels
            {{- end }}
            {{- if .Values.compat.engineActiveFromUtilization }}
            - --compat.dcgm-engine-active
            {{- end }}
            {{- if $nodeCondition }}
            - --kubernetes.node-condition
            {{- end }}
            {{- if .Values.web.existingSecret }}
            - --web.config.file=/etc/gpuvitals/web.yml
            {{- end }}
            {{- if $tuning }}
            - --alerts.config=/etc/gpuvitals-alerts/alerts.yml
            {{- end }}
            {{- if not .Values.workloads.enabled }}
            - --no-collector.workloads
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "gpuvitals.env" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: {{ .Values.web.port }}}
          # Both answer plain HTTP even with TLS on, and a broken GPU fails neither.
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if include "gpuvitals.privileged" . }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: {{ .Values.mig.enabled }}
            capabilities:
              drop: [ALL]
              {{- if .Values.mig.enabled }}
              add: [SYS_ADMIN]
              {{- end }}
            {{- end }}
          volumeMounts:
            - {name: segments, mountPath: /run/gpuvitals}
            - {name: state, mountPath: /var/lib/gpuvitals}
            - {name: scratch, mountPath: /tmp}
            {{- if .Values.workloads.enabled }}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            {{- end }}
            {{- if .Values.kernelLog.enabled }}
            - {name: kernel-log, mountPath: /dev/kmsg, readOnly: true}
            {{- end }}
            {{- if .Values.web.existingSecret }}
            - {name: web, mountPath: /etc/gpuvitals, readOnly: true}
            {{- end }}
            {{- if $tuning }}
            - {name: alerts, mountPath: /etc/gpuvitals-alerts, readOnly: true}
            {{- end }}
            {{- if .Values.compat.counters }}
            - {name: counters, mountPath: /etc/gpuvitals-counters, readOnly: true}
            {{- end }}
            {{- if .Values.hostPaths.driverLibraries }}
            - {name: driver, mountPath: /usr/local/nvidia/lib64, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: segments
          hostPath: {path: {{ quote .Values.hostPaths.segments }}, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: {{ quote .Values.hostPaths.state }}, type: DirectoryOrCreate}
        - name: scratch
          emptyDir: {sizeLimit: 16Mi}
        {{- if .Values.workloads.enabled }}
        # The folder, since the kubelet makes its socket anew at each start.
        - name: pod-resources
          hostPath: {path: {{ quote .Values.hostPaths.podResources }}, type: Directory}
        - name: pod-logs
          hostPath: {path: {{ quote .Values.hostPaths.podLogs }}, type: Directory}
        {{- end }}
        {{- if .Values.kernelLog.enabled }}
        - name: kernel-log
          hostPath: {path: /dev/kmsg, type: CharDevice}
        {{- end }}
        {{- with .Values.web.existingSecret }}
        - name: web
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- if $tuning }}
        - name: alerts
          configMap: {name: {{ include "gpuvitals.name" . }}-alerts}
        {{- end }}
        {{- if .Values.compat.counters }}
        - name: counters
          configMap: {name: {{ include "gpuvitals.name" . }}-counters}
        {{- end }}
        {{- with .Values.waitFor }}
        - name: wait-for
          hostPath: {path: {{ dir . | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with .Values.hostPaths.driverLibraries }}
        - name: driver
          hostPath: {path: {{ quote . }}, type: Directory}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
