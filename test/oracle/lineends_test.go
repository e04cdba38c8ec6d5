package oracle

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// unchanged stands in for the post-renderer that helm-controller always has. With one, Helm parses a chart differently.
type unchanged struct{}

func (unchanged) Run(manifests *bytes.Buffer) (*bytes.Buffer, error) { return manifests, nil }

func TestABlockScalarEndsAsUnderFlux(t *testing.T) {
	object := func(kind, name, annotations, style string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {name: %s, annotations: {%s}}\nstringData:\n  text: %s\n    hunter2", kind, name, annotations, style)
	}
	const hook = "helm.sh/hook: pre-install"
	dir := t.TempDir()
	require.NoError(t, treegen.Tree{
		"Chart.yaml":            "{apiVersion: v2, name: ends, version: 1.0.0}",
		"templates/bare.yaml":   object("Secret", "bare", "", "|"),
		"templates/ended.yaml":  object("Secret", "ended", "", "|") + "\n",
		"templates/folded.yaml": object("Secret", "folded", "", ">"),
		"templates/hook.yaml":   object("Secret", "hook", hook, "|"),
		"templates/two.yaml":    object("Secret", "first", "", "|") + "\n---\n" + object("Secret", "last", "", "|"),
		"templates/sorted.yaml": object("Service", "moves-down", "", "|") + "\n---\n" + object("Secret", "moves-up", "", "|"),
	}.Write(dir))
	texts := func(objects []map[string]any) map[string]any {
		byName := map[string]any{}
		for _, object := range objects {
			metadata, _ := object["metadata"].(map[string]any)
			byName[fmt.Sprint(metadata["name"])] = object["stringData"]
		}
		return byName
	}
	sluice := rendertest.Start(t)
	for _, strategy := range []action.PostRenderStrategy{action.PostRenderStrategyCombined, action.PostRenderStrategySeparate, action.PostRenderStrategyNoHooks} {
		run := renderChart(t, sluice, dir, "postRenderStrategy: "+string(strategy))
		require.Empty(t, run.Error)
		var rendered []map[string]any
		for _, object := range run.Objects {
			rendered = append(rendered, object.Object)
		}
		want := texts(installedByFlux(t, dir, strategy))
		require.Equal(t, map[string]any{"text": "hunter2"}, want["bare"])
		require.Equal(t, want, texts(rendered), strategy)
	}
}

// installedByFlux returns the objects and hooks that Helm's library would install with a post-renderer.
func installedByFlux(t *testing.T, dir string, strategy action.PostRenderStrategy) []map[string]any {
	defer schemalock.Share()()
	chart, err := loader.LoadDir(dir)
	require.NoError(t, err)
	install := action.NewInstall(action.NewConfiguration())
	install.ReleaseName = "demo"
	install.DryRunStrategy = action.DryRunClient
	install.PostRenderer = unchanged{}
	install.PostRenderStrategy = strategy
	installed, err := install.RunWithContext(t.Context(), chart, nil)
	require.NoError(t, err)
	release, _ := installed.(*releasev1.Release)
	objects := documentsIn(t, []byte(release.Manifest))
	for _, hook := range release.Hooks {
		objects = append(objects, documentsIn(t, []byte(hook.Manifest))...)
	}
	return objects
}
