name: {{ include "web.name" . }}
image: {{ include "web.image" (dict "image" .Values.image "root" $) }}
banner: {{ tpl .Values.banner . }}
conf: {{ tpl (.Files.Get "files/server.conf") . }}
resources: {{ toJson .Values.resources }}
{{- with .Values.ingress }}{{ if .enabled }}
hosts: {{ range .hosts }}{{ . }} {{ end }}
tls: {{ ternary .tls.secret "none" .tls.enabled }}
{{- end }}{{ end }}
{{- $probe := .Values.probe }}
probe: {{ and $probe.enabled (get $probe "path") }}
