package chartreads_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/sluice-gitops/sluice/internal/provenance/chartreads"
)

var charts = flag.String("charts", "testdata/*", "a glob of the folders of charts to try")

func load(t *testing.T, files map[string]string) *chart.Chart {
	t.Helper()
	var buffered []*archive.BufferedFile
	for name, text := range files {
		buffered = append(buffered, &archive.BufferedFile{Name: name, Data: []byte(text)})
	}
	loaded, err := loader.LoadFiles(buffered)
	require.NoError(t, err)
	return loaded
}

func TestWhatATemplateReads(t *testing.T) {
	// Each template reads a.b. Whole says that it may also read a.c.
	for template, whole := range map[string]bool{
		`{{ .Values.a.b }}`:                              false,
		`{{ with .Values.a }}{{ .b }}{{ end }}`:          false,
		`{{ $a := .Values.a }}{{ $a.b }}`:                false,
		`{{ index .Values "a" "b" }}`:                    false,
		`{{ hasKey .Values.a "b" }}`:                     false,
		`{{ (.Values.a | default dict).b }}`:             false,
		`{{ range until 2 }}{{ $.Values.a.b }}{{ end }}`: false,
		`{{ define "x" }}{{ .root.Values.a.b }}{{ include "x" . }}{{ end }}{{ include "x" (dict "root" $) }}`: false,
		`{{ define "x" }}{{ .b }}{{ end }}{{ include (print "x") .Values.a }}`:                                false,
		`{{ tpl "{{ .Values.a.b }}" (merge (dict "x" 1) .) }}`:                                                false,
		`{{ tpl .Values.text . }}`:                                           false,
		`{{ toYaml .Values.a }}`:                                             true,
		`{{ toYaml . }}`:                                                     true,
		`{{ .Values.AsMap }}`:                                                true,
		`{{ range $k, $v := .Values.a }}{{ $k }}{{ end }}`:                   true,
		`{{ index .Values.a .Release.Name }}`:                                true,
		`{{ $x := dict }}{{ $_ := merge $x .Values.a }}{{ $x.b }}`:           true,
		`{{ $x := "" }}{{ if true }}{{ $x = .Values.a }}{{ end }}{{ $x.b }}`: true,
		`{{ define "x" }}{{ include "x" (dict "l" . "r" .) }}{{ end }}{{ include "x" .Values.a }}`: true,
	} {
		loaded := load(t, map[string]string{"Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "templates/a.yaml": template})
		reads := chartreads.Of(loaded, []string{"{{ .Values.a.b }}"})
		require.NotNil(t, reads.At([]string{"a", "b"}), template)
		require.Equal(t, whole, reads.At([]string{"a", "c"}) != nil, template)
	}
}

func TestWhatASubchartReads(t *testing.T) {
	reads := chartreads.Of(load(t, map[string]string{
		"Chart.yaml":                 "{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{name: db, alias: store, condition: store.on, tags: [x]}]}",
		"charts/db/Chart.yaml":       "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/templates/a.yaml": "{{ .Values.size }}",
	}), nil)
	for path, isRead := range map[string]bool{"store.size": true, "store.on": true, "tags.x": true, "global.any": true, "db.size": false, "size": false, "store.other": false} {
		require.Equal(t, isRead, reads.At(strings.Split(path, ".")) != nil, path)
	}
}

// valueSets are a seeded choice of switches, and the same with every value that counts as unread.
type valueSets struct {
	reads  *chartreads.Reads
	dice   *rand.Rand
	unread int
}

func (s *valueSets) below(path []string, defaults map[string]any) (without, with map[string]any) {
	without = map[string]any{}
	with = map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(defaults)) {
		inner := append(slices.Clone(path), key)
		isOn, isSwitch := defaults[key].(bool)
		switch fields, _ := defaults[key].(map[string]any); {
		case s.reads.At(inner) == nil:
			with[key] = "changed"
			s.unread++
		case len(fields) > 0:
			without[key], with[key] = s.below(inner, fields)
		case isSwitch && s.dice.IntN(3) == 0:
			without[key] = !isOn
			with[key] = !isOn
		}
		if typo := key + "x"; s.reads.At(append(slices.Clone(path), typo)) == nil {
			with[typo] = "added"
			s.unread++
		}
	}
	return without, with
}

func render(c *chart.Chart, values map[string]any) (map[string]string, error) {
	scope, err := util.ToRenderValuesWithSchemaValidation(c, values, common.ReleaseOptions{Name: "a", Namespace: "b"}, nil, true)
	if err != nil {
		return nil, err
	}
	return engine.Render(c, scope)
}

func TestAnUnreadValueChangesNoByte(t *testing.T) {
	folders, err := filepath.Glob(*charts)
	require.NoError(t, err)
	var renders, unread, chartsWithUnread int
	for _, folder := range folders {
		loaded, err := loader.Load(folder)
		require.NoError(t, err)
		sets := &valueSets{reads: chartreads.Of(loaded, nil)}
		before := unread
		for seed := range uint64(8) {
			sets.dice = rand.New(rand.NewPCG(seed, 0))
			sets.unread = 0
			without, with := sets.below(nil, loaded.Values)
			want, err := render(loaded, without)
			if err != nil {
				continue // the chart refuses these switches
			}
			got, err := render(loaded, with)
			require.NoError(t, err, folder)
			for name := range want {
				if want[name] == got[name] {
					continue
				}
				again, _ := render(loaded, without)
				require.NotEqual(t, want[name], again[name], fmt.Sprintf("seed %d: %s differs, and is not random:\n%s", seed, name, got[name]))
			}
			renders++
			unread += sets.unread
		}
		if unread > before {
			chartsWithUnread++
		}
	}
	t.Logf("%d renders of %d charts; %d unread values, in %d of the charts", renders, len(folders), unread, chartsWithUnread)
	require.Positive(t, unread)
}
