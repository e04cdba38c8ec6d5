# Flux's own policies admit other namespaces only to metrics and webhooks. Sluice posts events, and downloads artifacts.
# Where those policies are off, leave this one out: it would be the first to close these pods to others.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-sluice
  namespace: flux-system
spec:
  podSelector:
    matchExpressions:
      - {key: app, operator: In, values: [notification-controller, source-controller, source-watcher]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: sluice-system}
      ports: [{port: 9090}]
