apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  annotations:
    reconcile.fluxcd.io/requestedAt: zxfr7qy5z4z5jhqxmn64njsuuy
  creationTimestamp: "2026-12-31T01:43:35Z"
  generation: 1
  name: repo
  namespace: shop
  resourceVersion: "332"
  uid: 26307cbb-421b-416c-b786-6e97e465115b
spec:
  interval: 1h
  ref:
    branch: main
  timeout: 60s
  url: http://127.0.0.1:40281/shop.git
status:
  artifact:
    digest: sha256:78a397e1943b03eb3f18451346104608613680b2ebf7d0239a1b9c1cc1ef1dd9
    lastUpdateTime: "2026-12-31T01:43:36Z"
    path: gitrepository/shop/repo/78a397e1943b03eb3f18451346104608613680b2ebf7d0239a1b9c1cc1ef1dd9.tar.gz
    revision: main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230
    size: 1546
    url: ""
  conditions:
  - lastTransitionTime: "2026-12-31T01:43:36Z"
    message: stored artifact for revision 'main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230'
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-31T01:43:35Z"
    message: stored artifact for revision 'main@sha1:e343c978f30006fa17facbc3dc5ebffa57c4a230'
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: ArtifactInStorage
  lastHandledReconcileAt: zxfr7qy5z4z5jhqxmn64njsuuy
  observedGeneration: 1
