apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-backup
