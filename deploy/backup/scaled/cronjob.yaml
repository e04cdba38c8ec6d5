apiVersion: batch/v1
kind: CronJob
metadata:
  name: sluice-backup
spec:
  jobTemplate:
    spec:
      template:
        metadata:
          # The NetworkPolicy of NATS admits this label.
          labels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: backup}
        spec:
          automountServiceAccountToken: false
          containers:
            - name: backup
              args:
                - store
                - backup
                - --keep=7
                - /backups
                - --nats=tls://sluice-nats-0.sluice-nats:4222,tls://sluice-nats-1.sluice-nats:4222,tls://sluice-nats-2.sluice-nats:4222
                - --nats-ca-file=/etc/sluice/ca.crt
                - --nats-user=reader
              env:
                - name: SLUICE_NATS_PASSWORD
                  valueFrom:
                    secretKeyRef: {name: sluice-nats-passwords, key: NATS_READER_PASSWORD}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                - {name: access, mountPath: /etc/sluice, readOnly: true}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: sluice-backups}
            - name: access
              secret:
                secretName: sluice-nats-tls
                items: [{key: ca.crt, path: ca.crt}]
