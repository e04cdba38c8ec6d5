# For a cluster of a Fleet that its hub cannot reach. docs/start/install.md names the Secret that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice-system
nameSuffix: -agent
labels:
  - {pairs: {app.kubernetes.io/component: agent}, includeSelectors: true}
resources: [../base/namespace, ../base/pod]
components: [../base/admin]
patches:
  - path: deployment.yaml
