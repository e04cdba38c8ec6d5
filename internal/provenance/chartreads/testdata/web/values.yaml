nameOverride: ""
stale: 1
image: {repository: web, tag: "1", stale: true}
banner: "{{ .Values.greeting }}"
greeting: hello
port: 80
ingress: {enabled: false, hosts: [example.com], tls: {enabled: false, secret: tls}}
resources: {limits: {cpu: 1}}
probe: {enabled: true, path: /ready}
