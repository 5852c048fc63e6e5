apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: celldfleets.celld.eric.dev
spec:
  group: celld.eric.dev
  scope: Namespaced
  names:
    kind: CelldFleet
    listKind: CelldFleetList
    plural: celldfleets
    singular: celldfleet
    shortNames: [cf]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.labelSelector
      additionalPrinterColumns:
        - {name: Ready, type: integer, jsonPath: .status.readyReplicas}
        - {name: Desired, type: integer, jsonPath: .status.desiredReplicas}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A fleet of celld members that share one S3 bucket.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: >-
                size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              message: metadata.name must be a DNS label of at most 40 characters
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The fleet that you want.
              type: object
              required: [profile, serviceAccountName, storage, placement]
              x-kubernetes-validations:
                - rule: self.profile == 'Bucket' || self.bucketWorkload != 'Ordered'
                  fieldPath: .bucketWorkload
                  message: must not be Ordered unless the profile is Bucket
                - rule: has(self.storage.storageClassName) == (self.profile == 'PersistentFleet')
                  fieldPath: .storage.storageClassName
                  message: must be set for the PersistentFleet profile, and only for it
                - rule: self.profile == 'Bucket' || !has(self.storage.scratch)
                  fieldPath: .storage.scratch
                  message: must be left out unless the profile is Bucket
                - rule: self.profile == 'Bucket' || !has(self.storage.prefix)
                  fieldPath: .storage.prefix
                  message: must be left out unless the profile is Bucket
                - rule: >-
                    self.placement.zones.all(zone, zone.startsWith(self.storage.region)
                    && size(zone) == size(self.storage.region) + 1 && zone.matches('[a-z]$'))
                  fieldPath: .placement.zones
                  message: each must be storage.region and one letter
                - rule: self.replicas >= self.placement.azCount
                  fieldPath: .replicas
                  message: must be at least placement.azCount
                - rule: >-
                    !has(self.capacity) || self.capacity.minReplicas >= self.placement.azCount
                  fieldPath: .capacity.minReplicas
                  message: must be at least placement.azCount
                - rule: >-
                    !has(oldSelf.previews) || (has(self.previews) && self.previews == oldSelf.previews)
                  fieldPath: .previews
                  message: is fixed once it is set
                - rule: >-
                    !has(self.previews) || self.previews.storage.bucket != self.storage.bucket
                  fieldPath: .previews.storage.bucket
                  message: must differ from storage.bucket
                - rule: >-
                    !has(self.previews) || !has(self.export) || !has(self.export.bucket)
                    || !has(self.export.bucket.name) || self.export.bucket.name != self.previews.storage.bucket
                  fieldPath: .previews.storage.bucket
                  message: must differ from export.bucket.name
              properties:
                profile:
                  description: >-
                    Bucket members keep only a cache on local disk. PersistentFleet members each keep a disk
                    of their own. Fixed.
                  type: string
                  enum: [Bucket, PersistentFleet]
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: is fixed once the fleet is created
                bucketWorkload:
                  description: >-
                    How a Bucket fleet runs. Ordered is a StatefulSet whose ordinals take turns over the
                    zones. Fixed.
                  type: string
                  default: Deployment
                  enum: [Deployment, Ordered]
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: is fixed once the fleet is created
                replicas:
                  description: >-
                    The number of members, at least one per zone. A capacity policy may apply another count;
                    it never edits this one.
                  type: integer
                  format: int32
                  default: 3
                  minimum: 1
                  maximum: 100
                runtimeImage:
                  description: >-
                    The celld image, pinned by digest. Nothing runs without it. A change rolls the members.
                  type: string
                  pattern: ^([a-z0-9]+([.-][a-z0-9]+)*|localhost)(:[0-9]{1,5})?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)+@sha256:[a-f0-9]{64}$
                serviceAccountName:
                  description: A ServiceAccount in this namespace that may use the bucket. Fixed.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: is fixed once the fleet is created
                storage:
                  description: The bucket and each member's disk. Fixed.
                  type: object
                  required: [bucket, region]
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: is fixed once the fleet is created
                    - rule: has(self.prefix) == has(self.previewFleetRef)
                      fieldPath: .prefix
                      message: must be set together with previewFleetRef
                    - rule: has(self.previewFleetRef) || !has(self.endpoint)
                      fieldPath: .endpoint
                      message: must be left out unless previewFleetRef is set
                    - rule: has(self.previewFleetRef) || !has(self.initialization)
                      fieldPath: .initialization
                      message: must be left out unless previewFleetRef is set
                  properties:
                    bucket:
                      description: An existing S3 bucket. It is reserved for this fleet for good.
                      type: string
                      minLength: 3
                      maxLength: 63
                      pattern: ^[a-z0-9][a-z0-9-]*[a-z0-9]$
                    region:
                      description: The AWS region of the bucket and the zones.
                      type: string
                      maxLength: 32
                      pattern: ^[a-z]{2}(-[a-z]+)+-[0-9]+$
                    storageClassName:
                      description: >-
                        For PersistentFleet only. A class of a supported CSI driver, with reclaimPolicy
                        Delete and volumeBindingMode WaitForFirstConsumer.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    sizeGiB:
                      description: The size of each member's claim, or of its emptyDir in a Bucket fleet.
                      type: integer
                      format: int32
                      default: 10
                      minimum: 1
                      maximum: 16384
                    scratch:
                      description: For Bucket only. Sizes the emptyDir in place of sizeGiB.
                      type: object
                      required: [request, limit]
                      x-kubernetes-validations:
                        - rule: self.request.matches('[1-9]')
                          fieldPath: .request
                          message: must be above 0
                        - rule: >-
                            !quantity(self.limit).isLessThan(quantity(self.request))
                          fieldPath: .limit
                          message: must be at least request
                      properties:
                        request:
                          description: The ephemeral storage that each member requests.
                          type: string
                          maxLength: 32
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGT]i?)?$
                        limit:
                          description: The ephemeral storage limit, and the emptyDir's.
                          type: string
                          maxLength: 32
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGT]i?)?$
                    prefix:
                      description: A preview's part of a shared bucket.
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    previewFleetRef:
                      description: A preview's parent fleet.
                      type: object
                      required: [name, uid]
                      properties:
                        name:
                          description: Its name.
                          type: string
                          maxLength: 40
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        uid:
                          description: Its UID.
                          type: string
                          maxLength: 64
                          minLength: 1
                    endpoint:
                      description: A preview's object store, if it is not S3.
                      type: object
                      required: [url, credentialsSecretName, egress]
                      properties:
                        url:
                          description: Its URL, with no path.
                          type: string
                          maxLength: 512
                          pattern: ^https?://[^/?#@]+/?$
                        credentialsSecretName:
                          description: A Secret with the keys accessKeyId and secretAccessKey.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        egress:
                          description: Where members may reach it.
                          type: object
                          x-kubernetes-validations:
                            - rule: has(self.cidr) != has(self.podLabels)
                              message: must have exactly one of cidr and podLabels
                          properties:
                            cidr:
                              description: One address, as a CIDR.
                              type: string
                            podLabels:
                              description: The labels of its Pods.
                              type: object
                              minProperties: 1
                              additionalProperties:
                                type: string
                            namespace:
                              description: The namespace of those Pods; the fleet's if left out.
                              type: string
                              maxLength: 63
                    initialization:
                      description: A preview's seed, which only the Go operator can finish.
                      type: object
                      required: [executor, sourceFleet, target, selection, deadline]
                      properties:
                        executor:
                          description: The program that copies the data.
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        sourceFleet:
                          description: The fleet that it copies from.
                          type: object
                          required: [namespace, name, uid]
                          properties:
                            namespace:
                              description: Its namespace.
                              type: string
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            name:
                              description: Its name.
                              type: string
                              maxLength: 40
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            uid:
                              description: Its UID.
                              type: string
                              maxLength: 64
                              minLength: 1
                        target:
                          description: The preview that it copies to.
                          type: object
                          required: [previewName, previewUID, fleetName, previewFleetRef, storageURL]
                          properties:
                            previewName:
                              description: The preview's name.
                              type: string
                              maxLength: 253
                              minLength: 1
                            previewUID:
                              description: The preview's UID.
                              type: string
                              maxLength: 64
                              minLength: 1
                            fleetName:
                              description: Its fleet's name.
                              type: string
                              maxLength: 40
                              minLength: 1
                            previewFleetRef:
                              description: Its parent fleet.
                              type: object
                              required: [name, uid]
                              properties:
                                name:
                                  description: Its name.
                                  type: string
                                  maxLength: 40
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                uid:
                                  description: Its UID.
                                  type: string
                                  maxLength: 64
                                  minLength: 1
                            storageURL:
                              description: Its bucket and prefix.
                              type: string
                              maxLength: 133
                              pattern: ^s3://[a-z0-9-]+/[a-z0-9-]+$
                        selection:
                          description: What is copied.
                          type: object
                          required: [source, objects]
                          properties:
                            source:
                              description: One of the parent's previews.seeding.sources.
                              type: string
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            objects:
                              description: The cells.
                              type: array
                              minItems: 1
                              maxItems: 100
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys: [class, id]
                              items:
                                type: object
                                required: [class, id]
                                properties:
                                  class:
                                    description: The cell's class.
                                    type: string
                                    maxLength: 128
                                    pattern: ^[A-Za-z0-9_$.-]+$
                                  id:
                                    description: The cell's ID.
                                    type: string
                                    maxLength: 256
                                    pattern: ^[A-Za-z0-9_$.-]+$
                            alarms:
                              description: What becomes of their alarms.
                              type: string
                              default: Clear
                              enum: [Clear, Preserve]
                        deadline:
                          description: When the preview expires.
                          type: string
                          format: date-time
                placement:
                  description: Where members may run. Fixed.
                  type: object
                  required: [zones, azCount]
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: is fixed once the fleet is created
                    - rule: self.zones.join(',') == oldSelf.zones.join(',')
                      fieldPath: .zones
                      message: the order is fixed once the fleet is created
                    - rule: self.azCount == size(self.zones)
                      fieldPath: .azCount
                      message: must be the number of zones
                  properties:
                    zones:
                      description: The allowed zones, such as eu-west-1a. Their order matters.
                      type: array
                      minItems: 1
                      maxItems: 6
                      x-kubernetes-list-type: set
                      items: {type: string, minLength: 1, maxLength: 33}
                    azCount:
                      description: The number of zones.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 6
                    mode:
                      description: >-
                        Strict requires an even spread over the zones and one member to a node. Relaxed only
                        prefers them.
                      type: string
                      default: Strict
                      enum: [Strict, Relaxed]
                execution:
                  description: The celld container's resources. A change rolls the members.
                  type: object
                  x-kubernetes-validations:
                    - rule: >-
                        !has(self.cpuRequest) || !has(self.cpuLimit)
                        || !quantity(self.cpuLimit).isLessThan(quantity(self.cpuRequest))
                      fieldPath: .cpuLimit
                      message: must be at least cpuRequest
                    - rule: >-
                        !has(self.memoryRequest) || !has(self.memoryLimit)
                        || !quantity(self.memoryLimit).isLessThan(quantity(self.memoryRequest))
                      fieldPath: .memoryLimit
                      message: must be at least memoryRequest
                  properties:
                    cpuRequest:
                      description: The CPU request; 250m if left out.
                      type: string
                      pattern: ^[0-9]+(\.[0-9]+)?m?$
                    cpuLimit:
                      description: The CPU limit; none if left out.
                      type: string
                      pattern: ^[0-9]+(\.[0-9]+)?m?$
                    memoryRequest:
                      description: The memory request; 512Mi if left out. Above 1Gi, set memoryLimit too.
                      type: string
                      pattern: ^[0-9]+(\.[0-9]+)?([KMGT]i?)?$
                    memoryLimit:
                      description: The memory limit; 1Gi if left out.
                      type: string
                      pattern: ^[0-9]+(\.[0-9]+)?([KMGT]i?)?$
                    maxResidentCells:
                      description: The most cells that a member keeps in memory.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 1000000
                    idleEvictSeconds:
                      description: How long an idle cell stays in memory.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 86400
                lifecycle:
                  description: How long a member may take to stop. A change rolls the members.
                  type: object
                  x-kubernetes-validations:
                    - rule: >-
                        (has(self.terminationGraceSeconds) ? self.terminationGraceSeconds : 30)
                        >= (has(self.shutdownSeconds) ? self.shutdownSeconds : 20) + 5
                      fieldPath: .terminationGraceSeconds
                      message: must be at least shutdownSeconds + 5; left out, they are 30 and 20
                  properties:
                    shutdownSeconds:
                      description: The time that celld has to drain; 20 if left out.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 3600
                    terminationGraceSeconds:
                      description: The Pod's grace period; 30 if left out.
                      type: integer
                      format: int32
                      minimum: 6
                      maximum: 3605
                env:
                  description: More CELLD_ variables. A change rolls the members.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    x-kubernetes-validations:
                      - rule: has(self.value) != has(self.secretKeyRef)
                        message: must have exactly one of value and secretKeyRef
                    properties:
                      name:
                        description: The variable's name. Those that the controller sets are reserved.
                        type: string
                        maxLength: 128
                        pattern: ^CELLD_[A-Z][A-Z0-9_]*$
                        x-kubernetes-validations:
                          - rule: >-
                              !(self in ['CELLD_NODE', 'CELLD_ADVERTISE', 'CELLD_BUCKET', 'CELLD_DURABILITY',
                              'CELLD_ADDR', 'CELLD_INTERNAL_ADDR', 'CELLD_WATCH', 'CELLD_TTL_MS',
                              'CELLD_SHUTDOWN_TOTAL_MS', 'CELLD_TOKIO_THREADS', 'CELLD_MAX_RESIDENT_CELLS',
                              'CELLD_IDLE_EVICT_S'])
                              && !self.matches('^CELLD_(REEXEC_|OTEL|EXPORT|UNSAFE_|TEST_|STRICT_)')
                            message: is reserved
                      value:
                        description: A literal value, which may be empty. Use secretKeyRef for credentials.
                        type: string
                        maxLength: 4096
                      secretKeyRef:
                        description: A key of a Secret in this namespace.
                        type: object
                        required: [name, key]
                        properties:
                          name:
                            description: The Secret's name.
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          key:
                            description: The key within the Secret.
                            type: string
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                podAnnotations:
                  description: More annotations for the members' Pods. A change rolls the members.
                  type: object
                  maxProperties: 32
                  additionalProperties: {type: string, maxLength: 4096}
                  x-kubernetes-validations:
                    - rule: >-
                        self.all(key, key.matches(
                        '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      message: must have keys such as example.com/name
                    - rule: >-
                        self.all(key, !key.startsWith('celld.eric.dev/')
                        && key != 'sidecar.istio.io/nativeSidecar'
                        && key != 'traffic.sidecar.istio.io/excludeOutboundIPRanges')
                      message: must not set a key under celld.eric.dev/, nor the two Istio keys of the mesh
                maintenance:
                  description: Pausing and restarting.
                  type: object
                  properties:
                    paused:
                      description: >-
                        Stops drift repair, scaling and healing. A rollout that has begun carries on, and so
                        does deletion.
                      type: boolean
                    restartToken:
                      description: Any new value restarts the members, one at a time.
                      type: string
                      maxLength: 128
                    allowCoordinatedDowntime:
                      description: Has no effect.
                      type: boolean
                capacity:
                  description: >-
                    Sizes the fleet by its load. Thresholds are absolute and apply to each celld container.
                  type: object
                  x-kubernetes-validations:
                    - rule: self.maxReplicas >= self.minReplicas
                      fieldPath: .maxReplicas
                      message: must be at least minReplicas
                    - rule: self.cpuHighMillicores > self.cpuLowMillicores
                      fieldPath: .cpuHighMillicores
                      message: must be above cpuLowMillicores
                    - rule: self.memoryHighMiB > self.memoryLowMiB
                      fieldPath: .memoryHighMiB
                      message: must be above memoryLowMiB
                    - rule: self.maxWindowSeconds >= self.minWindowSeconds
                      fieldPath: .maxWindowSeconds
                      message: must be at least minWindowSeconds
                    - rule: self.maxAgeSeconds >= self.sampleIntervalSeconds
                      fieldPath: .maxAgeSeconds
                      message: must be at least sampleIntervalSeconds
                  properties:
                    mode:
                      description: >-
                        Shadow only reports. ScaleOut adds members. Automatic adds and removes them.
                        External leaves spec.replicas to an autoscaler, and checks each removal.
                      type: string
                      default: Shadow
                      enum: [Shadow, ScaleOut, Automatic, External]
                    minReplicas:
                      description: The fewest members, at least one per zone.
                      type: integer
                      format: int32
                      default: 3
                      minimum: 1
                      maximum: 100
                    maxReplicas:
                      description: The most members.
                      type: integer
                      format: int32
                      default: 10
                      minimum: 1
                      maximum: 100
                    scaleOutStep:
                      description: How many members one step adds.
                      type: integer
                      format: int32
                      default: 1
                      minimum: 1
                      maximum: 10
                    cpuLowMillicores:
                      description: Load is low when every member is under this and memoryLowMiB.
                      type: integer
                      format: int32
                      default: 80
                      minimum: 1
                      maximum: 1000000
                    cpuHighMillicores:
                      description: Load is high when any member reaches this.
                      type: integer
                      format: int32
                      default: 200
                      minimum: 1
                      maximum: 1000000
                    memoryLowMiB:
                      description: Load is low when every member is under this and cpuLowMillicores.
                      type: integer
                      format: int32
                      default: 384
                      minimum: 1
                      maximum: 1048576
                    memoryHighMiB:
                      description: Load is high when any member reaches this.
                      type: integer
                      format: int32
                      default: 768
                      minimum: 1
                      maximum: 1048576
                    sampleIntervalSeconds:
                      description: The least time between two observations that count.
                      type: integer
                      format: int32
                      default: 15
                      minimum: 5
                      maximum: 300
                    maxAgeSeconds:
                      description: The age past which a sample is unknown.
                      type: integer
                      format: int32
                      default: 45
                      minimum: 10
                      maximum: 600
                    minWindowSeconds:
                      description: The shortest Metrics Server window that is accepted.
                      type: integer
                      format: int32
                      default: 5
                      minimum: 1
                      maximum: 60
                    maxWindowSeconds:
                      description: The longest Metrics Server window that is accepted.
                      type: integer
                      format: int32
                      default: 60
                      minimum: 5
                      maximum: 300
                    minSamples:
                      description: How many observations in a row must agree.
                      type: integer
                      format: int32
                      default: 3
                      minimum: 2
                      maximum: 100
                    scaleOutStabilizationSeconds:
                      description: How long load must stay high before an addition.
                      type: integer
                      format: int32
                      default: 30
                      minimum: 10
                      maximum: 3600
                    scaleInStabilizationSeconds:
                      description: How long load must stay low before a removal.
                      type: integer
                      format: int32
                      default: 600
                      minimum: 60
                      maximum: 86400
                    scaleOutCooldownSeconds:
                      description: The least time from any step to the next addition.
                      type: integer
                      format: int32
                      default: 300
                      minimum: 30
                      maximum: 86400
                    scaleInCooldownSeconds:
                      description: The least time from any step to the next removal.
                      type: integer
                      format: int32
                      default: 900
                      minimum: 60
                      maximum: 86400
                    provisioningTimeoutSeconds:
                      description: How long members may take to become useful before that is reported.
                      type: integer
                      format: int32
                      default: 600
                      minimum: 60
                      maximum: 86400
                    redistributionObservationSeconds:
                      description: How long to watch whether load moved after an addition.
                      type: integer
                      format: int32
                      default: 120
                      minimum: 30
                      maximum: 3600
                routing:
                  description: An HTTPRoute or an Ingress for port 8080. A change restarts nothing.
                  type: object
                  required: [hostnames, source]
                  x-kubernetes-validations:
                    - rule: has(self.gateway) != has(self.ingress)
                      message: must have exactly one of gateway and ingress
                  properties:
                    hostnames:
                      description: DNS names, each of which may start with *.
                      type: array
                      minItems: 1
                      maxItems: 16
                      x-kubernetes-list-type: set
                      items:
                        type: string
                        maxLength: 253
                        pattern: ^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    source:
                      description: The proxies that may reach port 8080.
                      type: object
                      required: [namespace, podLabels]
                      properties:
                        namespace:
                          description: Their namespace.
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        podLabels:
                          description: Their labels.
                          type: object
                          minProperties: 1
                          maxProperties: 16
                          additionalProperties:
                            type: string
                    gateway:
                      description: Make an HTTPRoute for this Gateway.
                      type: object
                      required: [name]
                      properties:
                        name:
                          description: The Gateway's name.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        namespace:
                          description: Its namespace; the fleet's if left out.
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        sectionName:
                          description: One of its listeners.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    ingress:
                      description: Make an Ingress.
                      type: object
                      required: [className]
                      properties:
                        className:
                          description: The IngressClass.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        tlsSecretName:
                          description: A Secret with the certificate for every hostname.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        annotations:
                          description: Annotations for the Ingress.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            type: string
                            maxLength: 4096
                          x-kubernetes-validations:
                            - rule: >-
                                self.all(key, !key.startsWith('celld.eric.dev/') && key != 'kubernetes.io/ingress.class')
                              message: >-
                                must not set a key under celld.eric.dev/, nor kubernetes.io/ingress.class
                            - rule: self.all(key, size(bytes(self[key])) <= 4096)
                              message: must have values of at most 4096 bytes
                mesh:
                  description: A service mesh. Joining and leaving roll the members.
                  type: object
                  required: [istio]
                  properties:
                    istio:
                      description: Istio, with sidecars.
                      type: object
                      properties:
                        controlPlaneNamespace:
                          description: Where istiod runs; istio-system if left out.
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        applicationAccess:
                          description: >-
                            AllowAll, if left out, opens port 8080. Policies leaves it to your own AuthorizationPolicies.
                          type: string
                          enum: [AllowAll, Policies]
                telemetry:
                  description: >-
                    Send telemetry to an OpenTelemetry collector. A change rolls the members.
                  type: object
                  required: [collectorURL, egress]
                  x-kubernetes-validations:
                    - rule: >-
                        has(self.samplerArg) == (has(self.sampler) && self.sampler in ['traceidratio', 'parentbased_traceidratio'])
                      fieldPath: .samplerArg
                      message: must be set with the two traceidratio samplers, and only with them
                  properties:
                    collectorURL:
                      description: The collector's URL, with no user or query.
                      type: string
                      pattern: ^https?://[^/?#@]+(/[^?#]*)?$
                    egress:
                      description: Where members may reach the collector.
                      type: object
                      x-kubernetes-validations:
                        - rule: has(self.cidr) != has(self.podLabels)
                          message: must have exactly one of cidr and podLabels
                      properties:
                        cidr:
                          description: One address, as a CIDR.
                          type: string
                        podLabels:
                          description: The labels of its Pods.
                          type: object
                          minProperties: 1
                          additionalProperties:
                            type: string
                        namespace:
                          description: The namespace of those Pods; the fleet's if left out.
                          type: string
                          maxLength: 63
                    sampler:
                      description: Which traces are kept.
                      type: string
                      enum: [always_on, always_off, parentbased_always_on, parentbased_always_off, traceidratio,
                        parentbased_traceidratio]
                    samplerArg:
                      description: The share of traces that is kept, from 0 to 1.
                      type: string
                      pattern: ^(0(\.[0-9]+)?|1(\.0+)?)$
                    flushMilliseconds:
                      description: The longest wait between two batches.
                      type: integer
                      format: int64
                      minimum: 1
                    flushBytes:
                      description: The size at which a batch is sent.
                      type: integer
                      format: int64
                      minimum: 1
                    headersSecretKeyRef:
                      description: A Secret's key with the headers to send.
                      type: object
                      required: [name, key]
                      properties:
                        name:
                          description: The Secret's name.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        key:
                          description: The key within the Secret.
                          type: string
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                export:
                  description: Export changes to a bucket or to Kafka. A change rolls the members.
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.kafka) == (self.sink == 'Kafka')
                      fieldPath: .kafka
                      message: must be set for the Kafka sink, and only for it
                    - rule: self.sink != 'Kafka' || !has(self.bucket)
                      fieldPath: .bucket
                      message: must be left out with the Kafka sink
                    - rule: >-
                        !has(self.maxRecordBytes) || !has(self.queueBytes) || self.maxRecordBytes <= self.queueBytes
                      fieldPath: .maxRecordBytes
                      message: must be at most queueBytes
                  properties:
                    sink:
                      description: Where changes go.
                      type: string
                      default: Bucket
                      enum: [Bucket, Kafka]
                    classes:
                      description: Export only these classes.
                      type: array
                      maxItems: 64
                      x-kubernetes-list-type: set
                      items:
                        type: string
                        maxLength: 128
                        pattern: ^[^,\s]+$
                    excludeTables:
                      description: Leave out these tables, each as CLASS.TABLE.
                      type: array
                      maxItems: 128
                      x-kubernetes-list-type: set
                      items:
                        type: string
                        maxLength: 256
                        pattern: ^[^,.\s]+\.[^,\s]+$
                    maxTransactionBytes:
                      description: The size limit of a transaction.
                      type: integer
                      format: int64
                      minimum: 1
                    maxRecordBytes:
                      description: The size limit of a record.
                      type: integer
                      format: int64
                      minimum: 1
                    queueBytes:
                      description: The size of each member's queue.
                      type: integer
                      format: int64
                      minimum: 1
                    bucket:
                      description: For the Bucket sink.
                      type: object
                      properties:
                        name:
                          description: The bucket to export to. It is not reserved.
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9][a-z0-9-]*[a-z0-9]$
                          minLength: 3
                        flushMilliseconds:
                          description: The longest wait between two writes.
                          type: integer
                          format: int64
                          minimum: 1
                        flushBytes:
                          description: The size at which a batch is written.
                          type: integer
                          format: int64
                          minimum: 1
                        retentionDays:
                          description: How long exported data is kept.
                          type: integer
                          format: int32
                          minimum: 1
                          maximum: 36500
                    kafka:
                      description: For the Kafka sink.
                      type: object
                      required: [brokers, egress]
                      properties:
                        brokers:
                          description: Each as HOST:PORT.
                          type: array
                          minItems: 1
                          maxItems: 16
                          x-kubernetes-list-type: set
                          items:
                            type: string
                            maxLength: 261
                            pattern: ^[^,\s]+:[0-9]{1,5}$
                        topic:
                          description: The topic.
                          type: string
                          maxLength: 249
                          pattern: ^[a-zA-Z0-9._-]+$
                        retryMilliseconds:
                          description: The retry time.
                          type: integer
                          format: int64
                          minimum: 1
                        propertiesSecretKeyRef:
                          description: >-
                            A Secret's key with the client's properties. The whole Secret is mounted.
                          type: object
                          required: [name, key]
                          properties:
                            name:
                              description: The Secret's name.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            key:
                              description: The key within the Secret.
                              type: string
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                        auth:
                          description: How members authenticate.
                          type: string
                          enum: [None, AwsMskIam]
                        egress:
                          description: Where members may reach the brokers.
                          type: object
                          x-kubernetes-validations:
                            - rule: has(self.cidr) != has(self.podLabels)
                              message: must have exactly one of cidr and podLabels
                          properties:
                            cidr:
                              description: Their network, as a CIDR.
                              type: string
                            podLabels:
                              description: The labels of its Pods.
                              type: object
                              minProperties: 1
                              additionalProperties:
                                type: string
                            namespace:
                              description: The namespace of those Pods; the fleet's if left out.
                              type: string
                              maxLength: 63
                previews:
                  description: >-
                    A template for the Go operator's previews. It does not bear on this fleet. Fixed once
                    it is set.
                  type: object
                  required: [runtimeImage, serviceAccountName, storage, zone, routing]
                  x-kubernetes-validations:
                    - rule: >-
                        self.zone.startsWith(self.storage.region) && size(self.zone) == size(self.storage.region)
                        + 1 && self.zone.matches('[a-z]$')
                      fieldPath: .zone
                      message: must be storage.region and one letter
                  properties:
                    seeding:
                      description: Where previews may copy data from.
                      type: object
                      required: [executor, sources]
                      properties:
                        executor:
                          description: The program that copies the data.
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        sources:
                          description: The fleets that it may copy from.
                          type: array
                          minItems: 1
                          maxItems: 32
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys: [name]
                          items:
                            type: object
                            required: [name, fleetRef]
                            properties:
                              name:
                                description: What previews call it.
                                type: string
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              fleetRef:
                                description: The fleet.
                                type: object
                                required: [namespace, name, uid]
                                properties:
                                  namespace:
                                    description: Its namespace.
                                    type: string
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  name:
                                    description: Its name.
                                    type: string
                                    maxLength: 40
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  uid:
                                    description: Its UID.
                                    type: string
                                    maxLength: 64
                                    minLength: 1
                    runtimeImage:
                      description: The previews' image, pinned by digest.
                      type: string
                      pattern: ^([a-z0-9]+([.-][a-z0-9]+)*|localhost)(:[0-9]{1,5})?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)+@sha256:[a-f0-9]{64}$
                    serviceAccountName:
                      description: The previews' ServiceAccount.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    storage:
                      description: The bucket that previews share.
                      type: object
                      required: [bucket, region]
                      properties:
                        bucket:
                          description: Another bucket than this fleet's.
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9][a-z0-9-]*[a-z0-9]$
                          minLength: 3
                        region:
                          description: Its AWS region.
                          type: string
                          maxLength: 32
                          pattern: ^[a-z]{2}(-[a-z]+)+-[0-9]+$
                        endpoint:
                          description: An object store other than S3.
                          type: object
                          required: [url, credentialsSecretName, egress]
                          properties:
                            url:
                              description: Its URL, with no path.
                              type: string
                              maxLength: 512
                              pattern: ^https?://[^/?#@]+/?$
                            credentialsSecretName:
                              description: A Secret with the keys accessKeyId and secretAccessKey.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            egress:
                              description: Where members may reach it.
                              type: object
                              x-kubernetes-validations:
                                - rule: has(self.cidr) != has(self.podLabels)
                                  message: must have exactly one of cidr and podLabels
                              properties:
                                cidr:
                                  description: One address, as a CIDR.
                                  type: string
                                podLabels:
                                  description: The labels of its Pods.
                                  type: object
                                  minProperties: 1
                                  additionalProperties:
                                    type: string
                                namespace:
                                  description: The namespace of those Pods; the fleet's if left out.
                                  type: string
                                  maxLength: 63
                    zone:
                      description: The zone that previews run in.
                      type: string
                      maxLength: 33
                    routing:
                      description: How previews are reached.
                      type: object
                      required: [baseDomain, source]
                      x-kubernetes-validations:
                        - rule: has(self.gateway) != has(self.ingress)
                          message: must have exactly one of gateway and ingress
                        - rule: >-
                            self.scheme != 'https' || !has(self.ingress) || has(self.ingress.tlsSecretName)
                          fieldPath: .ingress.tlsSecretName
                          message: is required with https
                      properties:
                        baseDomain:
                          description: Each preview gets a name under it.
                          type: string
                          maxLength: 218
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        scheme:
                          description: Of a preview's URL.
                          type: string
                          default: https
                          enum: [http, https]
                        source:
                          description: The proxies that may reach port 8080.
                          type: object
                          required: [namespace, podLabels]
                          properties:
                            namespace:
                              description: Their namespace.
                              type: string
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            podLabels:
                              description: Their labels.
                              type: object
                              minProperties: 1
                              maxProperties: 16
                              additionalProperties:
                                type: string
                        gateway:
                          description: Make an HTTPRoute for this Gateway.
                          type: object
                          required: [name]
                          properties:
                            name:
                              description: The Gateway's name.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            namespace:
                              description: Its namespace; the fleet's if left out.
                              type: string
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            sectionName:
                              description: One of its listeners.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        ingress:
                          description: Make an Ingress.
                          type: object
                          required: [className]
                          properties:
                            className:
                              description: The IngressClass.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            tlsSecretName:
                              description: A Secret with the certificate for every hostname.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            annotations:
                              description: Annotations for the Ingress.
                              type: object
                              maxProperties: 16
                              additionalProperties:
                                type: string
                                maxLength: 4096
                              x-kubernetes-validations:
                                - rule: >-
                                    self.all(key, !key.startsWith('celld.eric.dev/') && key != 'kubernetes.io/ingress.class')
                                  message: >-
                                    must not set a key under celld.eric.dev/, nor kubernetes.io/ingress.class
                                - rule: self.all(key, size(bytes(self[key])) <= 4096)
                                  message: must have values of at most 4096 bytes
                    execution:
                      description: Each preview's resources.
                      type: object
                      x-kubernetes-validations:
                        - rule: >-
                            !has(self.cpuRequest) || !has(self.cpuLimit) || !quantity(self.cpuLimit).isLessThan(quantity(self.cpuRequest))
                          fieldPath: .cpuLimit
                          message: must be at least cpuRequest
                        - rule: >-
                            !has(self.memoryRequest) || !has(self.memoryLimit) || !quantity(self.memoryLimit).isLessThan(quantity(self.memoryRequest))
                          fieldPath: .memoryLimit
                          message: must be at least memoryRequest
                      properties:
                        cpuRequest:
                          description: The CPU request; 250m if left out.
                          type: string
                          pattern: ^[0-9]+(\.[0-9]+)?m?$
                        cpuLimit:
                          description: The CPU limit; none if left out.
                          type: string
                          pattern: ^[0-9]+(\.[0-9]+)?m?$
                        memoryRequest:
                          description: The memory request; 512Mi if left out. Above 1Gi, set memoryLimit too.
                          type: string
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGT]i?)?$
                        memoryLimit:
                          description: The memory limit; 1Gi if left out.
                          type: string
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGT]i?)?$
                        maxResidentCells:
                          description: The most cells that a member keeps in memory.
                          type: integer
                          format: int32
                          minimum: 1
                          maximum: 1000000
                        idleEvictSeconds:
                          description: How long an idle cell stays in memory.
                          type: integer
                          format: int32
                          minimum: 1
                          maximum: 86400
                    scratch:
                      description: Each preview's emptyDir.
                      type: object
                      required: [request, limit]
                      x-kubernetes-validations:
                        - rule: self.request.matches('[1-9]')
                          fieldPath: .request
                          message: must be above 0
                        - rule: '!quantity(self.limit).isLessThan(quantity(self.request))'
                          fieldPath: .limit
                          message: must be at least request
                      properties:
                        request:
                          description: The ephemeral storage that each member requests.
                          type: string
                          maxLength: 32
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGT]i?)?$
                        limit:
                          description: The ephemeral storage limit, and the emptyDir's.
                          type: string
                          maxLength: 32
                          pattern: ^[0-9]+(\.[0-9]+)?([KMGT]i?)?$
            status:
              description: What the controller last saw and decided.
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status reports on.
                  type: integer
                  format: int64
                desiredReplicas:
                  description: spec.replicas, or the count that a capacity policy applies.
                  type: integer
                  format: int32
                appliedReplicas:
                  description: The workload's replica count.
                  type: integer
                  format: int32
                readyReplicas:
                  description: The workload's ready members.
                  type: integer
                  format: int32
                observedReplicas:
                  description: Pods that have not finished, terminating ones included.
                  type: integer
                  format: int32
                replicas:
                  description: As observedReplicas, for the scale subresource.
                  type: integer
                  format: int32
                joiningReplicas:
                  description: Observed Pods that are neither Ready nor terminating.
                  type: integer
                  format: int32
                terminatingReplicas:
                  description: Observed Pods that are being deleted.
                  type: integer
                  format: int32
                replicaObservationValid:
                  description: Whether the Pod counts come from a complete list.
                  type: boolean
                labelSelector:
                  description: Selects this fleet's Pods, for the scale subresource.
                  type: string
                reservation:
                  description: The name of the bucket's CelldStorageReservation.
                  type: string
                blockedSince:
                  description: When Blocked last became True, in RFC 3339.
                  type: string
                replacement:
                  description: The member that is announced for replacement on a fresh disk.
                  type: object
                  properties:
                    member:
                      description: The member's Pod.
                      type: string
                    claim:
                      description: The claim that is to be deleted.
                      type: string
                    dueAt:
                      description: When it is due, in RFC 3339.
                      type: string
                    heldBy:
                      description: The rule that holds the replacement, if one does.
                      type: string
                healing:
                  description: What healing makes of each member that has something wrong with it.
                  type: array
                  items:
                    type: object
                    properties:
                      member:
                        description: The member's Pod.
                        type: string
                      verdict:
                        description: One of excused, spared, announced, replace, release and remove.
                        type: string
                      rule:
                        description: The name of the rule that gave the verdict.
                        type: string
                      message:
                        description: Why, in words.
                        type: string
                capacity:
                  description: The capacity policy's last result.
                  type: object
                  properties:
                    mode:
                      description: The policy's mode.
                      type: string
                    reason:
                      description: Why it recommends this count.
                      type: string
                    message:
                      description: The reason in words.
                      type: string
                    desiredReplicas:
                      description: The recommended count.
                      type: integer
                      format: int32
                    usefulReplicas:
                      description: Ready members with a fresh /state reading.
                      type: integer
                      format: int32
                    pendingReplicas:
                      description: Applied members that are not yet useful.
                      type: integer
                      format: int32
                    coveredReplicas:
                      description: Members with fresh /state and Metrics Server readings.
                      type: integer
                      format: int32
                conditions:
                  description: >-
                    Ready, InfrastructureReady, Progressing, Blocked, MaintenancePaused and Deleting, which
                    share one reason and message. OperationSizeWarning, RoutingReady and TemplateHeld have their own.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type:
                        description: What the condition is about.
                        type: string
                        maxLength: 316
                      status:
                        description: Whether it holds.
                        type: string
                        enum: ["True", "False", Unknown]
                      reason:
                        description: Why, in one word for alerts to match.
                        type: string
                        minLength: 1
                        maxLength: 1024
                      message:
                        description: Why, for people.
                        type: string
                        maxLength: 32768
                      lastTransitionTime:
                        description: When status last changed.
                        type: string
                        format: date-time
                      observedGeneration:
                        description: The generation that it reports on.
                        type: integer
                        format: int64
                application:
                  description: Written by the Go operator; kept, not used.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                lifecycle:
                  description: Written by the Go operator; kept, not used.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
