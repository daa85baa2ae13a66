apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachines.vm.neon.tech
spec:
  group: vm.neon.tech
  scope: Namespaced
  names: {kind: VirtualMachine, plural: virtualmachines, singular: neonvm}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [guest]
              properties:
                guest:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    cpus:
                      type: object
                      required: [min, max, use]
                      additionalProperties: {x-kubernetes-int-or-string: true}
                    memorySlots:
                      type: object
                      required: [min, max, use]
                      additionalProperties: {type: integer, minimum: 1, maximum: 512}
                    memorySlotSize: {x-kubernetes-int-or-string: true, default: 1Gi}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
