apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names: {kind: ProvisioningRequest, plural: provisioningrequests, shortNames: [provreq, provreqs]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [provisioningClassName, podSets]
              properties:
                provisioningClassName: {type: string, maxLength: 253}
                parameters:
                  type: object
                  maxProperties: 100
                  additionalProperties: {type: string, maxLength: 255}
                podSets:
                  type: array
                  minItems: 1
                  maxItems: 32
                  items:
                    type: object
                    required: [podTemplateRef, count]
                    properties:
                      count: {type: integer, format: int32, minimum: 1}
                      podTemplateRef:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, maxLength: 253}
            status:
              type: object
              properties:
                provisioningClassDetails:
                  type: object
                  maxProperties: 64
                  additionalProperties: {type: string, maxLength: 32768}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, maxLength: 1024, pattern: '^[A-Za-z][\w,:]*$'}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer}
