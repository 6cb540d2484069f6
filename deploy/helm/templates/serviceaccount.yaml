apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "guestyard.name" . }}
  labels: {{- include "guestyard.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
