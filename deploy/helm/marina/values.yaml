# docs/kubernetes.md has the steps.

image:
  repository: "" # required: where you have pushed the image of deploy/Dockerfile
  tag: "" # by default the chart's version of Marina
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: a Secret with `database-url`, `key` and `admin-token`, and if wanted `smtp-url`.
existingSecret: ""
# Required: where tenants reach Marina, such as https://marina.example.org.
publicUrl: ""
# The networks of your ingress controller, whose X-Forwarded-For and -Proto routers believe.
trustedProxies: []
# The private networks that tenants' URLs may lead into. Leave the cluster's own out.
callbackNetworks: []
mailFrom: ""

# Runs no pod, as an upgrade to another image needs: versions cannot be mixed.
stopped: false

head:
  resources:
    requests: { cpu: 100m, memory: 1Gi }
    limits: { cpu: "1", memory: 1Gi }
  nodeSelector: {}
  tolerations: []

management:
  replicas: 2
  resources:
    requests: { cpu: 100m, memory: 512Mi }
    limits: { cpu: "1", memory: 1Gi }
  nodeSelector: {}
  tolerations: []

engine:
  replicas: 2
  engines: 2 # in each pod. One keeps a core busy
  pools: []
  resources:
    requests: { cpu: "2", memory: 4Gi }
    limits: { cpu: "2", memory: 4Gi }
  nodeSelector: {}
  tolerations: []

router:
  replicas: 2 # each with one router, which uses one core
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { cpu: "2", memory: 2Gi }
  nodeSelector: {}
  tolerations: []

# For the tenant port only, at the host of `publicUrl`.
ingress:
  enabled: false
  className: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  # Who may reach each port, as NetworkPolicy peers. `kubectl port-forward` needs no entry.
  tenantPortFrom: [] # with none, everyone
  adminPortFrom: [] # with none, nobody

# For every pod, such as OpenTelemetry's variables or the database's CA.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
