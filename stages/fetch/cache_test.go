package fetch_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

// lossyContent tells when it has lost something, as the store does.
type lossyContent struct {
	*fetchtest.CountingContent
	generation uint64
}

func (l *lossyContent) Generation(context.Context) (uint64, error) { return l.generation, nil }

func TestCacheStoresAgainWhatTheStoreHasLost(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"a": "a", "b": "b"})
	f := fetchtest.New()
	content := &lossyContent{CountingContent: f.Content}
	fetchTree := func() filetree.Tree {
		payloads := stages.NewPayloads(content, nil)
		require.NoError(t, stages.SourceSlot.Put(t.Context(), payloads, fetchtest.GitSource(repository.URL, fetchtest.OnMain)))
		_, err := f.Run(t.Context(), &stages.Job{Payloads: payloads})
		require.NoError(t, err)
		tree, err := stages.TreeSlot.Get(t.Context(), payloads)
		require.NoError(t, err)
		return tree
	}
	lost := fetchTree().Files[0].Digest
	content.generation++
	fetchTree()
	require.Equal(t, 1, server.Downloads(), "a tree that is whole is still used")

	for _, change := range []func(){func() {}, func() { fetchtest.Commit(t, repository, map[string]string{"b": "new"}) }} {
		f.Content.Values.Delete(lost)
		content.generation++
		change()
		_, err := fetchTree().Read(t.Context(), content, "a")
		require.NoError(t, err)
	}
}
