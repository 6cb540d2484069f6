{{- if .Values.redis.enabled }}
{{- $name := printf "%s-redis" (include "guestyard.name" .) }}
{{- $selector := printf "%s\napp.kubernetes.io/component: redis" (include "guestyard.selector" .) }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "guestyard.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      {{- /* Without the version, so that an upgrade of Guestyard does not restart Redis. */}}
      labels: {{- $selector | nindent 8 }}
    spec:
      {{- include "guestyard.pod" . | nindent 6 }}
      {{- include "guestyard.placement" .Values.redis | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command: [redis-server]
          args: [--dir, /data, --appendonly, "yes", --appendfsync, always, --save, "",
            --maxmemory, {{ quote .Values.redis.maxmemory }}, --maxmemory-policy, noeviction, --requirepass, "$(REDISCLI_AUTH)"]
          {{- include "guestyard.container" . | nindent 10 }}
          resources: {{ toJson .Values.redis.resources }}
          env: {{- include "guestyard.redisPassword" . | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          readinessProbe:
            exec: {command: [sh, -c, "redis-cli ping | grep -q PONG"]}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.redis.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.redis.storage }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "guestyard.labels" . | nindent 4 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
