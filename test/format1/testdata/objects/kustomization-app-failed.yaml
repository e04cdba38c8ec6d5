apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  creationTimestamp: "2026-12-31T01:43:35Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  name: app
  namespace: shop
  resourceVersion: "261"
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
  admittedRun: 14-48f2a435
  chainHead: sha256:ea24c61215922b1a3c7ae2a3db37d288c1d020dd0263248a7068f118fb1fd656
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:36Z"
    message: Reconciliation will be tried again
    observedGeneration: 1
    reason: ProgressingWithRetry
    status: "True"
    type: Reconciling
  - lastTransitionTime: "2026-12-31T01:43:36Z"
    message: 'app/a.yaml:2: invalid YAML: did not find expected node content'
    observedGeneration: 1
    reason: BuildFailed
    status: "False"
    type: Ready
  - lastTransitionTime: "2026-12-31T01:43:35Z"
    message: Health check passed in 8ms
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Healthy
  history:
  - digest: hmac-sha256:454d3e8c29d0b04bbad3742562f643d342d82818cf0f5532b10579c4141907f8
    firstReconciled: "2026-12-31T01:43:35Z"
    lastReconciled: "2026-12-31T01:43:36Z"
    lastReconciledDuration: 9.670053ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:e8d9fc00f75a50ea825f2c5a5b3c8739e600ff51
    totalReconciliations: 2
  inventory:
    entries:
    - id: shop_a__ConfigMap
      v: v1
    - id: shop_b__ConfigMap
      v: v1
  lastAppliedRevision: main@sha1:e8d9fc00f75a50ea825f2c5a5b3c8739e600ff51
  lastAttemptedRevision: main@sha1:8834377a7b1c3d3d12bf265fb65761956bcab333
  lastChangingRun: 3-8bd36fca
  lastFinishedRun: 19-036aafb4
  lastingHead: sha256:ea24c61215922b1a3c7ae2a3db37d288c1d020dd0263248a7068f118fb1fd656
  observedGeneration: 1
