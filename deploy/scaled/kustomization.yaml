# Three NATS servers, and a Deployment for each role. docs/start/install.md names the Secrets that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice-system
resources: [../base/namespace, ../base/requests, nats, watch, fetch, render, apply, health]
