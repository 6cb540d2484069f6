{{- include "guestyard.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "guestyard.name" . }}
  labels: {{- include "guestyard.labels" . | nindent 4 }}
data:
  guestyard.toml: |
    {{- include "guestyard.toml" (list "" (include "guestyard.resolved" . | fromJson).settings) | nindent 4 }}
