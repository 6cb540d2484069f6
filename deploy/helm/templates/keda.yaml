{{- if and .Values.keda.enabled .Values.settings.instances }}
{{- $name := include "guestyard.name" . }}
{{- $redis := .Values.keda.redis }}
{{- if .Values.redis.enabled }}
{{- $redis = dict "addresses" (list (printf "%s-redis.%s.svc:6379" $name .Release.Namespace)) "auth" (dict "password" .Values.redis.password) }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}-worker
  labels: {{- include "guestyard.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $name }}-worker}
  minReplicaCount: {{ int .Values.keda.minReplicas }}
  maxReplicaCount: {{ int .Values.keda.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: {{ int .Values.keda.scaleDownSeconds }}
          policies:
            - {type: Pods, value: 1, periodSeconds: 60}
  triggers:
    - type: {{ $redis.sentinelMaster | empty | ternary "redis-streams" "redis-sentinel-streams" }}
      {{- /* No consumerGroup: with one, KEDA ignores streamLength. */}}
      metadata:
        {{- if $redis.sentinelMaster }}
        addresses: {{ join "," $redis.addresses | quote }}
        sentinelMaster: {{ quote $redis.sentinelMaster }}
        {{- else }}
        address: {{ first $redis.addresses | quote }}
        {{- end }}
        databaseIndex: {{ int $redis.database | quote }}
        enableTLS: {{ $redis.tls | default false | quote }}
        stream: {{ printf "%s:ready" (.Values.settings.namespace | default "guestyard") | quote }}
        streamLength: {{ include "guestyard.target" . | quote }}
      {{- with $redis.auth }}
      authenticationRef: {name: {{ $name }}}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $name }}
  labels: {{- include "guestyard.labels" $ | nindent 4 }}
spec:
  secretTargetRef:
    {{- range $parameter, $from := . }}
    - {parameter: {{ quote $parameter }}, name: {{ quote $from.secretName }}, key: {{ quote $from.key }}}
    {{- end }}
      {{- end }}
{{- end }}
