// Package runaway has small inputs that would take gigabytes or minutes to render, if no limit refused them.
package runaway

import (
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// Path is the folder to render in each input.
const Path = "app"

// Input is a checkout, and how its render must fail.
type Input struct {
	Name  string
	Files treegen.Tree
	// Refusal is a regular expression. It names the file and the limit. The race detector makes calls need more stack.
	Refusal string
}

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"

// Inputs returns them all.
func Inputs() []Input { return append(kustomizations(), charts()...) }

func kustomizations() []Input {
	nested := "a0: &a0 " + strings.Repeat("x", 100_000)
	for i := range 5 {
		nested += fmt.Sprintf("\na%d: &a%[1]d [%s]", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	patched := func(target, operations string) treegen.Tree {
		return treegen.Tree{
			"app/a.yaml":             configMap + "a: {text: x}",
			"app/kustomization.yaml": "resources: [a.yaml]\npatches:\n- target: " + target + "\n  patch: |\n" + operations,
		}
	}
	const object = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}\n"
	manyFiles := treegen.Tree{}
	for i := range 101 {
		manyFiles[fmt.Sprintf("app/%03d.yaml", i)] = numbered(strings.Replace(object, "c%d", fmt.Sprint(i, "c%d"), 1), 1000)
	}
	return []Input{
		{"aliases in an object", treegen.Tree{"app/a.yaml": configMap + nested}, "app/a.yaml: its aliases .* 32 MiB"},
		{"aliases in a kustomization", treegen.Tree{"app/kustomization.yaml": fewAliases()}, "app/kustomization.yaml: its aliases .* 32 MiB"},
		{"nesting 9,000 deep", treegen.Tree{"app/a.yaml": configMap + "a: " + strings.Repeat("{a: ", 9000) + "x" + strings.Repeat("}", 9000)}, "app/a.yaml: .* (500 deep|8 MiB of stack)"},
		{"30 copies that double", patched("{kind: ConfigMap}", numbered("    - {op: copy, from: /a, path: /a/c%d}\n", 30)), "app/kustomization.yaml:3: .* 4 MiB"},
		{"a target of 20,000 repeats", patched("{name: '"+strings.Repeat("(.*){1000}", 20)+"'}", "    - {op: add, path: /b, value: x}"), "app/kustomization.yaml:3: .*target.name: .* 5000 characters"},
		{"a diamond of bases 30 deep", diamond(), `kustomization.yaml:\d: .* 10000 times`},
		{"a Kustomization that renders two more", fork(), "fork/more.yaml:2: it renders the same folder .* 64"},
		{"100,001 objects in a file", treegen.Tree{"app/a.yaml": numbered(object, 100_001)}, "100000 objects at most, and app/a.yaml"},
		{"101,000 objects in 101 files", manyFiles, "100000 objects at most, and app/100.yaml"},
		{"11 MB of data in one document", treegen.Tree{"app/data.yaml": numbered("- {id: %d, a: 1, b: 2, c: [1, 2, 3]}\n", 280_000)}, "app/data.yaml: .* 500000 lines"},
		{"11 MB of data in many documents", treegen.Tree{"app/data.yaml": numbered("---\n{id: %d, a: 1, c: [1, 2, 3]}\n", 300_000)}, "app/data.yaml:2: not a Kubernetes object"},
	}
}

func charts() []Input {
	const at = `templates/a.yaml:1:\d+.* `
	return []Input{
		{"a template that doubles a string", chart(`{{ $a := "x" }}{{ range until 40 }}{{ $a = print $a $a }}{{ end }}`, ""), at + "8 MiB"},
		{"until 2000000000", chart(`{{ range until 2000000000 }}{{ end }}`, ""), at + "1000000 entries"},
		{"tpl on itself", chart(`{{ tpl .Values.a . }}`, `a: "{{ tpl .Values.a . }}"`), "chart/templates/a.yaml: .* 8 MiB of stack"},
		{"a template that includes itself", chart(`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`, ""), "templates/a.yaml.* (1000 deep|8 MiB of stack)"},
		{"aliases in a chart's values", chart(configMap, fewAliases()), "values.yaml: its aliases .* 32 MiB"},
	}
}

// fewAliases expands to 900 MB, with too few aliases for the YAML library's own check.
func fewAliases() string {
	return "a: &a " + strings.Repeat("x", 1_000_000) + "\nb: [" + strings.Repeat("*a, ", 900) + "]"
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func diamond() treegen.Tree {
	files := treegen.Tree{"app/kustomization.yaml": "resources: [../0]", "30/kustomization.yaml": "configMapGenerator: [{name: a}]"}
	for i := range 30 {
		files[fmt.Sprint(i, "/kustomization.yaml")] = "resources: [a, b]"
		for _, side := range []string{"a", "b"} {
			files[fmt.Sprintf("%d/%s/kustomization.yaml", i, side)] = fmt.Sprintf("namePrefix: %s\nresources: [../../%d]", side, i+1)
		}
	}
	return files
}

func fork() treegen.Tree {
	named := func(name string) string {
		return fmt.Sprintf(`---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: "%s", namespace: flux-system}, spec: {
  interval: 1h, prune: true, path: ./fork, sourceRef: {kind: GitRepository, name: flux-system}, postBuild: {substitute: {name: "%[1]s"}}}}
`, name)
	}
	return treegen.Tree{"app/a.yaml": named("k"), "fork/more.yaml": named("${name}a") + named("${name}b")}
}

func chart(template, values string) treegen.Tree {
	return treegen.Tree{
		"chart/Chart.yaml":       "{apiVersion: v2, name: app, version: 1.0.0}",
		"chart/values.yaml":      values,
		"chart/templates/a.yaml": template,
		"chart/templates/b.yaml": "",
		"app/release.yaml": `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app}, spec: {
  interval: 1h, chart: {spec: {chart: chart, sourceRef: {kind: GitRepository, name: flux-system}}}}}`,
	}
}
