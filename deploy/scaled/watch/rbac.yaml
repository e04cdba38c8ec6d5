apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice
rules:
  # Finalizers and annotations, and a Fleet's members.
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [create, patch, delete]}
  - {apiGroups: [source.toolkit.fluxcd.io], resources: [gitrepositories, ocirepositories, buckets, helmrepositories, helmcharts], verbs: [patch]}
  - {apiGroups: [sluice.gitops], resources: [fleets], verbs: [patch]}
  # For --helm: the finalizer, the status, and the HelmChart of spec.chart.
  - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [patch]}
  - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases/status], verbs: [update]}
  - {apiGroups: [source.toolkit.fluxcd.io], resources: [helmcharts], verbs: [create, delete]}
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations/status], verbs: [update]}
  - {apiGroups: [source.toolkit.fluxcd.io], resources: [gitrepositories/status, ocirepositories/status, buckets/status], verbs: [update]}
  - {apiGroups: [source.toolkit.fluxcd.io], resources: [helmrepositories/status, helmcharts/status], verbs: [update]}
  - {apiGroups: [sluice.gitops], resources: [fleets/status], verbs: [update]}
  # The patch is a dry run, which shows whether the API server vouches for the names of approvers.
  - {apiGroups: [sluice.gitops], resources: [changepolicies/status], verbs: [update, patch]}
  # To put Sluice's fields back after something has applied Flux's CRDs.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [kustomizations.kustomize.toolkit.fluxcd.io, helmreleases.helm.toolkit.fluxcd.io]
    verbs: [patch]
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # To learn who looks at the web page, and what they may read.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice}
subjects:
  - {kind: ServiceAccount, name: sluice}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sluice
rules:
  # By no name, since each --watch-label-selector has a Lease of its own.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sluice
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sluice}
subjects:
  - {kind: ServiceAccount, name: sluice}
