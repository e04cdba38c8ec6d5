package fetch_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

// storedBytes is before compression.
func storedBytes(f *fetchtest.Fetcher) (total int) {
	for _, value := range f.Content.Values.Range {
		content, _ := value.([]byte)
		total += len(content)
	}
	return total
}

func TestACommitToALargeRepositoryStoresLittle(t *testing.T) {
	_, repository := fetchtest.ServeGit(t, gitserver.Options{})
	files := map[string]string{}
	for i := range 50_000 {
		files[fmt.Sprintf("code/%03d/%05d.txt", i/100, i)] = fmt.Sprint(i % 10)
	}
	all := maps.Clone(files)
	for i := range 1000 {
		all[fmt.Sprintf("code/%03d/%05d.png", i/100, i)] = ""
	}
	fetchtest.Commit(t, repository, all)
	f := fetchtest.New()
	source := fetchtest.GitSource(repository.URL, fetchtest.OnMain)
	f.Fetch(t, source)

	for _, name := range []string{"code/250/25000.txt", "code/000/new.txt"} {
		files[name] = name
		fetchtest.Commit(t, repository, map[string]string{name: name})
		before := storedBytes(f)
		puts := f.Content.Puts.Load()
		got := f.Fetch(t, source)
		require.Less(t, storedBytes(f)-before, 64<<10)
		require.Less(t, f.Content.Puts.Load()-puts, int64(10))
		require.Equal(t, files, got.Files)
		require.Len(t, got.Omitted, 1000)
	}

	fetchtest.Commit(t, repository, map[string]string{".sourceignore": "/code"})
	require.Equal(t, []string{".sourceignore"}, slices.Collect(maps.Keys(f.Fetch(t, source).Files)), "new rules apply to files that the old ones kept")
}

func TestANewVersionInALargeIndexStoresLittle(t *testing.T) {
	server := chartrepo.Start(chartrepo.Options{})
	t.Cleanup(server.Close)
	index := chartrepo.NewLargeIndex(40, 100)
	f := fetchtest.New()
	fetchIndex := func() fetchtest.Fetched {
		server.Put("index.yaml", index.Text())
		got := f.Fetch(t, sourcespec.Source{HelmRepository: &sourcespec.HelmRepository{Spec: sourcev1.HelmRepositorySpec{URL: server.URL}}})
		require.Equal(t, string(index.Text()), got.Files[got.Details.File])
		return got
	}
	fetchIndex()
	before := storedBytes(f)
	const changes = 4
	for i := range changes {
		index.AddVersion(10 * i)
		fetchIndex()
	}
	require.Less(t, (storedBytes(f)-before)/changes, 256<<10, "of %d", len(index.Text()))
}
