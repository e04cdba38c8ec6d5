# For the Prometheus Operator, and for a Grafana that loads ConfigMaps by label. See docs/guides/monitoring.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice-system
resources: [podmonitor.yaml, rules.yaml]
configMapGenerator:
  - name: sluice-dashboard
    files: [sluice.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
