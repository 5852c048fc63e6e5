apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: celldstoragereservations.celld.eric.dev
spec:
  group: celld.eric.dev
  scope: Cluster
  names:
    kind: CelldStorageReservation
    listKind: CelldStorageReservationList
    plural: celldstoragereservations
    singular: celldstoragereservation
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Bucket, type: string, jsonPath: .spec.bucket}
        - {name: Fleet-Namespace, type: string, jsonPath: .spec.fleetNamespace}
        - {name: Fleet, type: string, jsonPath: .spec.fleetName}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Ties a bucket to one CelldFleet for good, so that two fleets never write to the same data.
            The controller creates it and never deletes it.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: >-
                !has(self.status) || !has(self.status.phase) || has(self.spec.initialization)
              fieldPath: .status.phase
              message: needs spec.initialization
            - rule: >-
                !has(self.status) || !has(self.status.targetFleetUID) || self.status.targetFleetUID == self.spec.fleetUID
              fieldPath: .status.targetFleetUID
              message: must be spec.fleetUID
            - rule: >-
                !has(self.status) || !has(self.status.phase) || self.status.phase != 'Succeeded' || (has(oldSelf.status)
                && has(oldSelf.status.phase) && oldSelf.status.phase in ['Running', 'Succeeded'])
              fieldPath: .status.phase
              message: can become Succeeded only from Running
            - rule: >-
                !has(self.status) || !has(self.status.phase) || self.status.phase != 'Running'
                || !has(self.status.canceled) || !self.status.canceled
                || (has(oldSelf.status) && has(oldSelf.status.phase) && oldSelf.status.phase == 'Running')
              fieldPath: .status.phase
              message: cannot become Running once the seed is canceled
            - rule: >-
                !has(oldSelf.status) || has(self.status)
              fieldPath: .status
              message: cannot be removed
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The bucket and the fleet that holds it. Fixed.
              type: object
              required: [bucket, fleetNamespace, fleetName, fleetUID, specHash]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: a reservation cannot be changed or handed to another fleet}
              properties:
                bucket:
                  description: The reserved S3 bucket.
                  type: string
                fleetNamespace:
                  description: The fleet's namespace.
                  type: string
                fleetName:
                  description: The fleet's name.
                  type: string
                fleetUID:
                  description: The fleet's UID. A new fleet of the same name has another.
                  type: string
                specHash:
                  description: SHA-256 of the spec that the fleet was created with.
                  type: string
                initialReplicas:
                  description: The replica count that went into specHash.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 100
                ownerKind:
                  description: Set if the bucket is shared by this fleet's previews.
                  type: string
                  enum: [FleetPreviews]
                prefix:
                  description: A preview's part of the bucket.
                  type: string
                endpoint:
                  description: The URL of a preview's object store.
                  type: string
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
            status:
              description: The progress of a preview's seed. Its executor writes it.
              type: object
              x-kubernetes-validations:
                - rule: >-
                    !((has(oldSelf.phase) ? oldSelf.phase : '') in ['Succeeded', 'Failed', 'Canceled']) ||
                    self == oldSelf
                  message: is fixed once the phase is final
                - rule: >-
                    !has(oldSelf.manifest) || (has(self.manifest) && self.manifest == oldSelf.manifest)
                  fieldPath: .manifest
                  message: is fixed once it is set
                - rule: >-
                    !has(oldSelf.executorID) || (has(self.executorID) && self.executorID == oldSelf.executorID)
                  fieldPath: .executorID
                  message: is fixed once it is set
                - rule: >-
                    !has(oldSelf.targetFleetUID) || (has(self.targetFleetUID) && self.targetFleetUID == oldSelf.targetFleetUID)
                  fieldPath: .targetFleetUID
                  message: is fixed once it is set
                - rule: >-
                    !(has(oldSelf.canceled) && oldSelf.canceled) || (has(self.canceled) && self.canceled)
                  fieldPath: .canceled
                  message: cannot be taken back
                - rule: >-
                    (has(oldSelf.phase) ? oldSelf.phase : '') != 'Running' || !((has(self.phase) ? self.phase
                    : '') in ['', 'Pending'])
                  fieldPath: .phase
                  message: cannot go back from Running
                - rule: >-
                    !((has(self.phase) ? self.phase : '') in ['Running', 'Succeeded']) || (has(self.executorID)
                    && has(self.targetFleetUID))
                  fieldPath: .phase
                  message: needs executorID and targetFleetUID
                - rule: >-
                    (has(self.phase) ? self.phase : '') != 'Succeeded' || (has(self.manifest) && !(has(self.canceled)
                    && self.canceled))
                  fieldPath: .phase
                  message: can be Succeeded only with a manifest, and uncanceled
              properties:
                phase:
                  description: How far the seed is.
                  type: string
                  enum: [Pending, Running, Succeeded, Failed, Canceled]
                canceled:
                  description: Asks the executor to stop.
                  type: boolean
                executorID:
                  description: The executor that took it on.
                  type: string
                  maxLength: 128
                  minLength: 1
                targetFleetUID:
                  description: The UID of the preview's fleet.
                  type: string
                  maxLength: 64
                  minLength: 1
                message:
                  description: For people.
                  type: string
                  maxLength: 1024
                manifest:
                  description: What was copied.
                  type: object
                  required: [objects]
                  properties:
                    objects:
                      description: The cells.
                      type: array
                      minItems: 1
                      maxItems: 100
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [class, id]
                      items:
                        type: object
                        required: [class, id, snapshotID, sourceVersion, digest]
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
                          snapshotID:
                            description: Its snapshot.
                            type: string
                            maxLength: 256
                            minLength: 1
                          sourceVersion:
                            description: Its version in the source.
                            type: string
                            maxLength: 256
                            minLength: 1
                          digest:
                            description: The snapshot's SHA-256.
                            type: string
                            maxLength: 64
                            pattern: ^[a-f0-9]{64}$
