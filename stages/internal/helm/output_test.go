package helm

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// inline is a content whose digests hold their values.
type inline struct{}

func (inline) Put(_ context.Context, value []byte) (string, error) { return string(value), nil }

func (inline) Get(_ context.Context, digest string) ([]byte, error) { return []byte(digest), nil }

func TestABuildTakesOnlyTheOutputOfItsOwnLookup(t *testing.T) {
	ctx := t.Context()
	payloads := stages.NewPayloads(inline{}, nil)
	require.NoError(t, stages.SpecSlot.Put(ctx, payloads, stages.Spec{Release: &helmspec.Release{}}))
	require.NoError(t, stages.TreeSlot.Put(ctx, payloads, filetree.Tree{Files: []filetree.File{
		{Path: "app/Chart.yaml", Digest: "{apiVersion: v2, name: app, version: 1.0.0}"},
		{Path: "app/templates/a.yaml", Digest: "kind: A\nmetadata:\n  name: {{ .Release.Name }}-{{ randAlpha 20 }}"},
	}}))
	charts := &Charts{}
	load := func(name string, charts *Charts) *Release {
		release, err := Load(ctx, &stages.Job{Namespace: "shop", Name: name, Payloads: payloads}, charts)
		require.NoError(t, err)
		return release
	}
	record := func(charts *Charts) helmspec.Answers {
		release := load("web", charts)
		script := Recording(Offline(*release.Spec.Release), nil, nil)
		prepared, err := release.Prepare(script.Answers.Setting, map[string]any{})
		require.NoError(t, err)
		require.NoError(t, release.Record(ctx, prepared, script))
		return script.Answers
	}
	build := func(name string, charts *Charts, answers helmspec.Answers) string {
		documents, _, err := load(name, charts).Documents(ctx, answers)
		require.NoError(t, err)
		return fmt.Sprint(documents)
	}
	answers := record(charts)
	key, err := load("web", charts).outputKey(answers)
	require.NoError(t, err)
	isCached := func() bool {
		_, found := charts.outputs.Get(key)
		return found
	}

	require.Contains(t, build("db", charts, answers), "name: db-")
	otherAnswers := record(nil)
	require.Equal(t, build("web", nil, otherAnswers), build("web", charts, otherAnswers))
	require.True(t, isCached())

	require.Equal(t, build("web", nil, answers), build("web", charts, answers))
	require.False(t, isCached())
}
