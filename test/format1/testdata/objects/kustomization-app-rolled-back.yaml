apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  annotations:
    sluice.gitops/rollback: 3-8bd36fca while main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  creationTimestamp: "2026-12-31T01:43:35Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  name: app
  namespace: shop
  resourceVersion: "354"
  uid: 10ace4a1-b073-47ec-b172-da341c57a41f
spec:
  force: false
  interval: 1h
  patches:
  - patch: '- {op: replace, path: /data/value, value: missed}'
    target:
      name: a
      namespace: shop
  - patch: '- {op: add, path: /data/extra, value: patched}'
    target:
      name: b
  path: ./app
  prune: true
  sourceRef:
    kind: GitRepository
    name: repo
  targetNamespace: shop
  wait: true
status:
  admittedRun: 110-1adecd13
  chainHead: sha256:67f340166adeed2cccc7dc9902678302f449bca44eb610e317b006d425b096a3
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:37Z"
    message: 'Applied revision: main@sha1:4b67f52281cacfbf68342082340fa79fbee99f48,
      rolled back to run 3-8bd36fca'
    observedGeneration: 1
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-31T01:43:37Z"
    message: Health check passed in 6ms
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Healthy
  history:
  - digest: hmac-sha256:454d3e8c29d0b04bbad3742562f643d342d82818cf0f5532b10579c4141907f8
    firstReconciled: "2026-12-31T01:43:35Z"
    lastReconciled: "2026-12-31T01:43:37Z"
    lastReconciledDuration: 34.850876ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:4b67f52281cacfbf68342082340fa79fbee99f48
    totalReconciliations: 3
  - digest: hmac-sha256:feabcc39ba9e551ee4e6e6174d4b6ac76e04dea755d97696e61e2a447ffb6281
    firstReconciled: "2026-12-31T01:43:36Z"
    lastReconciled: "2026-12-31T01:43:36Z"
    lastReconciledDuration: 11.453219ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
    totalReconciliations: 2
  inventory:
    entries:
    - id: shop_a__ConfigMap
      v: v1
    - id: shop_b__ConfigMap
      v: v1
  lastAppliedRevision: main@sha1:4b67f52281cacfbf68342082340fa79fbee99f48
  lastAttemptedRevision: main@sha1:4b67f52281cacfbf68342082340fa79fbee99f48
  lastChangingRun: 110-1adecd13
  lastFinishedRun: 110-1adecd13
  lastingHead: sha256:67f340166adeed2cccc7dc9902678302f449bca44eb610e317b006d425b096a3
  observedGeneration: 1
  rollback:
    run: 3-8bd36fca
    while: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  warnings:
  - at: spec.patches[0]
    code: patch-unmatched
    fix: 'remove target.namespace, or add "after: namespace" to this patch'
    message: 'patch matches nothing: ConfigMap/a has no namespace when the patch runs;
      spec.targetNamespace changes that later, in the namespace stage'
