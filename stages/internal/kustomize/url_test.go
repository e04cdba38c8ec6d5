package kustomize

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestFormsOfARemoteBase(t *testing.T) {
	const usual = 27 * time.Second
	for entry, want := range map[string]struct {
		Repository
		dir string
	}{
		"github.com/org/repo":                               {Repository{"https://github.com/org/repo", "HEAD", true, usual}, "."},
		"github.com/org/repo/a/b?ref=v1":                    {Repository{"https://github.com/org/repo", "v1", true, usual}, "a/b"},
		"git::https://host/a/b/c//d?version=v2":             {Repository{"https://host/a/b/c", "v2", true, usual}, "d"},
		"git@host:org/repo.git/a?submodules=false":          {Repository{"git@host:org/repo.git", "HEAD", false, usual}, "a"},
		"ssh://git@host:2222/org/repo//a?timeout=90":        {Repository{"ssh://git@host:2222/org/repo", "HEAD", true, 90 * time.Second}, "a"},
		"https://host/org/project/_git/repo/a?timeout=1m2s": {Repository{"https://host/org/project/_git/repo", "HEAD", true, 62 * time.Second}, "a"},
	} {
		t.Run(entry, func(t *testing.T) {
			repository, dir, ok := parseBase(entry)
			require.True(t, ok)
			require.Equal(t, want.Repository, repository)
			require.Equal(t, want.dir, dir)
		})
	}
	for _, entry := range []string{"../base", "example.com/org/repo", "https://host/file.yaml", "https://host/org/repo//../out"} {
		_, _, ok := parseBase(entry)
		require.False(t, ok, entry)
	}
}
