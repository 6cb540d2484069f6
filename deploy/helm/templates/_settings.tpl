{{/* The most guests that the settings allow, which bounds the ready stream's length. */}}
{{- define "guestyard.cap" -}}
{{- $cap := 0 -}}
{{- range .Values.settings.instances -}}
  {{- $instance := hasKey . "max_guests" | ternary .max_guests 4 -}}
  {{- $images := 0 -}}
  {{- range .images -}}
    {{- $images = add $images (hasKey . "max_guests" | ternary .max_guests $instance) -}}
  {{- end -}}
  {{- $cap = add $cap (min $instance $images) -}}
{{- end -}}
{{- min $cap (dig "limits" "guests" $cap .Values.settings) -}}
{{- end -}}

{{/* With KEDA: a worker's share of the cap at maxReplicas, and a quarter more, up to the usual 50. */}}
{{- define "guestyard.maxJobs" -}}
{{- $default := 50 -}}
{{- if .Values.keda.enabled -}}
  {{- $share := divf (include "guestyard.cap" .) .Values.keda.maxReplicas | ceil | max 1 -}}
  {{- $default = mulf $share 1.25 | ceil | min $default -}}
{{- end -}}
{{- dig "worker" "max_jobs" $default .Values.settings | int -}}
{{- end -}}

{{/* Below max_jobs, because the autoscaler ignores an excess of a tenth, and those jobs would wait. */}}
{{- define "guestyard.target" -}}
{{- div (mul (include "guestyard.maxJobs" .) 4) 5 | max 1 -}}
{{- end -}}

{{/* The API serves /metrics here, and so not on the port that the Ingress publishes. */}}
{{- define "guestyard.apiMetricsPort" -}}
{{- dig "api" "metrics_port" 9400 .Values.settings | int -}}
{{- end -}}

{{/* Gives the path of a reference's file, and notes where that comes from. Takes the reference and the notes. */}}
{{- define "guestyard.fileOf" -}}
{{- $value := first . -}}
{{- $kind := hasKey $value "secretName" | ternary "secret" "configMap" -}}
{{- $object := $value.secretName | default $value.configMapName -}}
{{- $path := printf "%s/%s/%s" $kind $object $value.key -}}
{{- $_ := set (last .) $path (dict $kind (dict "name" $object "items" (list (dict "key" $value.key "path" $path)))) -}}
{{- $path -}}
{{- end -}}

{{/* Turns each reference in a table, or list of them, into NAME_file. Takes the table and the notes. */}}
{{- define "guestyard.toFiles" -}}
{{- $table := first . -}}
{{- $sources := last . -}}
{{- range $name := keys $table -}}
  {{- $value := get $table $name -}}
  {{- $file := printf "%s_file" (trimSuffix "_file" $name) -}}
  {{- if and (kindIs "slice" $value) $value (kindIs "map" (first $value)) (first $value).secretName -}}
    {{- $paths := list -}}
    {{- range $value -}}
      {{- $paths = append $paths (include "guestyard.fileOf" (list . $sources)) -}}
    {{- end -}}
    {{- $_ := set (unset $table $name) $file $paths -}}
  {{- else if not (kindIs "map" $value) -}}
  {{- else if or $value.secretName $value.configMapName -}}
    {{- $_ := set (unset $table $name) $file (include "guestyard.fileOf" (list $value $sources)) -}}
  {{- else -}}
    {{- include "guestyard.toFiles" (list $value $sources) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* JSON of the settings as the pods get them, and of the volume sources of the files that they name. */}}
{{- define "guestyard.resolved" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- if not $settings.keys -}}
  {{- $admin := dict "secret" (dict "secretName" "guestyard" "key" "admin-key") "scopes" (list "admin") -}}
  {{- $_ := set $settings "keys" (dict "admin" $admin) -}}
{{- end -}}
{{- $sources := dict -}}
{{- include "guestyard.toFiles" (list $settings $sources) -}}
{{- $worker := dict "metrics_host" "0.0.0.0" "metrics_port" 9400 "max_jobs" (include "guestyard.maxJobs" . | int) -}}
{{- $own := dict "data_dir" "/var/lib/guestyard" "api" (dict "host" "0.0.0.0" "port" 8400) "worker" $worker -}}
{{- if include "guestyard.claim" . -}}
  {{- $_ := set $own "blobs" (dict "folder" "/var/lib/guestyard-shared/blobs") -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not $settings.public_url) -}}
  {{- $_ := set $own "public_url" (printf "%s://%s" (empty .Values.ingress.tlsSecret | ternary "http" "https") .Values.ingress.host) -}}
{{- end -}}
{{- dict "settings" (mergeOverwrite $settings $own) "sources" $sources | toJson -}}
{{- end -}}

{{/* Not toToml, which writes 9000 as 9000.0. Takes a prefix and a table. */}}
{{- define "guestyard.toml" -}}
{{- $prefix := first . -}}
{{- range $name, $value := last . -}}
  {{- if and (kindIs "map" $value) $value -}}
    {{- include "guestyard.toml" (list (printf "%s%s." $prefix (toJson $name)) $value) -}}
  {{- else if not (kindIs "invalid" $value) -}}
    {{- printf "%s%s = %s\n" $prefix (toJson $name) (include "guestyard.tomlValue" (list $value)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* JSON is TOML, but for a table in a list, as extra_body may have. Takes a list of the one value. */}}
{{- define "guestyard.tomlValue" -}}
{{- $value := first . -}}
{{- $parts := list -}}
{{- if kindIs "map" $value -}}
  {{- range $name, $each := $value -}}
    {{- $parts = append $parts (printf "%s = %s" (toJson $name) (include "guestyard.tomlValue" (list $each))) -}}
  {{- end -}}
  {{- printf "{%s}" (join ", " $parts) -}}
{{- else if kindIs "slice" $value -}}
  {{- range $value -}}
    {{- $parts = append $parts (include "guestyard.tomlValue" (list .)) -}}
  {{- end -}}
  {{- printf "[%s]" (join "," $parts) -}}
{{- else -}}
  {{- toJson $value -}}
{{- end -}}
{{- end -}}
