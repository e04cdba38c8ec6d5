package fetch_test

import (
	"testing"

	"github.com/sluice-gitops/sluice/stages"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
)

func TestArtifactRefersToItsTree(t *testing.T) {
	f := fetchtest.New()
	first := f.Fetch(t, fetchtest.Folder(fetchtest.WriteFolder(t, map[string]string{"a.yaml": "a"})))
	again := f.Fetch(t, sourcespec.Source{Artifact: &filetree.Artifact{Revision: "main@sha1:abc", Tree: first.Digest}})
	require.Equal(t, first.Files, again.Files)
	require.Equal(t, "main@sha1:abc", again.Revision)
}

func TestUnknownSourceIsRefused(t *testing.T) {
	fetchtest.New().Refused(t, sourcespec.Source{}, "Unsupported", "kind")
}

func TestRunWithNoRemoteReadsNextToNothing(t *testing.T) {
	f := fetchtest.New()
	files := map[string]string{"kustomization.yaml": "resources: [base]", "base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": "a"}
	reads := func() int64 {
		job := kustomization(t, f, stages.Spec{}, files)
		f.Content.Gets.Store(0)
		_, err := f.Run(t.Context(), job)
		require.NoError(t, err)
		require.Empty(t, stages.RemotesSlot.Digest(job.Payloads))
		return f.Content.Gets.Load()
	}
	require.EqualValues(t, 5, reads(), "the source, the spec, the tree and two kustomizations")
	require.EqualValues(t, 2, reads(), "the source and the spec")
	files["base/a.yaml"] = "changed"
	require.EqualValues(t, 3, reads(), "and the new tree")
}
