# deploy/single, with a nightly backup. See docs/guides/retention.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluice-system
resources: [../../single, ../../base/backup, rbac.yaml]
patches:
  # Only a process in the pod of serve can reach its store, so the job runs the command there.
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: backups, mountPath: /backups}}
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: backups, persistentVolumeClaim: {claimName: sluice-backups}}}
  - target: {kind: CronJob}
    patch: |
      - {op: replace, path: /spec/jobTemplate/spec/template/spec/containers/0/image, value: "registry.k8s.io/kubectl:v1.34.3"}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/args
        value: [exec, deployment/sluice, --, sluice, store, backup, --keep=7, /backups, --data-dir=/var/lib/sluice/data]
