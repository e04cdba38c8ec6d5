apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmChart
metadata:
  creationTimestamp: "2026-12-31T01:43:37Z"
  generation: 1
  labels:
    helm.toolkit.fluxcd.io/name: till
    helm.toolkit.fluxcd.io/namespace: shop
  name: shop-till
  namespace: shop
  resourceVersion: "382"
  uid: b6b979ea-39fc-47c2-8765-4ba7ee1a079f
spec:
  chart: shop
  interval: 1h0m0s
  reconcileStrategy: ChartVersion
  sourceRef:
    kind: HelmRepository
    name: charts
  version: 1.x
status:
  artifact:
    digest: sha256:226368b318968455382f85efa3b5cdab1bce361c6b23ac29188ea7389d72b9e1
    lastUpdateTime: "2026-12-31T01:43:37Z"
    path: helmchart/shop/shop-till/226368b318968455382f85efa3b5cdab1bce361c6b23ac29188ea7389d72b9e1.tgz
    revision: 1.1.0
    size: 420
    url: ""
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:37Z"
    message: pulled 'shop' chart with version '1.1.0'
    observedGeneration: 1
    reason: ChartPullSucceeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-31T01:43:37Z"
    message: pulled 'shop' chart with version '1.1.0'
    observedGeneration: 1
    reason: ChartPullSucceeded
    status: "True"
    type: ArtifactInStorage
  observedChartName: shop
  observedGeneration: 1
  observedSourceArtifactRevision: sha256:e7ada4b3aaf4452e8307e5f9cbe5e3937c70f614e33605de381b31b68e0e8687
