apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  creationTimestamp: "2026-12-31T01:43:35Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  name: app
  namespace: shop
  resourceVersion: "247"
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
  admittedRun: 3-8bd36fca
  chainHead: sha256:17f0ba932261c1c71c6afc8c0aef6d0defd23d8caf4c371f42c5cbfdd21b72e5
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:35Z"
    message: 'Applied revision: main@sha1:4b67f52281cacfbf68342082340fa79fbee99f48'
    observedGeneration: 1
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-31T01:43:35Z"
    message: Health check passed in 6ms
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Healthy
  history:
  - digest: hmac-sha256:454d3e8c29d0b04bbad3742562f643d342d82818cf0f5532b10579c4141907f8
    firstReconciled: "2026-12-31T01:43:35Z"
    lastReconciled: "2026-12-31T01:43:35Z"
    lastReconciledDuration: 130.477656ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:4b67f52281cacfbf68342082340fa79fbee99f48
    totalReconciliations: 1
  inventory:
    entries:
    - id: shop_a__ConfigMap
      v: v1
    - id: shop_b__ConfigMap
      v: v1
  lastAppliedRevision: main@sha1:4b67f52281cacfbf68342082340fa79fbee99f48
  lastAttemptedRevision: main@sha1:4b67f52281cacfbf68342082340fa79fbee99f48
  lastChangingRun: 3-8bd36fca
  lastFinishedRun: 3-8bd36fca
  lastingHead: sha256:17f0ba932261c1c71c6afc8c0aef6d0defd23d8caf4c371f42c5cbfdd21b72e5
  observedGeneration: 1
  warnings:
  - at: spec.patches[0]
    code: patch-unmatched
    fix: 'remove target.namespace, or add "after: namespace" to this patch'
    message: 'patch matches nothing: ConfigMap/a has no namespace when the patch runs;
      spec.targetNamespace changes that later, in the namespace stage'
