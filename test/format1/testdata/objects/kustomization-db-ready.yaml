apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  creationTimestamp: "2026-12-31T01:43:36Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 3
  name: db
  namespace: shop
  resourceVersion: "422"
  uid: c6a42798-652d-4d88-be8e-a11df44b496d
spec:
  decryption:
    provider: sops
    secretRef:
      name: sops
  dependsOn:
  - name: app
  force: false
  interval: 1h
  path: ./db
  prune: true
  sourceRef:
    kind: GitRepository
    name: repo
  targetNamespace: shop
status:
  admittedRun: 203-7c145f4c
  chainHead: sha256:196026df44174314033fc9c67a36faa34dba853d0a844bc0b959c796f0056b27
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:44Z"
    message: 'Applied revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230'
    observedGeneration: 3
    reason: ReconciliationSucceeded
    status: "True"
    type: Ready
  history:
  - digest: hmac-sha256:b4d5aa22a1c268c42975dc8b773870c757ca0d5942c9ea06800ce8f77b7271c5
    firstReconciled: "2026-12-31T01:43:36Z"
    lastReconciled: "2026-12-31T01:43:44Z"
    lastReconciledDuration: 49.249885ms
    lastReconciledStatus: ReconciliationSucceeded
    metadata:
      revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
    totalReconciliations: 10
  inventory:
    entries:
    - id: shop_db__Secret
      v: v1
  lastAppliedRevision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  lastAttemptedRevision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
  lastChangingRun: 33-5d3555c3
  lastFinishedRun: 203-7c145f4c
  lastingHead: sha256:196026df44174314033fc9c67a36faa34dba853d0a844bc0b959c796f0056b27
  observedGeneration: 3
