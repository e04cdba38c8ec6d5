package e2e

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"github.com/getsops/sops/v3/keys"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
)

// canaryPath is a Kustomization, for the folder of its name, that secrets pass through.
//
// In its texts, <x> is a canary and <x:64> the same in base64, and ${x} is a
// variable whose canary comes from a Secret. A file with .sops. in its name is encrypted.
type canaryPath struct {
	name  string
	files files
	spec  []string
	// fails is a part of the error that it ends with.
	fails string
	// child is a Kustomization that this one renders, and that ends so in its place.
	child string
	// shown are the objects to ask explain and blame about.
	shown []string
}

const (
	fromVariables = "postBuild: {substituteFrom: [{kind: Secret, name: variables}]}"
	// echoing makes the API server quote an object's data, in a refusal or in a warning.
	echoing = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
		matchConstraints: {objectSelector: {matchLabels: {echo: %[1]s}}, resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [CREATE, UPDATE]}]},
		validations: [{expression: "!has(object.data)", messageExpression: "'echo ' + object.data.value"}]}}`
	echoingBinding = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [%[2]s]}}"
)

func core(kind, name, rest string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {namespace: NS, name: %s}\n%s\n", kind, name, rest)
}

func serviceOfType(name, serviceType string) string {
	return core("Service", name, "spec:\n  ports: [{port: 80}]\n  type: "+serviceType)
}

func childFor(name string, spec ...string) string {
	return strings.Replace(kustomization(name, spec...), "./"+name, "./"+strings.TrimSuffix(name, "-child")+"/below", 1)
}

func workingCanaryPaths() []canaryPath {
	return []canaryPath{
		{name: "sops", shown: []string{"Secret/sops-secret", "ConfigMap/sops-patched", "Secret/sops-made"}, spec: []string{decryption}, files: files{
			"kustomization.yaml": "namespace: NS\nresources: [secret.sops.yaml, map.sops.yaml, patched.yaml]\npatches: [{path: patch.sops.yaml}]\n" +
				"secretGenerator: [{name: sops-made, envs: [pairs.sops.env], files: [file.sops.json]}]",
			"secret.sops.yaml": core("Secret", "sops-secret", "stringData: {a: <stringData>}\ndata: {b: <data:64>}"),
			"map.sops.yaml":    core("ConfigMap", "sops-map", "data: {value: <map>}"),
			"patched.yaml":     configMap("sops-patched", "plain"),
			"patch.sops.yaml":  core("ConfigMap", "sops-patched", "data: {value: <patch>}"),
			"pairs.sops.env":   "A=<env>\n",
			"file.sops.json":   `{"a": "<file>"}`,
		}},
		{name: "plain", shown: []string{"Secret/plain", "ConfigMap/copy"}, spec: []string{"patches:", `- {target: {kind: Secret, name: plain}, patch: "- {op: add, path: /stringData/c, value: <patch>}"}`}, files: files{
			"kustomization.yaml": "namespace: NS\nresources: [secret.yaml, copy.yaml]\nsecretGenerator: [{name: made, literals: [a=<literal>], envs: [pairs.env], files: [file]}]\n" +
				"replacements: [{source: {kind: Secret, name: plain, fieldPath: stringData.a}, targets: [{select: {name: copy}, fieldPaths: [data.value]}]}]",
			"secret.yaml": core("Secret", "plain, labels: {echo: warn}", "stringData: {a: <stringData>, value: <warned>}\ndata: {b: <data:64>}"),
			"copy.yaml":   configMap("copy", "none"),
			"pairs.env":   "b=<env>\n", "file": "<file>",
		}},
		{name: "substituted", shown: []string{"ConfigMap/values"}, spec: []string{fromVariables, "wait: true", "patches:", `- {target: {name: values}, patch: "- {op: add, path: /data/patched, value: '${patch}'}"}`}, files: files{
			"values.yaml": core("ConfigMap", "values", "data:\n  value: a ${value} b\n  upper: ${upper^^}\n  ${key}: x"),
			"named.yaml":  core("ConfigMap", `"a-${name}"`, "data: {value: x}"),
		}},
		{name: "parent", shown: []string{"Kustomization/parent-child", "ConfigMap/below"}, spec: []string{fromVariables}, child: "parent-child", files: files{
			"kustomization.yaml": "resources: [child.yaml]",
			"child.yaml": childFor("parent-child", `postBuild: {substitute: {handed: "${variable}"}}`, `commonMetadata: {annotations: {note: "${metadata}"}}`, "patches:",
				`- {target: {name: below}, patch: "- {op: add, path: /data/patched, value: ${patch}}"}`, `- {target: {name: "${target}"}, patch: "- {op: remove, path: /data}"}`),
			"below/a.yaml": configMap("below", "${handed}"),
		}},
		{name: "handing", shown: []string{"Kustomization/handing-child"}, child: "handing-child", files: files{
			"kustomization.yaml": "resources: [child.yaml]",
			"child.yaml": childFor("handing-child", "patches:", `- {target: {kind: Secret, name: handed}, patch: "- {op: add, path: /data/a, value: <kind:64>}"}`,
				`- {target: {kind: "Sec.*"}, patch: "- {op: add, path: /data/b, value: <pattern:64>}"}`, `- {target: {name: handed}, patch: "- {op: add, path: /data/c, value: <name:64>}"}`,
				`- patch: "{apiVersion: v1, data: {d: <sorted:64>}, kind: Secret, metadata: {name: handed, namespace: NS}}"`),
			"below/a.yaml": core("Secret", "handed", "data: {value: eA==}"),
		}},
		{name: "live", spec: []string{fromVariables, "patches:",
			`- {live: true, target: {kind: Secret, namespace: NS, name: theirs}, patch: "- {op: replace, path: /data/value, value: <data:64>}"}`,
			`- {live: true, target: {kind: ConfigMap, namespace: NS, name: theirs}, patch: "- {op: replace, path: /data/value, value: '${value}'}"}`,
		}, files: files{"a.yaml": configMap("live", "1")}},
	}
}

func failingCanaryPaths() []canaryPath {
	secret := func(name string) string { return core("Secret", name, "stringData: {value: <held>}") }
	patching := func(patch string) []string {
		return []string{"patches:", fmt.Sprintf("- {target: {kind: Secret}, patch: %q}", patch)}
	}
	return []canaryPath{
		{name: "bad-yaml", fails: "a.yaml", files: files{"a.yaml": core("Secret", "a", "stringData:\n  a: <before>\n  b: *<anchor>")}},
		{name: "bad-tag", fails: "a.yaml", files: files{"a.yaml": core("Secret", "a", "stringData: {a: !!int <tagged>}")}},
		{name: "no-name", fails: "a.yaml", files: files{"a.yaml": "apiVersion: v1\nkind: Secret\nstringData: {a: <held>}"}},
		{name: "bad-key", fails: "a.yaml", files: files{"a.yaml": core("Secret", "a", "stringData: {a: {{<braced>}}}")}},
		{name: "bad-literal", fails: "secretGenerator", files: files{"kustomization.yaml": "secretGenerator: [{name: a, literals: [a=<good>, <bad>]}]"}},
		{name: "twice-literal", fails: "secretGenerator", files: files{"kustomization.yaml": "secretGenerator: [{name: a, literals: [a=<first>, a=<second>]}]"}},
		{name: "bad-merge", fails: "secretGenerator", files: files{"kustomization.yaml": "secretGenerator: [{name: a, behavior: merge, literals: [a=<literal>]}]"}},
		{name: "bad-env", fails: "secretGenerator", files: files{"kustomization.yaml": "secretGenerator: [{name: a, envs: [a.env]}]", "a.env": "a=<line>\xff\n"}},
		{name: "bad-patch", fails: "spec.patches[0]", spec: patching("- {op: add, path: /stringData/a, value: <patch>\n- ]"), files: files{"a.yaml": secret("a")}},
		{name: "failing-test", fails: "spec.patches[0]", spec: patching("- {op: test, path: /stringData/value, value: <patch>}"), files: files{"a.yaml": secret("a")}},
		{name: "bad-shape", fails: "spec.patches[0]", spec: patching("{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {value: [<patch>]}}"), files: files{"a.yaml": secret("a")}},
		{name: "lost-patch", fails: "patches[0]", files: files{
			"kustomization.yaml": "resources: [a.yaml]\npatches: [{path: patch.yaml}]", "a.yaml": secret("a"), "patch.yaml": core("Secret", "b", "stringData: {value: <patch>}"),
		}},
		{name: "bad-replacement", fails: "replacements", files: files{
			"kustomization.yaml": "resources: [a.yaml]\nreplacements: [{source: {kind: Secret, fieldPath: stringData.value, options: {delimiter: /, index: 3}}, targets: [{select: {kind: Secret}, fieldPaths: [type]}]}]",
			"a.yaml":             secret("a"),
		}},
		{name: "sops-patch", fails: "patches[0]", spec: []string{decryption}, files: files{
			"kustomization.yaml": "resources: [a.yaml]\npatches: [{path: patch.sops.yaml}]",
			"a.yaml":             configMap("a", "1"), "patch.sops.yaml": core("ConfigMap", "a", "data: {value: [<patch>]}"),
		}},
		{name: "sops-refused", fails: "Unsupported value", spec: []string{decryption}, files: files{"a.sops.yaml": serviceOfType("a", "<type>")}},
		{name: "sops-echoed", fails: "denied request, in words that may quote", spec: []string{decryption}, files: files{"a.sops.yaml": core("Secret", "a, labels: {echo: deny}", "stringData: {value: <value>}")}},
		{name: "echoed", fails: "denied request, in words that may quote", files: files{"a.yaml": secret("a, labels: {echo: deny}")}},
		{name: "mistyped", fails: "Secret/NS/a", files: files{"a.yaml": core("Secret", "a", "stringData: {value: [<list>]}\ndata: {b: <unencoded>!}")}},
		{name: "braced", fails: "Secret/NS/a", shown: []string{"Secret/a"}, files: files{"a.yaml": core("Secret", "a", "stringData: {value: {<key>}}")}},
		{name: "braced-patch", fails: "Secret/NS/a", shown: []string{"Secret/a"}, spec: patching("- {op: add, path: /stringData/b, value: {<key>}}"), files: files{"a.yaml": secret("a")}},
		{name: "pem", fails: "Invalid value", shown: []string{"Secret/a"}, files: files{
			"kustomization.yaml": "namespace: NS\nsecretGenerator: [{name: a, envs: [a.env]}]", "a.env": "key=<first>\n<invalid>+line/abc\n<valid>\n",
		}},
		{name: "copy-refused", fails: "Unsupported value", files: files{
			"kustomization.yaml": "resources: [a.yaml, b.yaml]\nreplacements: [{source: {kind: Secret, fieldPath: stringData.value}, targets: [{select: {kind: Service}, fieldPaths: [spec.type]}]}]",
			"a.yaml":             secret("a"), "b.yaml": serviceOfType("a", "none"),
		}},
		{name: "var-yaml", fails: "a.yaml", spec: []string{fromVariables}, files: files{"a.yaml": core("ConfigMap", "a", "data:\n  value: ${star}${anchor}")}},
		{name: "var-refused", fails: "Unsupported value", spec: []string{fromVariables}, files: files{"a.yaml": serviceOfType("a", "${type}")}},
		{name: "var-derived", fails: "Unsupported value", spec: []string{fromVariables}, files: files{"a.yaml": serviceOfType("a", "${upper^^}-${part:0:9}")}},
		{name: "var-echoed", fails: "denied request, in words that may quote", spec: []string{fromVariables}, files: files{"a.yaml": core("Secret", "a, labels: {echo: deny}", "stringData:\n  value: user:${password}")}},
		{name: "var-named", fails: "Invalid value", spec: []string{fromVariables}, files: files{"a.yaml": core("ConfigMap", `"_${name}"`, "")}},
		{name: "unhealthy", fails: "timeout waiting", spec: []string{fromVariables, "wait: true", "timeout: 1s"}, files: files{
			"a.yaml": core("PersistentVolumeClaim", `"a-${name}"`, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"),
		}},
		{name: "health-expression", fails: "Secret/NS/checked", spec: []string{"wait: true", "timeout: 1s",
			`healthCheckExprs: [{apiVersion: v1, kind: Secret, current: "data[data.value] == 'x'"}]`}, files: files{"a.yaml": secret("checked")}},
		{name: "handed-variable", child: "handed-variable-child", fails: "Unsupported value", spec: []string{fromVariables}, files: files{
			"kustomization.yaml": "resources: [child.yaml]", "below/a.yaml": serviceOfType("a", "${handed}"),
			"child.yaml": childFor("handed-variable-child", `postBuild: {substitute: {handed: "${type}"}}`),
		}},
		{name: "handed-patch", child: "handed-patch-child", fails: "Unsupported value", spec: []string{fromVariables}, files: files{
			"kustomization.yaml": "resources: [child.yaml]", "below/a.yaml": serviceOfType("a", "ClusterIP"),
			"child.yaml": childFor("handed-patch-child", "patches:", `- {target: {kind: Service}, patch: "- {op: add, path: /spec/type, value: ${type}}"}`),
		}},
		{name: "handed-path", child: "handed-path-child", fails: "spec.patches[0]", spec: []string{fromVariables}, files: files{
			"kustomization.yaml": "resources: [child.yaml]", "below/a.yaml": serviceOfType("a", "ClusterIP"),
			"child.yaml": childFor("handed-path-child", "patches:", `- {target: {kind: Service}, patch: "- {op: remove, path: /spec/${field}}"}`),
		}},
		{name: "live-echoed", fails: "live patch", files: files{"a.yaml": configMap("live-echoed", "1")}, spec: []string{"patches:",
			`- {live: true, target: {kind: Secret, namespace: NS, name: guarded}, patch: "- {op: add, path: /metadata/labels, value: {echo: forbid}}"}`}},
		{name: "bad-kubeconfig", fails: "spec.kubeConfig", spec: []string{"kubeConfig: {secretRef: {name: bad-kubeconfig}}"}, files: files{"a.yaml": configMap("a", "1")}},
		{name: "refused-token", fails: "echo", spec: []string{"kubeConfig: {secretRef: {name: refused-token}}"}, files: files{"a.yaml": configMap("a", "1")}},
	}
}

var (
	canaryMark   = regexp.MustCompile(`<(\w+)(:64)?>`)
	variableMark = regexp.MustCompile(`\$\{(\w+)`)
)

// planter fills in the marks of canary paths.
type planter struct {
	*team
	canaries
	master keys.MasterKey
	// round is part of each canary's path, so that a second round changes them all.
	round string
	// variables are what the Secret of that name must hold.
	variables map[string]string
}

func (p *planter) fill(name, text string) string {
	text = variableMark.ReplaceAllStringFunc(p.expand(text), func(mark string) string {
		if mark == "${handed" || mark == "${star" {
			return mark
		}
		variable := strings.ReplaceAll(name, "-", "_") + "_" + mark[2:]
		p.variables[variable] = p.on(name + " " + mark + "}" + p.round)
		return "${" + variable
	})
	return canaryMark.ReplaceAllStringFunc(text, func(mark string) string {
		canary := p.on(name + " " + mark + p.round)
		if strings.HasSuffix(mark, ":64>") {
			return base64.StdEncoding.EncodeToString([]byte(canary))
		}
		return canary
	})
}

func (p *planter) filesOf(paths []canaryPath) files {
	planted := files{}
	for _, path := range paths {
		for file, text := range path.files {
			switch text = p.fill(path.name, text); {
			case strings.HasSuffix(file, ".sops.yaml"):
				text = sopstest.Manifest(p.t, text, p.master)
			case strings.HasSuffix(file, ".sops.env"):
				text = sopstest.File(p.t, text, stages.FormatDotenv, p.master)
			case strings.HasSuffix(file, ".sops.json"):
				text = sopstest.File(p.t, text, stages.FormatJSON, p.master)
			}
			planted[path.name+"/"+file] = text
		}
	}
	return planted
}

func (p *planter) kustomizationOf(path canaryPath) string {
	return p.fill(path.name, kustomization(path.name, path.spec...))
}
