apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: forecasts.weather.example.com
spec:
  group: weather.example.com
  scope: Namespaced
  names: {plural: forecasts, kind: Forecast}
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
                summary: {type: string}
