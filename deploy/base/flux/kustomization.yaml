# For a cluster in which Flux's other controllers stay, with Flux's network policies.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [networkpolicy.yaml]
patches:
  - target: {kind: Deployment, name: sluice|sluice-watch}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--events-addr=http://notification-controller.flux-system.svc/"}
