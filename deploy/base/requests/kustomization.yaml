# Has the API server vouch for the names in Sluice's record. See docs/guides/audit.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [policy.yaml]
