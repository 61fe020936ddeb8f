{{- $name := include "marina.name" . }}
{{- range $role := list "head" "management" "engine" "router" }}
{{- $kind := ternary "StatefulSet" "Deployment" (eq $role "engine") }}
{{- $present := lookup "apps/v1" $kind $.Release.Namespace (printf "%s-%s" $name $role) }}
{{- if and $present (not $.Values.stopped) (dig "spec" "replicas" 0 $present) }}
{{- if ne (first $present.spec.template.spec.containers).image (include "marina.image" $) }}
{{- fail "Versions of Marina cannot run side by side. Upgrade with stopped=true, wait until the pods are gone, and upgrade again with stopped=false." }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "marina.labels" $ | nindent 4 }}
spec:
  replicas: {{ ternary 0 ((get $.Values $role).replicas | default 1) $.Values.stopped }}
  {{- if eq $role "engine" }}
  # A pod that comes back has its old name, and so gets its engines back.
  serviceName: {{ $name }}-engine
  podManagementPolicy: Parallel
  minReadySeconds: 10
  {{- else if eq $role "head" }}
  strategy: { type: Recreate } # there is exactly one
  {{- else }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  {{- end }}
  selector:
    matchLabels: {{- include "marina.roleSelector" (list $ $role) | nindent 6 }}
  template: {{- include "marina.pod" (list $ $role) | trim | nindent 4 }}
{{- end }}
