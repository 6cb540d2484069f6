{{- if and (include "guestyard.claim" .) (not .Values.blobs.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "guestyard.claim" . }}
  labels: {{- include "guestyard.labels" . | nindent 4 }}
  annotations:
    {{- /* It holds the projects. */}}
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteMany]
  {{- with .Values.blobs.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.blobs.storage }}}
{{- end }}
