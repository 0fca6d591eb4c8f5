# Generated from operator/cotenant/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustercolocationprofiles.config.koordinator.sh
spec:
  group: config.koordinator.sh
  names:
    kind: ClusterColocationProfile
    listKind: ClusterColocationProfileList
    plural: clustercolocationprofiles
    singular: clustercolocationprofile
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: QoS
      type: string
      jsonPath: .spec.qosClass
    - name: Priority-Class
      type: string
      jsonPath: .spec.priorityClassName
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Changes that new pods get when they match. Profiles apply in the order of their names.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              namespaceSelector:
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                    description: Labels that must all have these values.
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                          description: The label's name.
                        operator:
                          type: string
                          description: In, NotIn, Exists or DoesNotExist.
                        values:
                          items:
                            type: string
                          type: array
                          description: The values, for In and NotIn.
                      type: object
                    type: array
                    description: Requirements that must all hold.
                type: object
                description: The namespaces whose pods it applies to. Missing or empty means all.
                x-kubernetes-map-type: atomic
              selector:
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                    description: Labels that must all have these values.
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                          description: The label's name.
                        operator:
                          type: string
                          description: In, NotIn, Exists or DoesNotExist.
                        values:
                          items:
                            type: string
                          type: array
                          description: The values, for In and NotIn.
                      type: object
                    type: array
                    description: Requirements that must all hold.
                type: object
                description: The pods that it applies to, by the labels that they arrive with. Missing or empty means all.
                x-kubernetes-map-type: atomic
              probability:
                anyOf:
                - type: integer
                - type: string
                x-kubernetes-int-or-string: true
                description: The chance in 100 that it applies to a matching pod, such as 30 or "30%". Default 100.
              labels:
                additionalProperties:
                  type: string
                type: object
                description: Labels to set.
              annotations:
                additionalProperties:
                  type: string
                type: object
                description: Annotations to set.
              labelKeysMapping:
                additionalProperties:
                  type: string
                type: object
                description: 'Labels to copy, as from: to. A missing source gives an empty value.'
              annotationKeysMapping:
                additionalProperties:
                  type: string
                type: object
                description: 'Annotations to copy, as from: to. A missing source gives an empty value.'
              labelSuffixes:
                additionalProperties:
                  type: string
                type: object
                description: Text to append to labels that the pod has.
              schedulerName:
                type: string
                description: The scheduler to set.
              qosClass:
                enum:
                - LSE
                - LSR
                - LS
                - BE
                - SYSTEM
                type: string
                description: The value for the label koordinator.sh/qosClass.
              priorityClassName:
                type: string
                description: The PriorityClass to set. With a batch or mid priority, cpu and memory become that tier's resources.
              koordinatorPriority:
                type: integer
                description: The value for the label koordinator.sh/priority.
                format: int32
              patch:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: A strategic merge patch of the Pod, applied last.
            type: object
            description: Which pods, and what changes.
          status:
            properties: {}
            type: object
            description: 'Reserved: it has no fields.'
        type: object
