{{/* Short enough for a role's name and a StatefulSet's revision within 63 characters. */}}
{{- define "marina.name" -}}
{{- $name := .Release.Name -}}
{{- if not (contains "marina" $name) }}{{ $name = printf "%s-marina" $name }}{{ end -}}
{{- $name | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "marina.image" -}}
{{- required "Set image.repository to where you have pushed Marina's image." .Values.image.repository -}}
:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "marina.publicUrl" -}}
{{- required "Set publicUrl to where tenants reach Marina." .Values.publicUrl -}}
{{- end }}

{{- define "marina.selector" -}}
app.kubernetes.io/name: marina
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the chart's context and a role. */}}
{{- define "marina.roleSelector" -}}
{{ include "marina.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "marina.labels" -}}
{{ include "marina.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
