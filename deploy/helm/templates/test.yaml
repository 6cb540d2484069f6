apiVersion: v1
kind: Pod
metadata:
  name: {{ include "guestyard.name" . }}-test
  labels:
    {{- include "guestyard.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "guestyard.pod" . | nindent 2 }}
  {{- include "guestyard.placement" (omit .Values.api "affinity") | nindent 2 }}
  serviceAccountName: {{ include "guestyard.name" . }}
  restartPolicy: Never
  containers:
    - name: test
      image: {{ include "guestyard.image" . }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [python3, -c, "import sys, httpx; print(httpx.get(sys.argv[1], timeout=30).raise_for_status().text)"]
      args: ["http://{{ include "guestyard.name" . }}-api:{{ int .Values.service.port }}/readyz"]
      {{- include "guestyard.container" . | nindent 6 }}
      resources: {{ toJson .Values.api.resources }}
