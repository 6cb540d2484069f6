{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "guestyard.name" . }}
  labels: {{ mergeOverwrite (include "guestyard.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "guestyard.selector" . | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [api-metrics, worker]}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- /* Guestyard has a label `instance` of its own. */}}
      honorLabels: true
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "guestyard.name" . }}
  labels: {{ mergeOverwrite (include "guestyard.labels" . | fromYaml) .Values.prometheusRule.labels | toJson }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
