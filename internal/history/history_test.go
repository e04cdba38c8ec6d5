package history_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
)

const app = "local:app"

func patched(content files, patches ...string) files {
	content["kustomization.yaml"] = "resources: [a.yaml, b.yaml]\npatches:\n" + strings.Join(patches, "\n")
	return content
}

func setting(name, value string) string {
	return fmt.Sprintf(`- {target: {name: %s}, patch: '[{"op": "replace", "path": "/data/value", "value": %q}]'}`, name, value)
}

func TestAnObjectsLife(t *testing.T) {
	w := newWorld(t)
	w.run(app, configMaps("a=1", "b=1"))
	w.run(app, configMaps("a=1", "b=1"))
	w.record(plan{owner: owner(app), files: configMaps("a=2", "b=2"), stopsAt: "gate"})
	w.record(plan{owner: owner(app), files: configMaps("a=2", "b=2"), stopsAt: "b"})
	w.record(plan{owner: owner(app), files: configMaps("a=2", "b=2"), stopsAt: "b"})
	w.run(app, configMaps("a=3", "b=3"))
	delete(w.clusters[owner(app)], "ConfigMap/team/a")
	w.run(app, configMaps("a=3", "b=3"))
	w.record(plan{owner: owner(app), files: configMaps("a=3"), holds: true})
	w.run(app, configMaps("a=3"))
	w.record(plan{owner: owner(app)})

	t.Run("goes from creation through drift to its Kustomization's deletion", func(t *testing.T) {
		require.Equal(t, []string{
			"1 create a", "3 update a /data/value 1→2 (a.yaml:5 build) rendered", "4 update a /data/value 1→2 (a.yaml:5 build)",
			"6 update a /data/value 2→3 (a.yaml:5 build)", "7 repair a", "10 delete a",
		}, w.changes(history.Query{Object: "ConfigMap/team/a"}))
	})
	t.Run("is told against what was applied, also after an apply that failed halfway", func(t *testing.T) {
		require.Equal(t, []string{
			"1 create b", "3 update b /data/value 1→2 (b.yaml:5 build) rendered", "6 update b /data/value 1→3 (b.yaml:5 build)", "8 delete b rendered", "9 delete b",
		}, w.changes(history.Query{Object: "configmap/b"}))
	})
	t.Run("can be narrowed to one field, and to what was applied", func(t *testing.T) {
		require.Equal(t, []string{
			"1 create b /data/value <nil>→1 (b.yaml:5 build)", "6 update b /data/value 1→3 (b.yaml:5 build)", "9 delete b /data/value 3→<nil> (b.yaml:5 build)",
		}, w.changes(history.Query{Object: "ConfigMap/b", Focus: diff.Focus{Field: "/data"}, Applied: true}))
	})
	t.Run("is not that of its namesake elsewhere", func(t *testing.T) {
		require.Empty(t, w.changes(history.Query{Object: "ConfigMap/other/a"}))
	})
}

func TestAPatchsChanges(t *testing.T) {
	w := newWorld(t)
	w.run(app, patched(configMaps("a=1", "b=1"), setting("a", "x")))
	w.run(app, patched(configMaps("a=2", "b=2"), setting("a", "x")))
	w.run(app, patched(configMaps("a=2", "b=2"), setting("a", "y"), setting("b", "z")))
	w.run(app, patched(configMaps("a=2", "b=2"), setting("a", "y")))
	w.run(app, patched(configMaps("a=2", "b=2"), setting("a", "y"), "- {target: {name: b}, patch: '{$patch: delete, kind: ConfigMap, metadata: {name: b}}'}"))

	require.Equal(t, []string{"1 create a /data/value <nil>→x (kustomization.yaml:3 patch)", "3 update a /data/value x→y (kustomization.yaml:3 patch)"},
		w.changes(history.Query{Focus: diff.Focus{File: "kustomization.yaml", Line: 3}}))
	require.Equal(t, []string{"3 update b /data/value 2→z (kustomization.yaml:4 patch)", "4 update b /data/value z→2 (b.yaml:5 build)", "5 delete b"},
		w.changes(history.Query{Focus: diff.Focus{File: "kustomization.yaml", Line: 4}}))
	require.Len(t, w.changes(history.Query{Focus: diff.Focus{File: "kustomization.yaml"}, Object: "ConfigMap/b", Until: day(5)}), 2)
	require.Empty(t, w.changes(history.Query{Focus: diff.Focus{File: "a.yaml"}}))
}

