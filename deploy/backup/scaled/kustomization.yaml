# deploy/scaled, with a nightly backup. See docs/guides/retention.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice-system
resources: [../../scaled, ../../base/backup]
patches:
  - path: cronjob.yaml
