{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "marina.name" . }}
  labels: {{- include "marina.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "marina.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # Engines and Ray listen on free ports, and their traffic is not encrypted.
    - from:
        - podSelector:
            matchLabels: {{- include "marina.selector" . | nindent 14 }}
    - ports: [{ port: tenants }]
      {{- with .Values.networkPolicy.tenantPortFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with .Values.networkPolicy.adminPortFrom }}
    - ports: [{ port: admin }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
