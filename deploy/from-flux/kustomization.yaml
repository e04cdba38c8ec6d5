# deploy/single, beside Flux's notification-controller. See docs/start/from-flux.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../single]
components: [../base/flux]
