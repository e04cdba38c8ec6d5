package rendertest

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// Recorder renders checkouts into a data folder, whose log a test can read and add to.
type Recorder struct {
	*engine.Engine
	*preview.Previewer
}

// Record opens the data folder dir until Close, or the test's end.
func Record(t testing.TB, dir string) *Recorder {
	t.Helper()
	hosted, err := bus.Host(t.Context(), dir, bus.DefaultSyncInterval)
	require.NoError(t, err)
	key, err := store.MakeFolderKey(dir)
	require.NoError(t, err)
	r := &Recorder{}
	r.Engine, err = engine.New(t.Context(), hosted, key, zap.NewNop())
	require.NoError(t, err)
	r.Previewer, err = preview.StartOn(t.Context(), r.Engine, Workers())
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

// Close stops the workers, and closes the data folder.
func (r *Recorder) Close() {
	r.Previewer.Close()
	r.Bus.Close()
}

// App renders the Kustomization flux-system/app, for the folder app of files, and returns its run.
func (r *Recorder) App(t testing.TB, files treegen.Tree, spec ...string) store.Run {
	t.Helper()
	root := t.TempDir()
	require.NoError(t, files.Write(root))
	require.NoError(t, treegen.Tree{"cluster/app.yaml": App(spec...)}.Write(root))
	_, err := r.Render(t.Context(), preview.Options{Root: root, Path: "cluster", Offline: true})
	require.NoError(t, err)
	head, err := r.Log.Head(t.Context(), bus.Key{Name: "app"})
	require.NoError(t, err)
	run, err := r.Log.Run(t.Context(), head.Run)
	require.NoError(t, err)
	return run
}

// App returns that Kustomization. Each of spec is one more field.
func App(spec ...string) string {
	text := `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: app, namespace: flux-system}
spec:
  interval: 1m
  prune: true
  path: ./app
  sourceRef: {kind: GitRepository, name: flux-system}
`
	for _, line := range spec {
		text += "  " + line + "\n"
	}
	return text
}
