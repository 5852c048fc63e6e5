image:
  # Required. No image is published: build one from deploy/Containerfile.
  repository: ""
  # Empty is the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# controller: runs fleets.
# statefulsets: only heals StatefulSets that have the annotation fleetlog/heal=auto. It needs no CRD.
# recorder: can only list and watch, and installs no CRD.
mode: controller

# Required in the mode controller: true if the cluster's network plugin enforces NetworkPolicy.
# Nothing else guards the members' peer port, so with false nothing is provisioned.
networkPolicyEnforced: null

# Empty is every namespace. Otherwise namespaced rights are granted in these alone. A recorder takes one.
fleetNamespaces: []

crds:
  # One release in a cluster owns the CRDs. Turn this off in the others.
  install: true

# How long a member is down before its disk is replaced. At least 1m.
memberReplacementDelay: 10m
# Keep the disk of a member that has no node, unless a fresh disk is known to give it one.
holdFutileReplacements: true
# How long a replaced disk is kept, so that you can go back to it. With 0, volumes cannot be patched at all.
keepReplacedDisks: 7d
# In the mode controller, also heal StatefulSets that have the annotation fleetlog/heal=auto.
healStatefulSets: false
# From Kubernetes 1.30, have the API server refuse patches that the controller has no need to send.
admissionPolicy: true
# The drivers that may provision members' disks.
csiDrivers: [ebs.csi.aws.com]
# The format of the controller's standard error: text or json.
logFormat: json
# More flags for `fleetlog run` or `fleetlog record`.
extraArgs: []
# For example HTTPS_PROXY.
extraEnv: []

replicaCount: 2

# Each replica has a log, on a volume of its own.
log:
  # false uses an emptyDir, which loses the history with its Pod.
  persistent: true
  size: 2Gi
  # Empty is the cluster's default. It must give block storage, not NFS.
  storageClassName: ""
  # At most half of the size.
  retentionSize: 1GiB
  retentionAge: 30d

resources:
  requests: {cpu: 100m, memory: 256Mi}
  # No CPU limit: a throttled leader misses its renewals.
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
# For fleets in a mesh, sidecar.istio.io/inject: "true". The chart's own labels win.
podLabels: {}
serviceAccount:
  annotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty prefers different zones, then different nodes.
affinity: {}

metrics:
  # Serve them, and add a Service.
  enabled: true
  port: 8080
  # Both need the Prometheus Operator. Its selectors may ask for labels.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    # Where your copy of this chart's alerts.md can be read. Each alert then links to its entry there.
    runbookUrl: ""
