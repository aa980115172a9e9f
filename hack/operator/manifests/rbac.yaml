apiVersion: v1
kind: Namespace
metadata: {name: garden}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gardener, namespace: garden}
---
# This grants nothing until it is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gardener}
rules:
  - apiGroups: [garden.example.com]
    resources: [cacti]
    verbs: [list, watch]
  - apiGroups: [garden.example.com]
    resources: [cacti/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, update, delete]
---
# Repeat this in each namespace that the configuration file names or selects.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gardener, namespace: garden}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gardener}
subjects:
  - {kind: ServiceAccount, name: gardener, namespace: garden}
---
# Without namespaceSelector, this role and its binding are not needed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gardener-namespaces}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gardener-namespaces}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gardener-namespaces}
subjects:
  - {kind: ServiceAccount, name: gardener, namespace: garden}
---
# With --leader-elect=false, this role and its binding are not needed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gardener-election, namespace: garden}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create] # RBAC cannot confine a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    # With --shard, one for each index.
    resourceNames: [gardener, gardener-0, gardener-1, gardener-2, gardener-3]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gardener-election, namespace: garden}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gardener-election}
subjects:
  - {kind: ServiceAccount, name: gardener, namespace: garden}
