apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: platform
  namespace: flux-system
spec:
  interval: 10m
  prune: true
  path: ./platform
  sourceRef: {kind: GitRepository, name: flux-system}
  patches:
    - recursive: true
      charts: true
      target: {kind: Deployment}
      patch: |
        - {op: add, path: /spec/template/spec/priorityClassName, value: shop}
