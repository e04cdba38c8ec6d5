apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sluice
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sluice}
  podMetricsEndpoints:
    - port: http-prom
      # The label namespace is that of the object which a series is about.
      honorLabels: true
