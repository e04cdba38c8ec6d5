# Answers the lookups of charts, and waits for objects to be ready.
# One pod holds about a thousand checks, so it has no autoscaler.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -health
labels:
  - {pairs: {app.kubernetes.io/component: health}, includeSelectors: true}
resources: [../../base/pod]
components: [../../base/serve, ../../base/worker, ../../base/reader]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--stages=lookup,health"}
      - {op: add, path: /spec/replicas, value: 2}
