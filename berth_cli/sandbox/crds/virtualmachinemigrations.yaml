apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachinemigrations.vm.neon.tech
spec:
  group: vm.neon.tech
  scope: Namespaced
  names: {kind: VirtualMachineMigration, plural: virtualmachinemigrations, singular: neonvmm}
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
              required: [vmName]
              properties:
                vmName: {type: string}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
