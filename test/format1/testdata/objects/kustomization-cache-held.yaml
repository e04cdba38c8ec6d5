apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  creationTimestamp: "2026-12-31T01:43:36Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  name: cache
  namespace: shop
  resourceVersion: "344"
  uid: aebfb7fd-96e0-4313-94a7-35a1405af5ec
spec:
  force: false
  interval: 1h
  path: ./cache
  prune: true
  sourceRef:
    kind: GitRepository
    name: repo
status:
  admittedRun: 95-bd78a14f
  chainHead: sha256:be7d5318267fb683a752366f8fa76faf6d7e96f534b3a0948b16b58bf9400bb1
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:36Z"
    message: 'Applied revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230,
      with 1 deletion held'
    observedGeneration: 1
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-31T01:43:36Z"
    message: '1 deletion is held. ConfigMap/shop/cache, dropped by the patch patches[0]
      (cache/kustomization.yaml:2), in revision main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230:
      it would delete all of the inventory. To go ahead: sluice approve shop/cache
      --code cab29a37a8fee9e8'
    observedGeneration: 1
    reason: Held
    status: "True"
    type: DeletionsHeld
  deletions:
    approval: cab29a37a8fee9e8
    emptied: true
    groups:
    - cause: the patch patches[0] (cache/kustomization.yaml:2), in revision main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
      objects:
      - ConfigMap/shop/cache
      reason: it would delete all of the inventory
      run: 95-bd78a14f
      state: Held
    outOf: 1
  history:
  - digest: hmac-sha256:56599ab3de8c2a78e777e927a549e75320e077bd831127399f67577a942dc456
    firstReconciled: "2026-12-31T01:43:36Z"
    lastReconciled: "2026-12-31T01:43:36Z"
    lastReconciledDuration: 76.279774ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
    totalReconciliations: 1
  - digest: hmac-sha256:0ea10c53fac1f72daac1da0460d3a2fff2a57b1629cac58ce3f45dd1ebcf8473
    firstReconciled: "2026-12-31T01:43:36Z"
    lastReconciled: "2026-12-31T01:43:36Z"
    lastReconciledDuration: 25.21223ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:359d95a9a710d975256c0fe3a134a99784c51265
    totalReconciliations: 1
  inventory:
    entries:
    - id: shop_cache__ConfigMap
      v: v1
  lastAppliedRevision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  lastAttemptedRevision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  lastChangingRun: 83-6dd637e4
  lastFinishedRun: 95-bd78a14f
  lastingHead: sha256:be7d5318267fb683a752366f8fa76faf6d7e96f534b3a0948b16b58bf9400bb1
  observedGeneration: 1
