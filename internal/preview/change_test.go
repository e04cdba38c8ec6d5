package preview_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// renderChange returns the differences that RenderChange gives, and the runs that it has rendered. They must equal those of two full renders.
func renderChange(t *testing.T, previewer *preview.Previewer, options preview.Options, before, after treegen.Tree) (differences []diff.Difference, rendered []string) {
	t.Helper()
	var sides [2]preview.Options
	var full [2][]*provenance.Run
	for i, tree := range []treegen.Tree{before, after} {
		sides[i] = options
		sides[i].Root = t.TempDir()
		sides[i].Offline = true
		require.NoError(t, tree.Write(sides[i].Root))
		var err error
		full[i], err = previewer.Render(t.Context(), sides[i])
		require.NoError(t, err)
	}
	was, is, err := previewer.NewBatch().RenderChange(t.Context(), sides[0], sides[1])
	require.NoError(t, err)
	differences = diff.Compare(was, is).Differences
	want, _ := json.Marshal(diff.Compare(full[0], full[1]).Differences)
	got, _ := json.Marshal(differences)
	require.JSONEq(t, string(want), string(got))

	for _, run := range full[1] {
		isOld := slices.ContainsFunc(full[0], func(old *provenance.Run) bool { return old.Label() == run.Label() && old.Error != "" })
		if run.Error != "" && !isOld {
			require.True(t, slices.ContainsFunc(is, func(other *provenance.Run) bool { return other.Error == run.Error }), "the new failure of %s is missed", run.Label())
		}
	}
	for _, run := range is {
		if !run.Unreached {
			rendered = append(rendered, strings.TrimPrefix(run.Label(), "flux-system/"))
		}
	}
	return differences, rendered
}

func TestAChangeGivesTheDifferencesOfTwoFullRenders(t *testing.T) {
	previewer := rendertest.Start(t)
	var differing, passedOver int
	for seed := range uint64(120) {
		before := treegen.Generate(seed)
		after, what := before.Edit(seed)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Log(what)
			differences, rendered := renderChange(t, previewer, preview.Options{Path: treegen.Entry}, before, after)
			differing += min(len(differences), 1)
			if !slices.Contains(rendered, "app") {
				passedOver++
			}
		})
	}
	require.Greater(t, differing, 10)
	require.Greater(t, passedOver, 10)
}

func TestWhatAChangeReaches(t *testing.T) {
	flux := func(name, spec string) string {
		return "---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: " + name + ", namespace: flux-system}, spec: {prune: true, " + spec + "}}\n"
	}
	const own = "sourceRef: {kind: GitRepository, name: flux-system}, "
	service := func(name, port string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {externalName: '" + port + "'}}\n"
	}
	settings := func(value string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: flux-system}, data: {host: " + value + "}}\n"
	}
	common := treegen.Tree{"a/a.yaml": service("a", "1"), "b/b.yaml": service("b", "1"), "envs/dev/c.yaml": service("c", "1"), "envs/prod/c.yaml": service("c", "1")}
	two := flux("a", own+"path: a") + flux("b", own+"path: b")
	byVariable := flux("root", own+"path: cluster, postBuild: {substitute: {env: dev}}") + flux("c", own+"path: 'envs/${env}'")
	previewer := rendertest.Start(t)
	for name, test := range map[string]struct {
		cluster        string
		files, edit    treegen.Tree
		rendered       []string
		hasDifferences bool
	}{
		"a file of one run":        {two, nil, treegen.Tree{"a/a.yaml": service("a", "2")}, []string{".", "a"}, true},
		"a file of no run":         {two, nil, treegen.Tree{"README.md": "text", "envs/dev/c.yaml": service("c", "2")}, nil, false},
		"a new file in a folder":   {two, nil, treegen.Tree{"b/deep/d.yaml": service("d", "1")}, []string{".", "b"}, true},
		"the spec of one run":      {two, nil, treegen.Tree{"cluster/all.yaml": flux("a", own+"path: a, namePrefix: x-") + flux("b", own+"path: b")}, []string{".", "a"}, true},
		"a path with a variable":   {byVariable, nil, treegen.Tree{"envs/dev/c.yaml": service("c", "2")}, []string{"root", "c"}, true},
		"another cluster's folder": {byVariable, nil, treegen.Tree{"envs/prod/c.yaml": service("c", "2")}, nil, false},
		"a variable from a ConfigMap": {
			flux("a", own+"path: a, postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}") + flux("b", own+"path: b") + flux("vars", own+"path: vars"),
			treegen.Tree{"a/a.yaml": service("a", "${host}"), "vars/settings.yaml": settings("one")},
			treegen.Tree{"vars/settings.yaml": settings("two")}, []string{".", "a", "vars"}, true,
		},
		"an unchanged variable of a changed run": {
			flux("a", own+"path: a, postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}") + flux("b", own+"path: b") + flux("vars", own+"path: vars"),
			treegen.Tree{"vars/settings.yaml": settings("one")},
			treegen.Tree{"a/a.yaml": service("a", "${host}")}, []string{".", "a", "vars"}, true,
		},
		"a path that a JSON patch sets": {
			flux("parent", own+`path: parent, patches: [{target: {name: c}, patch: '- {op: replace, path: /spec/path, value: envs/prod}'}]`),
			treegen.Tree{"parent/c.yaml": flux("c", own+"path: envs/dev")},
			treegen.Tree{"envs/prod/c.yaml": service("c", "2")}, []string{".", "parent", "c"}, true,
		},
		"a path that a merge patch sets": {
			flux("parent", own+`path: parent, patches: [{target: {name: c}, patch: '{kind: Any, metadata: {name: any}, spec: {path: envs/prod}}'}]`),
			treegen.Tree{"parent/c.yaml": flux("c", own+"path: envs/dev")},
			treegen.Tree{"envs/prod/c.yaml": service("c", "2")}, []string{".", "parent", "c"}, true,
		},
		"a component of the spec": {
			flux("a", own+"path: a, components: [../part]") + flux("b", own+"path: b"),
			treegen.Tree{"part/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [e.yaml]}", "part/e.yaml": service("e", "1")},
			treegen.Tree{"part/e.yaml": service("e", "2")}, []string{".", "a"}, true,
		},
		"a file that a generator copies": {
			flux("copy", "sourceRef: {kind: ExternalArtifact, name: part}, path: ./") + flux("generators", own+"path: generators") + flux("a", own+"path: a"),
			treegen.Tree{"generators/g.yaml": `{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: ArtifactGenerator, metadata: {name: g, namespace: flux-system},
  spec: {sources: [{alias: r, kind: GitRepository, name: flux-system}], artifacts: [{name: part, copy: [{from: "@r/b/**", to: "@artifact/"}]}]}}`},
			treegen.Tree{"b/b.yaml": service("b", "2")}, []string{".", "copy", "generators"}, true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			before := maps.Clone(common)
			before["cluster/all.yaml"] = test.cluster
			maps.Copy(before, test.files)
			after := maps.Clone(before)
			maps.Copy(after, test.edit)
			differences, rendered := renderChange(t, previewer, preview.Options{Path: "cluster"}, before, after)
			require.Equal(t, test.hasDifferences, len(differences) > 0)
			require.ElementsMatch(t, test.rendered, rendered)
		})
	}
}
