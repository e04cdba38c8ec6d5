{{- define "web.name" }}{{ .Values.nameOverride | default .Chart.Name }}{{ end }}
{{- define "web.image" }}{{ .image.repository }}:{{ .image.tag | default .root.Chart.Version }}{{ end }}
