{{- /* Not a port of the API's Service, which may be a LoadBalancer. /metrics needs no key. */ -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "guestyard.name" . }}-api-metrics
  labels:
    {{- include "guestyard.labels" . | nindent 4 }}
    app.kubernetes.io/component: api-metrics
spec:
  selector:
    {{- include "guestyard.selector" . | nindent 4 }}
    app.kubernetes.io/component: api
  clusterIP: None
  ports:
    - {name: http, port: {{ include "guestyard.apiMetricsPort" . }}, targetPort: metrics}
