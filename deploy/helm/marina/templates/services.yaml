{{- range $role := list "head" "management" "engine" "router" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "marina.name" $ }}-{{ $role }}
  labels: {{- include "marina.labels" $ | nindent 4 }}
spec:
  selector: {{- include "marina.roleSelector" (list $ $role) | nindent 4 }}
  {{- if eq $role "head" }}
  publishNotReadyAddresses: true # nodes join a new head before its probe has noticed it
  {{- end }}
  {{- with get (include "marina.ports" $ | fromYaml) $role }}
  ports:
    - { name: {{ .name }}, port: {{ .port }}, targetPort: {{ .name }} }
  {{- else }}
  clusterIP: None
  {{- end }}
{{- end }}
