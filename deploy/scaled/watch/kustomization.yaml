# Starts runs and writes status. One replica holds the lease, and the other stands by.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -watch
labels:
  - {pairs: {app.kubernetes.io/component: watch}, includeSelectors: true}
resources: [../../base/pod, rbac.yaml]
components: [../../base/serve, ../../base/worker, ../../base/watcher, ../../base/reader]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--stages=watch"}
      # Half of a NATS server's volume, which NATS does not tell its clients.
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--keep-bytes=10Gi"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--storage-adv-addr=sluice-watch.$(RUNTIME_NAMESPACE).svc:9090"}
  - path: deployment.yaml
