apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodefeatures.nfd.k8s-sigs.io
spec:
  group: nfd.k8s-sigs.io
  scope: Namespaced
  names: {plural: nodefeatures, kind: NodeFeature}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                labels:
                  type: object
                  additionalProperties: {type: string}
                features:
                  type: object
                  # One writer owns all of it, so managedFields need not list each key.
                  x-kubernetes-map-type: atomic
                  x-kubernetes-preserve-unknown-fields: true
