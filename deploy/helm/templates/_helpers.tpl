{{/* Short enough for every suffix, and for a StatefulSet's revision label. */}}
{{- define "guestyard.name" -}}
{{- contains "guestyard" .Release.Name | ternary .Release.Name (printf "%s-guestyard" .Release.Name) | replace "." "-" | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "guestyard.selector" -}}
app.kubernetes.io/name: guestyard
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end -}}

{{- define "guestyard.labels" -}}
{{ include "guestyard.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* A selector for the pods, or the Services, of both roles. */}}
{{- define "guestyard.roles" -}}
matchLabels: {{- include "guestyard.selector" . | nindent 2 }}
matchExpressions:
  - {key: app.kubernetes.io/component, operator: In, values: [api, worker]}
{{- end -}}

{{/* The claim that holds the blobs. Empty with S3. */}}
{{- define "guestyard.claim" -}}
{{- if not (dig "blobs" "url" "" .Values.settings) -}}
{{- .Values.blobs.existingClaim | default (printf "%s-blobs" (include "guestyard.name" .)) -}}
{{- end -}}
{{- end -}}

{{- define "guestyard.image" -}}
{{- printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote -}}
{{- end -}}

{{- define "guestyard.pod" -}}
automountServiceAccountToken: false
{{- /* Service links would be GUESTYARD_* variables, which are read as settings. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "guestyard.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "guestyard.placement" -}}
{{- range $name, $value := pick . "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "guestyard.redisPassword" -}}
- name: REDISCLI_AUTH
  valueFrom:
    secretKeyRef: {name: {{ quote .Values.redis.password.secretName }}, key: {{ quote .Values.redis.password.key }}}
{{- end -}}
