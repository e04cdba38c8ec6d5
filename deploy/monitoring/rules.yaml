apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: sluice
spec:
  groups:
    - name: sluice
      rules:
        - alert: SluiceFailing
          expr: max by (kind, namespace, name) (sluice_failing) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} fails"
            description: "Run: sluice status {{ $labels.kind }}/{{ $labels.namespace }}/{{ $labels.name }}"
        - alert: SluiceDeletionsHeld
          expr: max by (kind, namespace, name) (sluice_deletions_held) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} holds {{ $value }} deletions"
            description: "Run: sluice status {{ $labels.kind }}/{{ $labels.namespace }}/{{ $labels.name }}"
        - alert: SluiceRollbackLasts
          expr: max by (kind, namespace, name) (sluice_rolled_back) == 1
          for: 24h
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has been rolled back for a day"
            description: "Run: sluice status {{ $labels.kind }}/{{ $labels.namespace }}/{{ $labels.name }}"
        - alert: SluiceWarnings
          expr: max by (kind, namespace, name) (sluice_warnings) > 0
          for: 24h
          labels: {severity: info}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has {{ $value }} warnings"
            description: "Run: kubectl -n {{ $labels.namespace }} describe {{ $labels.kind }} {{ $labels.name }}"
        - alert: SluiceNoController
          expr: absent(gotk_suspend_status)
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: "No Sluice controller is leading, or Prometheus cannot scrape it"
            description: "Run: sluice status"
        - alert: SluiceNATSDown
          expr: min(sluice_nats_up) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "A Sluice process cannot reach NATS"
            description: "Run: kubectl -n sluice-system get pods"
        - alert: SluiceStageBehind
          expr: max by (stage) (min_over_time(sluice_queue_depth[10m])) > 0
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: "The queue of the stage {{ $labels.stage }} does not empty"
            description: "Run: kubectl -n sluice-system get pods"
        - alert: SluiceStoreFilling
          expr: max(sluice_store_bytes) / max(sluice_store_bound_bytes) > 0.8
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "Sluice's store is at {{ $value | humanizePercentage }} of its bound"
            description: "Give it more room, or keep fewer runs. See docs/guides/retention.md."
        - alert: SluiceStoreFull
          expr: max(sluice_store_full) == 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "Sluice's store is full, and no run can start"
            description: "Give it more room, or keep fewer runs. See docs/guides/retention.md."
        # These two series come from kube-state-metrics, and only if there is such a CronJob.
        - alert: SluiceBackupMissed
          expr: time() - max({__name__=~"kube_cronjob_(created|status_last_successful_time)", cronjob="sluice-backup"}) > 2 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "Sluice's store has had no backup for two days"
            description: "Run: kubectl -n sluice-system describe cronjob sluice-backup"