func TestFiltersCombine(t *testing.T) {
	w := newWorld(t)
	one, two := configMaps("a=1"), configMaps("a=2")
	for _, content := range []files{one, one, two, one} {
		w.run(app, content)
		w.run("edge:app", content)
		w.run("edge:web", two)
	}
	hash := strings.TrimPrefix(commit(one), "main@sha1:")
	for name, c := range map[string]struct {
		query history.Query
		days  []int
	}{
		"an owner":                   {history.Query{Owner: bus.Key{Name: "web"}}, []int{3, 6, 9, 12}},
		"a cluster, newest only":     {history.Query{Owner: bus.Key{Cluster: "edge"}, Limit: 3}, []int{9, 11, 12}},
		"a period":                   {history.Query{Since: day(4), Until: day(7)}, []int{4, 5, 6}},
		"a revision that came back":  {history.Query{Revision: commit(one), Owner: owner(app)}, []int{1, 4, 10}},
		"a short hash in a period":   {history.Query{Revision: hash[:7], Since: day(2), Until: day(11)}, []int{2, 4, 5, 10}},
		"a hash that only begins so": {history.Query{Revision: hash[:4] + "00000000"}, nil},
		"what a reader may see":      {history.Query{Allows: func(key bus.Key) bool { return key.Name == "app" }, Limit: 5}, []int{5, 7, 8, 10, 11}},
		"a branch":                   {history.Query{Revision: "main", Limit: 2}, []int{11, 12}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.days, w.days(c.query)) })
	}
	require.Equal(t, []string{"11 update a /data/value 2→1 (a.yaml:5 build)"},
		w.changes(history.Query{Owner: bus.Key{Cluster: "edge"}, Revision: hash[:4], Since: day(3), Object: "ConfigMap/a"}))
}

func TestWindowsGiveEachResultOnce(t *testing.T) {
	w := newWorld(t)
	w.run(app, configMaps("a=1"))
	before := w.all()
	second := w.run(app, configMaps("a=2"))
	window, err := w.Advance(t.Context(), before)
	require.NoError(t, err)
	w.run(app, configMaps("a=3"))

	changes, err := w.Changes(t.Context(), history.Query{}, window)
	require.NoError(t, err)
	require.Len(t, changes, 1)
	require.Equal(t, second.First().Run, changes[0].Run)
	runs, err := w.Ended(t.Context(), history.Query{}, window)
	require.NoError(t, err)
	require.Len(t, runs, 1)
	require.Equal(t, second.Last().Digest, runs[0].Last().Digest)
}

func TestObjectsThatTheTracesDoNotListStopNoQuery(t *testing.T) {
	w := newWorld(t)
	w.record(plan{owner: owner(app), files: configMaps("a=1"), edit: func(payloads map[string]string) {
		maps.DeleteFunc(payloads, func(name, _ string) bool { return name != "objects" })
	}})
	w.run(app, configMaps("a=2"))
	require.NotEmpty(t, w.changes(history.Query{Object: "ConfigMap/a"}))
}

func TestASecretNameIsFoundAndMasked(t *testing.T) {
	w := newWorld(t)
	w.run(app, files{"a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a-${hush}\ndata:\n  value: ${hush}"})
	w.record(plan{owner: owner(app)})
	require.Equal(t, []string{"1 create ConfigMap/a-*** /data/value <nil>→*** (spec.postBuild postbuild)", "2 delete ConfigMap/a-*** /data/value ***→<nil> (spec.postBuild postbuild)"},
		w.changes(history.Query{Object: "ConfigMap/a-hushed-up", Focus: diff.Focus{Field: "/data/value"}}))

	index := w.stream("SLUICE_INDEX")
	require.NotZero(t, index.CachedInfo().State.Msgs)
	for sequence := range index.CachedInfo().State.LastSeq {
		if message, err := index.GetMsg(t.Context(), sequence+1); err == nil {
			require.NotRegexp(t, "(?i)hushed|configmap|team|main", message.Subject+string(message.Data))
		}
	}
}
