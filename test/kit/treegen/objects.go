package treegen

import (
	"fmt"
	"slices"
	"strings"
)

// object is what a later patch or reference needs to know of one.
type object struct {
	apiVersion, kind, namespace, name string
	generated                         bool
}

func (o object) header() string {
	header := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n", o.apiVersion, o.kind, o.name)
	if o.namespace != "" {
		header += "  namespace: " + o.namespace + "\n"
	}
	return header
}

// text returns a YAML string, as a person might have written it.
func (g *generator) text() string {
	return pick(g, "plain", `"1.10"`, `"on"`, `'0755'`, `"null"`, `""`, `'a: b'`, `"1e3"`, "é→ü", `"two\nlines"`,
		"${region}", "${absent:=fallback}", `"${replicas}x"`, "$${escaped}", "$(SERVICE)", strings.Repeat("long ", 30)+"line")
}

// scalar returns a value whose type depends on who parses it.
func (g *generator) scalar() string {
	return pick(g, g.text(), "1.10", "on", "no", "0755", "0o17", "0x1F", "null", "~", "1e3", "1_000", "1.0", "-0", "12:30:45",
		"2024-01-02", "9007199254740993", "!!str 5", "[]", "{}", "${replicas}", "[1.10, yes, null]")
}

// reference names an object of kind if the level has one, and else one that is missing.
func (l *level) reference(kind string) string {
	if found, ok := l.any(kind); ok {
		return found.name
	}
	return "elsewhere"
}

// any picks an object of one of kinds, or of any kind.
func (l *level) any(kinds ...string) (object, bool) {
	matching := slices.DeleteFunc(slices.Clone(l.objects), func(o object) bool { return len(kinds) > 0 && !slices.Contains(kinds, o.kind) })
	if len(matching) == 0 {
		return object{}, false
	}
	return pick(l.generator, matching...), true
}

// document adds an object to the level, and returns its YAML.
func (l *level) document() string {
	shape := pick(l.generator, shapes()...)
	o := object{apiVersion: shape.apiVersion, kind: shape.kind, name: l.name(strings.ToLower(shape.kind))}
	if shape.namespaced {
		o.namespace = sometimes(l.generator, 15, "team")
	}
	metadata := fmt.Sprintf("  labels:\n    tier: %s\n", pick(l.generator, "web", "db")) + pick(l.generator,
		"", "", "", "", "  annotations: {}\n", "  creationTimestamp: null\n",
		"  annotations:\n    note: "+l.text()+" # why\n",
		"  annotations:\n    loose: "+pick(l.generator, "1.10", "true", "0755", "null")+"\n",
		"  annotations:\n    kustomize.toolkit.fluxcd.io/substitute: disabled\n",
		sometimes(l.generator, 30, "  annotations:\n    config.kubernetes.io/local-config: \"true\"\n"))
	body := strings.NewReplacer(
		"<name>", o.name, "<config>", l.reference("ConfigMap"), "<secret>", l.reference("Secret"),
		"<account>", l.reference("ServiceAccount"), "<deployment>", l.reference("Deployment"),
		"<image>", l.image()+pick(l.generator, "", ":1.10", ":v2@sha256:abc"),
		"<text>", l.text(), "<scalar>", l.scalar(), "<other>", l.scalar(),
	).Replace(shape.body)
	l.objects = append(l.objects, o)
	return o.header() + metadata + body
}

func (g *generator) image() string { return pick(g, "nginx", "example.com:5000/team/app", "redis") }

type shape struct {
	apiVersion, kind string
	namespaced       bool
	body             string
}

func shapes() []shape {
	deployment := shape{"apps/v1", "Deployment", true, deploymentBody}
	widget := shape{"example.com/v1", "Widget", true, widgetBody}
	return []shape{
		deployment, deployment, deployment, widget, widget,
		{"v1", "ConfigMap", true, "data:\n  first: <text>\n  script: |\n    echo $HOME\n\n    exit 0\n"},
		{"v1", "Secret", true, "stringData:\n  first: <text>\n"},
		{"v1", "Service", true, "spec:\n  selector: {app: <deployment>}\n  ports:\n  - {name: http, port: 80}\n"},
		{"v1", "ServiceAccount", true, ""},
		{"batch/v1", "CronJob", true, cronJobBody},
		{"autoscaling/v2", "HorizontalPodAutoscaler", true, "spec:\n  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: <deployment>}\n"},
		{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", false, bindingBody},
	}
}

const deploymentBody = `spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app: <name>
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: <account>
      containers:
      - name: app
        image: <image>
        args: [--serve, "$(SERVICE)"]
        env:
        - name: FIRST
          value: <text>
        - name: TOKEN
          valueFrom:
            secretKeyRef: {name: <secret>, key: first}
        envFrom:
        - configMapRef:
            name: <config>
      - name: sidecar
        image: redis:7
      volumes:
      - name: config
        configMap: {name: <config>, defaultMode: 0755}
`

const widgetBody = `spec:
  configName: <config>
  defaults: &defaults
    version: <scalar>
    image: <image>
  merged:
    <<: *defaults
    extra: <other>
  items:
  - name: a
    value: <other>
  folded: >-
    one
    line
`

const cronJobBody = `spec:
  schedule: "*/5 * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          containers:
          - name: job
            image: <image>
            envFrom:
            - secretRef: {name: <secret>}
`

const bindingBody = `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects:
- {kind: ServiceAccount, name: <account>}
- {kind: ServiceAccount, name: default, namespace: other}
`
