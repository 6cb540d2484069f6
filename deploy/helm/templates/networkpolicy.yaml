{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $selector := include "guestyard.selector" . | fromYaml }}
{{- $from := dict "api" list "worker" $policy.metricsFrom }}
{{- if $policy.apiFrom }}
{{- $test := dict "podSelector" (dict "matchLabels" (merge (dict "app.kubernetes.io/component" "test") $selector)) }}
{{- $_ := set $from "api" (append $policy.apiFrom $test) }}
{{- end }}
{{- if .Values.redis.enabled }}
{{- $roles := dict "podSelector" (include "guestyard.roles" . | fromYaml) }}
{{- $_ := set $from "redis" (append (.Values.keda.enabled | ternary $policy.kedaFrom list) $roles) }}
{{- end }}
{{- range $role, $peers := $from }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "guestyard.name" $ }}-{{ $role }}
  labels: {{- include "guestyard.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{ merge (dict "app.kubernetes.io/component" $role) $selector | toJson }}
  ingress:
    - ports: [{port: {{ eq $role "redis" | ternary "redis" "http" }}}]
      {{- with $peers }}
      from: {{ toJson . }}
      {{- end }}
    {{- if eq $role "api" }}
    - ports: [{port: metrics}]
      {{- with $policy.metricsFrom | default $policy.apiFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  {{- if eq $role "redis" }}
  policyTypes: [Ingress, Egress]
  {{- else if $policy.egress }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 6379}]
      to:
        - podSelector:
            matchLabels: {{ merge (dict "app.kubernetes.io/component" "redis") $selector | toJson }}
    {{- range $policy.egress }}
    - {{ toJson . }}
    {{- end }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
{{- end }}
{{- end }}
