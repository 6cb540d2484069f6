{{/* What values.schema.json cannot say, or cannot say with the fix. */}}
{{- define "guestyard.check" -}}
{{- $settings := .Values.settings -}}
{{- if eq .Values.redis.enabled (not (empty $settings.redis_url)) -}}
  {{- fail "redis.enabled, settings.redis_url: set one of them, and only one" -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) -}}
  {{- fail "ingress.host is required" -}}
{{- end -}}
{{- $policy := .Values.networkPolicy -}}
{{- if and .Values.serviceMonitor.enabled $policy.enabled $policy.apiFrom (not $policy.metricsFrom) -}}
  {{- fail "networkPolicy.metricsFrom: name Prometheus there, or networkPolicy.apiFrom keeps it from the API" -}}
{{- end -}}
{{- include "guestyard.checkBlobs" . -}}
{{- if .Values.keda.enabled -}}
  {{- include "guestyard.checkKeda" . -}}
{{- end -}}
{{- end -}}

{{- define "guestyard.checkBlobs" -}}
{{- $blobs := .Values.settings.blobs | default dict -}}
{{- $claim := .Values.blobs.existingClaim -}}
{{- $fix := "Set settings.blobs.url for S3, or blobs.existingClaim for a ReadWriteMany volume" -}}
{{- if $blobs.folder -}}
  {{- fail (printf "settings.blobs.folder: the pods cannot share a folder. %s" $fix) -}}
{{- else if and $claim $blobs.url -}}
  {{- fail "blobs.existingClaim, settings.blobs.url: set only one of them" -}}
{{- else if $claim -}}
  {{- with lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim -}}
    {{- if not (has "ReadWriteMany" .spec.accessModes) -}}
      {{- fail (printf "blobs.existingClaim: the pods cannot share %s, which is not ReadWriteMany" $claim) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "guestyard.checkKeda" -}}
{{- $keda := .Values.keda -}}
{{- if gt (int $keda.minReplicas) (int $keda.maxReplicas) -}}
  {{- fail "keda.minReplicas is more than keda.maxReplicas" -}}
{{- end -}}
{{- if eq .Values.redis.enabled (not (empty $keda.redis.addresses)) -}}
  {{- fail "keda.redis.addresses: set it for a Redis of your own, and only then" -}}
{{- end -}}
{{- if and (gt (len $keda.redis.addresses) 1) (not $keda.redis.sentinelMaster) -}}
  {{- fail "keda.redis.sentinelMaster is required with several addresses" -}}
{{- end -}}
{{- $cap := include "guestyard.cap" . | int -}}
{{- $neverScales := le (mul $cap 10) (mul (include "guestyard.target" .) $keda.minReplicas 11) -}}
{{- if and $cap $neverScales (dig "worker" "max_jobs" 0 .Values.settings) -}}
  {{- fail (printf "settings.worker.max_jobs: the caps allow %d guests, so KEDA would never add a worker. Lower it, or leave it out" $cap) -}}
{{- end -}}
{{- end -}}
