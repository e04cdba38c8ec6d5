apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  creationTimestamp: "2026-12-31T01:43:36Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 3
  name: trial
  namespace: shop
  resourceVersion: "312"
  uid: db0925ff-8506-4197-a4df-53b76776c442
spec:
  force: false
  interval: 1h
  patches:
  - live: true
    patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: outside}, data: {added:
      live}}'
    target:
      kind: ConfigMap
      name: outside
      namespace: shop
      version: v1
  path: ./trial
  prune: true
  sourceRef:
    kind: GitRepository
    name: repo
  strictPatches: false
status:
  admittedRun: 68-f1b4ad5e
  chainHead: sha256:7da45924dab9fbd1e3679bddb6d05c62dbe068652554b671fbb90aa78f6b336d
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:36Z"
    message: 'Applied revision: main@sha1:359d95a9a710d975256c0fe3a134a99784c51265'
    observedGeneration: 3
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  history:
  - digest: hmac-sha256:4a17cc3f61bd9410ca7834a0c0953c27f910f058bcf5bca455e6334a4d061798
    firstReconciled: "2026-12-31T01:43:36Z"
    lastReconciled: "2026-12-31T01:43:36Z"
    lastReconciledDuration: 65.797756ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:359d95a9a710d975256c0fe3a134a99784c51265
    totalReconciliations: 1
  inventory:
    entries:
    - id: shop_trial__ConfigMap
      v: v1
  lastAppliedRevision: main@sha1:359d95a9a710d975256c0fe3a134a99784c51265
  lastAttemptedRevision: main@sha1:359d95a9a710d975256c0fe3a134a99784c51265
  lastChangingRun: 68-f1b4ad5e
  lastFinishedRun: 68-f1b4ad5e
  lastingHead: sha256:7da45924dab9fbd1e3679bddb6d05c62dbe068652554b671fbb90aa78f6b336d
  livePatched:
  - id: shop_outside__ConfigMap
    v: v1
  observedGeneration: 3
