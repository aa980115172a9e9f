apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greenhouses.garden.example.com
spec:
  group: garden.example.com
  scope: Cluster
  names: {plural: greenhouses, kind: Greenhouse}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                temperature: {type: integer, format: int32}
