{{- if .Values.ingress.enabled }}
{{- $name := include "guestyard.name" . }}
{{- $seconds := add (max (dig "tool" "wait_seconds" 0 .Values.settings) 7200) 300 | toString }}
{{- $size := printf "%dm" (add1 (dig "files" "upload_mb" 100 .Values.settings)) }}
{{- $nginx := dict }}
{{- range $key, $value := dict "read-timeout" $seconds "send-timeout" $seconds "buffering" "off" "request-buffering" "off" "body-size" $size }}
{{- $_ := set $nginx (printf "nginx.ingress.kubernetes.io/proxy-%s" $key) $value }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "guestyard.labels" . | nindent 4 }}
  annotations: {{ mergeOverwrite $nginx .Values.ingress.annotations | toJson }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - {hosts: [{{ quote $.Values.ingress.host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $name }}-api, port: {name: http}}
{{- end }}
