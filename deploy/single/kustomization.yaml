# All of Sluice in one pod, with its log on a volume. See docs/start/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice-system
resources: [../base/namespace, ../base/pod, ../base/requests, claim.yaml]
components: [../base/serve, ../base/watcher, ../base/admin]
patches:
  # One process at a time can have the folder. It makes the folder itself, for its owner only.
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/replicas, value: 1}
      - {op: add, path: /spec/strategy, value: {type: Recreate}}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --data-dir=/var/lib/sluice/data}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--storage-adv-addr=sluice.$(RUNTIME_NAMESPACE).svc:9090"}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: data, mountPath: /var/lib/sluice}}
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: data, persistentVolumeClaim: {claimName: sluice}}}
