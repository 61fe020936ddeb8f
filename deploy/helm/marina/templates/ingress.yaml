{{- if .Values.ingress.enabled }}
{{- if not .Values.trustedProxies }}
{{- fail "Set trustedProxies to the network of the ingress controller. Otherwise all callers share its address, and with it one limit on logins." }}
{{- end }}
{{- $host := (urlParse (include "marina.publicUrl" .)).hostname }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "marina.name" . }}
  labels: {{- include "marina.labels" . | nindent 4 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ $host | quote }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "marina.name" . }}-router
                port: { name: tenants }
{{- end }}
