{{/* What each object's name begins with. It leaves room for the longest ending within 63 characters. */}}
{{- define "reprise.name" -}}
{{- ternary .Release.Name (printf "%s-reprise" .Release.Name) (contains "reprise" .Release.Name) | replace "." "-" | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{- define "reprise.selector" -}}
app.kubernetes.io/name: reprise
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "reprise.pods" -}}
{{ include "reprise.selector" (index . 0) }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* Takes the root, and what follows the release's name in the object's. */}}
{{- define "reprise.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "reprise.name" $root }}{{ with index . 1 }}-{{ . }}{{ end }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "reprise.selector" $root | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* A value as text. toString would write the number 1000000 as 1e+06. */}}
{{- define "reprise.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end }}

{{/* A map whose values are all text, as labels and annotations must be. `--set` makes numbers and booleans. */}}
{{- define "reprise.texts" -}}
{{- $texts := dict }}{{ range $key, $value := . }}{{ $_ := set $texts $key (include "reprise.text" $value) }}{{ end -}}
{{- toJson $texts -}}
{{- end }}

{{/* The Ingress's first host that is no wildcard. */}}
{{- define "reprise.host" -}}
{{- $host := "" }}{{ range .Values.ingress.hosts }}{{ if not (or $host (hasPrefix "*" .)) }}{{ $host = . }}{{ end }}{{ end -}}
{{- $host -}}
{{- end }}

{{/* Takes the root, a component's name and its values. A name comes once, since Kubernetes cannot patch a list that repeats one. */}}
{{- define "reprise.env" -}}
{{- $root := index . 0 }}{{ $component := index . 1 }}{{ $own := index . 2 }}{{ $values := $root.Values -}}
{{- $plain := dict }}{{ $refs := dict -}}
{{- $secrets := list "REPRISE_RUNNER_KEY" -}}
{{- if eq $component "runner" -}}
  {{- $plain = dict "REPRISE_SANDBOX" $own.sandbox "REPRISE_URL" (printf "http://%s:%d" (include "reprise.name" $root) (int $values.service.port)) -}}
  {{- $refs = pick $values.secretRefs "REPRISE_RUNNER_KEY" -}}
{{- else -}}
  {{- $plain = mergeOverwrite (dict "REPRISE_SANDBOX" "runner" "REPRISE_URL" "http://127.0.0.1:7420") (deepCopy $values.env) -}}
  {{- with include "reprise.host" $root }}{{ $plain = merge $plain (dict "REPRISE_PUBLIC_URL" (printf "https://%s" .)) }}{{ end -}}
  {{- if $values.models }}{{ $_ := set $plain "REPRISE_MODELS" "/etc/reprise/models.json" }}{{ end -}}
  {{- $refs = deepCopy $values.secretRefs -}}
  {{- $secrets = concat $secrets (list "DATABASE_URL" "REPRISE_ADMIN_KEY" "REPRISE_SECRET_KEY") -}}
{{- end -}}
{{- $plain = mergeOverwrite (dict "HOST" "0.0.0.0") $plain $own.env (dict "PORT" "7420" "REPRISE_DATA_DIR" "/data") -}}
{{- range $name := $secrets -}}
  {{- if hasKey $plain $name }}{{ fail (printf "%s is a secret. Put it in the Secret %s, or name another in secretRefs." $name $values.secret) }}{{ end -}}
  {{- $refs = merge $refs (dict $name (dict "name" $values.secret "key" $name)) -}}
{{- end -}}
{{- range $name, $value := $plain }}
{{- if not (hasKey $refs $name) }}
- name: {{ $name | quote }}
  value: {{ include "reprise.text" $value | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- range $name, $ref := $refs }}
- name: {{ $name | quote }}
  valueFrom:
    secretKeyRef: {{ toJson $ref }}
{{- end }}
{{- end }}
