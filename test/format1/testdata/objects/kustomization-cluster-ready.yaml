apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  creationTimestamp: "2026-12-31T01:43:36Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  name: cluster
  namespace: shop
  resourceVersion: "334"
  uid: 2716a5d5-c369-4c75-8308-6c1fb927be99
spec:
  force: false
  interval: 1h
  patches:
  - patch: '- {op: add, path: /data/region, value: north}'
    recursive: true
    target:
      kind: ConfigMap
  path: ./cluster
  prune: true
  sourceRef:
    kind: GitRepository
    name: repo
status:
  admittedRun: 93-1d52c07f
  chainHead: sha256:e71d0b5df13ab8105575604126ff4945fa1b9214bda4375ac3feef56777e9217
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:36Z"
    message: 'Applied revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230'
    observedGeneration: 1
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  history:
  - digest: hmac-sha256:f676351473a7cd97a3b9d694c3077400bfaf799e07f06f7645efb1aa897a2699
    firstReconciled: "2026-12-31T01:43:36Z"
    lastReconciled: "2026-12-31T01:43:36Z"
    lastReconciledDuration: 2.318154ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
    totalReconciliations: 2
  inventory:
    entries:
    - id: shop_web_kustomize.toolkit.fluxcd.io_Kustomization
      v: v1
  lastAppliedRevision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  lastAttemptedRevision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  lastChangingRun: 42-37d76158
  lastFinishedRun: 93-1d52c07f
  lastingHead: sha256:e71d0b5df13ab8105575604126ff4945fa1b9214bda4375ac3feef56777e9217
  observedGeneration: 1
