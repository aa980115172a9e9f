apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cacti.garden.example.com
spec:
  group: garden.example.com
  scope: Namespaced
  names: {plural: cacti, kind: Cactus}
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
              properties:
                greenhouse: {type: string}
                water: {type: integer, format: int32}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
