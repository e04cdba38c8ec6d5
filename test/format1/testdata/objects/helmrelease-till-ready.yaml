apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  creationTimestamp: "2026-12-31T01:43:37Z"
  finalizers:
  - finalizers.fluxcd.io
  generation: 1
  name: till
  namespace: shop
  resourceVersion: "393"
  uid: c8a8e3dd-0db0-4141-86c6-d73b08c56f14
spec:
  chart:
    spec:
      chart: shop
      reconcileStrategy: ChartVersion
      sourceRef:
        kind: HelmRepository
        name: charts
      version: 1.x
  interval: 1h
  postRenderers:
  - kustomize:
      patches:
      - patch: '- {op: add, path: /data/patched, value: "yes"}'
        target:
          kind: ConfigMap
  valuesFrom:
  - kind: ConfigMap
    name: settings
    valuesKey: value
status:
  admittedRun: 131-9cae93c6
  chainHead: sha256:174b8b6bf783c36375498b205e06cf3a0584795dbfaf08418422fce318e6d30d
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:37Z"
    message: Helm upgrade succeeded for release shop/till.v2 with chart shop@1.1.0
    observedGeneration: 1
    reason: UpgradeSucceeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-31T01:43:37Z"
    message: Health check passed
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Healthy
  - lastTransitionTime: "2026-12-31T01:43:37Z"
    message: Helm upgrade succeeded for release shop/till.v2 with chart shop@1.1.0
    observedGeneration: 1
    reason: UpgradeSucceeded
    status: "True"
    type: Released
  helmChart: shop/shop-till
  history:
  - action: upgrade
    apiVersion: v2
    chartName: shop
    chartVersion: 1.1.0
    configDigest: sha256:059db4b0ef251c8e1e5df1372d85fbc0770394c6a21910d4a41928e2468af873
    digest: sha256:9a09ea23115c20b82360ffa2da3e8db522e4156638b17e83dac57a9f6e770e42
    firstDeployed: "2026-12-31T01:43:37Z"
    lastDeployed: "2026-12-31T01:43:37Z"
    name: till
    namespace: shop
    status: deployed
    version: 2
  - action: install
    apiVersion: v2
    chartName: shop
    chartVersion: 1.0.0
    configDigest: sha256:059db4b0ef251c8e1e5df1372d85fbc0770394c6a21910d4a41928e2468af873
    digest: sha256:8d5f863e97c734bb4ec41ae18341517d3ca47e64a3fc11b8f39fe203cc181d40
    firstDeployed: "2026-12-31T01:43:37Z"
    lastDeployed: "2026-12-31T01:43:37Z"
    name: till
    namespace: shop
    status: superseded
    version: 1
  inventory:
    entries:
    - id: shop_session__Secret
      v: v1
    - id: shop_till__ConfigMap
      v: v1
  lastAttemptedConfigDigest: sha256:059db4b0ef251c8e1e5df1372d85fbc0770394c6a21910d4a41928e2468af873
  lastAttemptedGeneration: 1
  lastAttemptedReleaseAction: upgrade
  lastAttemptedReleaseActionDuration: 196.072467ms
  lastAttemptedRevision: 1.1.0
  lastFinishedRun: 131-9cae93c6
  lastReleasingRun: 131-9cae93c6
  lastingHead: sha256:174b8b6bf783c36375498b205e06cf3a0584795dbfaf08418422fce318e6d30d
  observedGeneration: 1
  observedPostRenderersDigest: sha256:a524a22a82924d0cedc19fd26fc5698b3bddfe70e507c8511e09bd8e7480a9f7
  storageNamespace: shop
