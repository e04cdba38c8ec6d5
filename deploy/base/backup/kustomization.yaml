# A nightly backup to a volume of its own. An overlay says how the job reaches the store.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [claim.yaml, cronjob.yaml, serviceaccount.yaml]
