# For promtool test rules. Each rule is tried before it is due, when it is, and after the cause has gone.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  # Another replica takes over halfway.
  - interval: 1m
    input_series:
      - {series: 'sluice_failing{kind="Kustomization", namespace="shop", name="apps", pod="a"}', values: 1x9 stale}
      - {series: 'sluice_failing{kind="Kustomization", namespace="shop", name="apps", pod="b"}', values: _x10 1x10 stale}
    alert_rule_test:
      - {alertname: SluiceFailing, eval_time: 14m}
      - {alertname: SluiceFailing, eval_time: 22m}
      - alertname: SluiceFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {kind: Kustomization, namespace: shop, name: apps, severity: warning}
            exp_annotations:
              summary: "Kustomization shop/apps fails"
              description: "Run: sluice status Kustomization/shop/apps"
  - interval: 1m
    input_series:
      - {series: 'sluice_deletions_held{kind="Kustomization", namespace="shop", name="apps"}', values: 8x70 stale}
    alert_rule_test:
      - {alertname: SluiceDeletionsHeld, eval_time: 59m}
      - {alertname: SluiceDeletionsHeld, eval_time: 72m}
      - alertname: SluiceDeletionsHeld
        eval_time: 61m
        exp_alerts:
          - exp_labels: {kind: Kustomization, namespace: shop, name: apps, severity: warning}
            exp_annotations:
              summary: "Kustomization shop/apps holds 8 deletions"
              description: "Run: sluice status Kustomization/shop/apps"
  - interval: 1m
    input_series:
      - {series: 'sluice_rolled_back{kind="Kustomization", namespace="shop", name="apps"}', values: 1x1450 stale}
    alert_rule_test:
      - {alertname: SluiceRollbackLasts, eval_time: 23h}
      - {alertname: SluiceRollbackLasts, eval_time: 25h}
      - alertname: SluiceRollbackLasts
        eval_time: 1441m
        exp_alerts:
          - exp_labels: {kind: Kustomization, namespace: shop, name: apps, severity: warning}
            exp_annotations:
              summary: "Kustomization shop/apps has been rolled back for a day"
              description: "Run: sluice status Kustomization/shop/apps"
  - interval: 1m
    input_series:
      - {series: 'sluice_warnings{kind="Kustomization", namespace="shop", name="apps"}', values: 2x1450 stale}
    alert_rule_test:
      - {alertname: SluiceWarnings, eval_time: 23h}
      - {alertname: SluiceWarnings, eval_time: 25h}
      - alertname: SluiceWarnings
        eval_time: 1441m
        exp_alerts:
          - exp_labels: {kind: Kustomization, namespace: shop, name: apps, severity: info}
            exp_annotations:
              summary: "Kustomization shop/apps has 2 warnings"
              description: "Run: kubectl -n shop describe Kustomization apps"
  - interval: 1m
    input_series:
      - {series: 'gotk_suspend_status{kind="Kustomization", namespace="shop", name="apps"}', values: 0x4 stale _x14 0x5}
    alert_rule_test:
      - {alertname: SluiceNoController, eval_time: 12m}
      - {alertname: SluiceNoController, eval_time: 21m}
      - alertname: SluiceNoController
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Sluice controller is leading, or Prometheus cannot scrape it"
              description: "Run: sluice status"
  - interval: 1m
    input_series:
      - {series: 'sluice_nats_up{pod="a"}', values: 1x10}
      - {series: 'sluice_nats_up{pod="b"}', values: 1 0 1 0 0 0 0 1 1}
    alert_rule_test:
      - {alertname: SluiceNATSDown, eval_time: 2m}
      - {alertname: SluiceNATSDown, eval_time: 7m}
      - alertname: SluiceNATSDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A Sluice process cannot reach NATS"
              description: "Run: kubectl -n sluice-system get pods"
  - interval: 1m
    input_series:
      - {series: 'sluice_queue_depth{stage="apply"}', values: 3x30 0x10}
      - {series: 'sluice_queue_depth{stage="build"}', values: 9x4 0 9x4 0 9x4 0 9x4 0 9x4 0 9x4 0}
    alert_rule_test:
      - {alertname: SluiceStageBehind, eval_time: 19m}
      - {alertname: SluiceStageBehind, eval_time: 32m}
      - alertname: SluiceStageBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {stage: apply, severity: warning}
            exp_annotations:
              summary: "The queue of the stage apply does not empty"
              description: "Run: kubectl -n sluice-system get pods"
  - interval: 1m
    input_series:
      - {series: 'sluice_store_bytes', values: 70x9 90x40 60x5}
      - {series: 'sluice_store_bound_bytes', values: 100x60}
    alert_rule_test:
      - {alertname: SluiceStoreFilling, eval_time: 35m}
      - {alertname: SluiceStoreFilling, eval_time: 52m}
      - alertname: SluiceStoreFilling
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Sluice's store is at 90% of its bound"
              description: "Give it more room, or keep fewer runs. See docs/guides/retention.md."
  - interval: 1m
    input_series:
      - {series: 'sluice_store_full', values: 0 1 1 1 1 0}
    alert_rule_test:
      - {alertname: SluiceStoreFull, eval_time: 2m}
      - {alertname: SluiceStoreFull, eval_time: 5m}
      - alertname: SluiceStoreFull
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Sluice's store is full, and no run can start"
              description: "Give it more room, or keep fewer runs. See docs/guides/retention.md."
  # The first backup succeeds after 50 hours.
  - interval: 4m
    input_series:
      - {series: 'kube_cronjob_created{cronjob="sluice-backup"}', values: 0x800}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="sluice-backup"}', values: _x750 180000x50}
    alert_rule_test:
      - {alertname: SluiceBackupMissed, eval_time: 47h}
      - {alertname: SluiceBackupMissed, eval_time: 51h}
      - alertname: SluiceBackupMissed
        eval_time: 2960m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Sluice's store has had no backup for two days"
              description: "Run: kubectl -n sluice-system describe cronjob sluice-backup"
