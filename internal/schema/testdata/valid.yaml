apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [size, limit]
              x-kubernetes-validations: [{rule: self.size <= self.limit, message: size must not exceed limit}]
              properties:
                size: {type: integer, minimum: 0}
                limit: {type: integer, default: 5}
                shade: {type: string, enum: [red, green]}
                every: {type: string, pattern: '^\d+[smh]$'}
                port: {x-kubernetes-int-or-string: true}
                tags: {type: array, minItems: 1, items: {type: string, maxLength: 8}}
                limits: {type: object, additionalProperties: {type: integer}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: a, namespace: default}
spec: {size: 3, limit: 4, shade: red, every: 5m, port: http, tags: [a], limits: {cpu: 1}, free: {any: {thing: 1}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: a, namespace: default, labels: {app: web}, annotations: {note: text}}
spec:
  replicas: 2
  strategy: {type: Recreate}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{key: spot, operator: Exists, effect: NoSchedule}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: conf, configMap: {name: conf, items: [{key: a, path: b}]}}]
      containers:
        - name: web
          image: web
          imagePullPolicy: Always
          args: [serve]
          ports: [{name: http, containerPort: 80, protocol: TCP}]
          env: [{name: A, value: b}, {name: B, valueFrom: {secretKeyRef: {name: c, key: d}}}]
          resources: {limits: {memory: 1Gi}, requests: {cpu: 100m}}
          readinessProbe: {httpGet: {path: /, port: http, scheme: HTTP}}
          volumeMounts: [{name: data, mountPath: /data}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: a, namespace: default}
spec:
  serviceName: db
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db, volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: a, namespace: default}
spec:
  schedule: 0 * * * *
  concurrencyPolicy: Forbid
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}
---
apiVersion: v1
kind: Service
metadata: {name: a, namespace: default}
spec: {type: ClusterIP, selector: {app: web}, ports: [{name: http, port: 80, targetPort: http}, {name: admin, port: 81}]}
---
apiVersion: v1
kind: Secret
metadata: {name: a, namespace: default}
data: {token: YQ==}
stringData: {user: b}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: a, namespace: default}
spec:
  rules: [{host: example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: a, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: web, namespace: default}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: a, namespace: default}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, minReplicas: 1, maxReplicas: 3}
