{{- $name := include "guestyard.name" . }}
{{- $resolved := include "guestyard.resolved" . | fromJson }}
{{- range $role, $port := dict "api" 8400 "worker" 9400 }}
{{- $values := get $.Values $role }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %s" (include "guestyard.selector" $) $role }}
{{- $labels := printf "%s\napp.kubernetes.io/component: %s" (include "guestyard.labels" $) $role }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if and (eq $role "worker") (not $.Values.settings.instances) }}
  replicas: 0
  {{- else if not (and (eq $role "worker") $.Values.keda.enabled) }}
  replicas: {{ int $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (fromYaml $labels) $values.podLabels | toJson }}
      annotations: {{ merge (dict "checksum/settings" (toJson $resolved.settings | sha256sum)) $values.podAnnotations | toJson }}
    spec:
      {{- include "guestyard.pod" $ | nindent 6 }}
      {{- include "guestyard.placement" $values | nindent 6 }}
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: {{ $role }}
          image: {{ include "guestyard.image" $ }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [{{ $role }}]
          {{- include "guestyard.container" $ | nindent 10 }}
          resources: {{ toJson $values.resources }}
          env:
            - {name: GUESTYARD_CONFIG, value: /etc/guestyard/guestyard.toml}
            {{- if eq $role "api" }}
            {{- /* Not in the ConfigMap, which an older pod also reads if it restarts during an upgrade. */}}
            - {name: GUESTYARD_API__METRICS_PORT, value: {{ include "guestyard.apiMetricsPort" $ | quote }}}
            {{- end }}
            {{- if $.Values.redis.enabled }}
            {{- include "guestyard.redisPassword" $ | nindent 12 }}
            - name: GUESTYARD_REDIS_URL
              value: redis://:$(REDISCLI_AUTH)@{{ $name }}-redis:6379/0
            {{- end }}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ $port }}}
            {{- if eq $role "api" }}
            - {name: metrics, containerPort: {{ include "guestyard.apiMetricsPort" $ }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if eq $role "api" }}
          {{- /* Requests keep coming until every proxy has heard that the pod is going. */}}
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          volumeMounts:
            - {name: settings, mountPath: /etc/guestyard, readOnly: true}
            - {name: data, mountPath: /var/lib/guestyard}
            - {name: tmp, mountPath: /tmp}
            {{- if include "guestyard.claim" $ }}
            - {name: blobs, mountPath: /var/lib/guestyard-shared}
            {{- end }}
      volumes:
        - name: settings
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: {name: {{ $name }}}
              {{- range $resolved.sources }}
              - {{ toJson . }}
              {{- end }}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- with include "guestyard.claim" $ }}
        - name: blobs
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  {{- /* No pod is ready while Redis is away, and that must not block a node's drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- $labels | nindent 4 }}
  {{- if eq $role "api" }}
  annotations: {{ toJson $.Values.service.annotations }}
  {{- end }}
spec:
  selector: {{- $selector | nindent 4 }}
  {{- if eq $role "api" }}
  type: {{ $.Values.service.type }}
  {{- else }}
  clusterIP: None
  {{- end }}
  ports:
    - {name: http, port: {{ eq $role "api" | ternary $.Values.service.port $port | int }}, targetPort: http}
{{- end }}
