{{/* The template of a role's pods. Takes the chart's context and the role. */}}
{{- define "marina.pod" -}}
{{- $root := first . }}
{{- $role := last . }}
{{- $values := $root.Values }}
{{- $own := get $values $role }}
{{- $secret := required "Set existingSecret to a Secret with database-url, key and admin-token." $values.existingSecret }}
metadata:
  labels: {{- include "marina.roleSelector" . | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false # a Service named marina would set MARINA_PORT
  shareProcessNamespace: true # so that the pause container reaps orphaned processes
  terminationGracePeriodSeconds: 60
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    seccompProfile: { type: RuntimeDefault }
  {{- with $values.image.pullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $own.nodeSelector }}
  nodeSelector: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $own.tolerations }}
  tolerations: {{- toYaml . | nindent 4 }}
  {{- end }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "marina.roleSelector" (list $root $role) | nindent 10 }}
    {{- end }}
  containers:
    - name: marina
      image: {{ include "marina.image" $root | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      command:
        - marina
        - node
        - --role={{ $role }}
        - --name=$(POD_NAME)
        - --address=$(POD_IP)
        {{- if eq $role "head" }}
        - --join=$(POD_IP):6379
        {{- else }}
        - --join={{ include "marina.name" $root }}-head:6379
        {{- end }}
        {{- if eq $role "management" }}
        - --admin-host=0.0.0.0
        - --routers={{ $values.router.replicas }}
        - {{ printf "--public-url=%s" (include "marina.publicUrl" $root) | quote }}
        - {{ printf "--callback-networks=%s" (join "," $values.callbackNetworks) | quote }}
        - {{ printf "--mail-from=%s" $values.mailFrom | quote }}
        {{- else if eq $role "router" }}
        - --host=0.0.0.0
        - --port=8080
        - {{ printf "--trusted-proxies=%s" (join "," $values.trustedProxies) | quote }}
        {{- else if eq $role "engine" }}
        - --engines={{ $own.engines }}
        {{- range $own.pools }}
        - {{ printf "--pool=%s" . | quote }}
        {{- end }}
        {{- end }}
      env:
        - name: POD_NAME
          valueFrom: { fieldRef: { fieldPath: metadata.name } }
        - name: POD_IP
          valueFrom: { fieldRef: { fieldPath: status.podIP } }
        - name: MARINA_DATABASE
          valueFrom: { secretKeyRef: { name: {{ $secret | quote }}, key: database-url } }
        - name: MARINA_KEY
          valueFrom: { secretKeyRef: { name: {{ $secret | quote }}, key: key } }
        {{- if eq $role "management" }}
        - name: MARINA_ADMIN_TOKEN
          valueFrom: { secretKeyRef: { name: {{ $secret | quote }}, key: admin-token } }
        - name: MARINA_SMTP_URL
          valueFrom: { secretKeyRef: { name: {{ $secret | quote }}, key: smtp-url, optional: true } }
        {{- end }}
        {{- with $values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with get (include "marina.ports" . | fromYaml) $role }}
      ports:
        - { name: {{ .name }}, containerPort: {{ .port }} }
      {{- end }}
      resources: {{- toYaml $own.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      # An hour, since the first pod of a new version migrates the database.
      startupProbe:
        exec: { command: [sh, -c, "find /data/alive -newermt '-5 seconds' | grep -q ."] }
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 720
      # This file is renewed without the database too: a restart would not bring that back.
      livenessProbe:
        exec: { command: [sh, -c, "find /data/alive -newermt '-30 seconds' | grep -q ."] }
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 3
      readinessProbe:
        {{- if eq $role "router" }}
        # Longer than the 25 s for which a router holds calls through a failover.
        httpGet: { path: /healthz, port: tenants }
        failureThreshold: 7
        {{- else }}
        exec: { command: [sh, -c, "find /data/healthy -newermt '-15 seconds' | grep -q ."] }
        failureThreshold: 3
        {{- end }}
        periodSeconds: 5
        timeoutSeconds: 4
      {{- if has $role (list "router" "management") }}
      # It serves on until the Service and the ingress have stopped sending to it.
      lifecycle:
        preStop:
          exec: { command: [sleep, "10"] }
      {{- end }}
      volumeMounts:
        - { name: data, mountPath: /data }
        - { name: tmp, mountPath: /tmp }
        - { name: shm, mountPath: /dev/shm }
        {{- with $values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - { name: data, emptyDir: {} } # Ray's files. All that must last is in the database
    - { name: tmp, emptyDir: {} }
    - { name: shm, emptyDir: { medium: Memory, sizeLimit: 512Mi } } # Ray's object store
    {{- with $values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "marina.ports" -}}
head: { name: ray, port: 6379 }
management: { name: admin, port: 8081 }
router: { name: tenants, port: 8080 }
{{- end }}
