{{- define "hotbed.labels" -}}
app.kubernetes.io/name: hotbed
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hotbed.sandboxes" -}}
{{- $namespace := .Values.sandboxes.namespace | default (printf "%s-sandboxes" .Release.Name) }}
{{- if eq $namespace .Release.Namespace }}{{ fail "sandboxes.namespace must not be the release's own" }}{{ end }}
{{- $namespace }}
{{- end }}

{{- define "hotbed.config" -}}
{{- $_ := required "set config.files, such as s3://bucket/hotbed" .Values.config.files }}
{{- $_ := required "set config.kubernetes.repository, such as registry.example.com/hotbed" .Values.config.kubernetes.repository }}
{{- $own := dict "secret_key_file" "/etc/hotbed/key/secrets.key" "kubernetes" (dict "namespace" (include "hotbed.sandboxes" .)) }}
{{- mergeOverwrite (deepCopy .Values.config) $own | toYaml }}
{{- end }}
