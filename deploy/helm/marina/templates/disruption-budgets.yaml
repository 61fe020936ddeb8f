{{- /* The head has none: engines and routers serve without it. */}}
{{- range $role := list "management" "engine" "router" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "marina.name" $ }}-{{ $role }}
  labels: {{- include "marina.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "marina.roleSelector" (list $ $role) | nindent 6 }}
{{- end }}
