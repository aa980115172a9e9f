# Bind this to the operator's service account. It needs no more than on controller-runtime's manager.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: labeller}
rules:
  - {apiGroups: [garden.example.com], resources: [cacti, greenhouses], verbs: [list, watch]}
  - {apiGroups: [garden.example.com], resources: [cacti/status, cacti/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
