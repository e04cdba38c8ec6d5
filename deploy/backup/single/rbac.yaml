apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sluice-backup
rules:
  - {apiGroups: [apps], resources: [deployments], resourceNames: [sluice], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sluice-backup
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sluice-backup}
subjects:
  - {kind: ServiceAccount, name: sluice-backup, namespace: sluice-system}
