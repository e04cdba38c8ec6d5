apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  creationTimestamp: "2026-12-31T01:43:36Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  labels:
    kustomize.toolkit.fluxcd.io/name: cluster
    kustomize.toolkit.fluxcd.io/namespace: shop
  name: web
  namespace: shop
  resourceVersion: "339"
  uid: 0d376e8c-23d9-4c80-9ac6-3d8acf61f450
spec:
  force: false
  interval: 1h
  patches:
  - inheritedFrom:
      index: 0
      kustomization: shop/cluster
    patch: '- {op: add, path: /data/region, value: north}'
    recursive: true
    target:
      kind: ConfigMap
  path: ./web
  postBuild:
    substitute:
      tier: gold
    substituteFrom:
    - kind: Secret
      name: vars
      optional: false
  prune: true
  sourceRef:
    kind: GitRepository
    name: repo
  targetNamespace: shop
status:
  admittedRun: 101-7e26eae2
  chainHead: sha256:eac4a7a7e5a680541b20299f635e8f1776683cdefdf88d4222f3778a03f6c2d9
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:36Z"
    message: 'Applied revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230'
    observedGeneration: 1
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  history:
  - digest: hmac-sha256:ef1d2fcdc858dd6d3a34cfa1860a66e13bb397ae0eb4877672ac0951718445bc
    firstReconciled: "2026-12-31T01:43:36Z"
    lastReconciled: "2026-12-31T01:43:36Z"
    lastReconciledDuration: 7.563707ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
    totalReconciliations: 2
  inventory:
    entries:
    - id: shop_web-page-ddmgfddh2k__ConfigMap
      v: v1
    - id: shop_web-token__Secret
      v: v1
  lastAppliedRevision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  lastAttemptedRevision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  lastChangingRun: 50-f7f88f19
  lastFinishedRun: 101-7e26eae2
  lastingHead: sha256:eac4a7a7e5a680541b20299f635e8f1776683cdefdf88d4222f3778a03f6c2d9
  observedGeneration: 1
