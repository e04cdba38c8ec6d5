apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: cache
spec:
  interval: 10m
  chart:
    spec:
      chart: ./chart
      sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  valuesFrom:
    - {kind: Secret, name: cache, valuesKey: password, targetPath: password}
  values:
    replicas: 3
  postRenderers:
    - kustomize:
        patches:
          - target: {kind: Deployment, name: cache, namespace: shop}
            patch: |
              - {op: add, path: /spec/minReadySeconds, value: 10}
---
apiVersion: v1
kind: Secret
metadata:
  name: cache
stringData:
  password: only-an-example
