apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  annotations:
    reconcile.fluxcd.io/requestedAt: syzlenulreo3s3zwnjqgmp7l6i
  creationTimestamp: "2026-12-31T01:43:37Z"
  generation: 1
  name: charts
  namespace: shop
  resourceVersion: "380"
  uid: 5fc568e7-930f-48e7-b5c8-19bdc8e4c870
spec:
  interval: 1h
  provider: generic
  url: http://127.0.0.1:40945
status:
  artifact:
    digest: sha256:e7ada4b3aaf4452e8307e5f9cbe5e3937c70f614e33605de381b31b68e0e8687
    lastUpdateTime: "2026-12-31T01:43:37Z"
    path: helmrepository/shop/charts/index-e7ada4b3aaf4452e8307e5f9cbe5e3937c70f614e33605de381b31b68e0e8687.yaml
    revision: sha256:e7ada4b3aaf4452e8307e5f9cbe5e3937c70f614e33605de381b31b68e0e8687
    size: 446
    url: ""
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:37Z"
    message: 'stored artifact: revision ''sha256:e7ada4b3aaf4452e8307e5f9cbe5e3937c70f614e33605de381b31b68e0e8687'''
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-31T01:43:37Z"
    message: 'stored artifact: revision ''sha256:e7ada4b3aaf4452e8307e5f9cbe5e3937c70f614e33605de381b31b68e0e8687'''
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: ArtifactInStorage
  lastHandledReconcileAt: syzlenulreo3s3zwnjqgmp7l6i
  observedGeneration: 1
