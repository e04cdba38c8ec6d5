apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sluice-backups
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes: [ReadWriteOnce]
  # Room for seven backups and an eighth in the making, of a store of 5 GiB.
  resources:
    requests: {storage: 40Gi}
