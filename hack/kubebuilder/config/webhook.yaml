# The Service, and the caBundle for its certificate, are the deployment's to add.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: labeller}
webhooks:
  - name: cacti.garden.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: garden, name: labeller, path: /mutate-garden-example-com-v1-cactus}
    rules:
      - {apiGroups: [garden.example.com], apiVersions: [v1], resources: [cacti], operations: [CREATE, UPDATE]}
