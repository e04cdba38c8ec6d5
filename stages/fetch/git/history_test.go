package git_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

// follower fetches a repository again and again, as a source's runs do.
type follower struct {
	t          *testing.T
	server     *gitserver.Server
	repository *gitserver.Repository
	fetcher    *fetchtest.Fetcher
	source     sourcespec.Source
}

func follow(t *testing.T) *follower {
	f := &follower{t: t, fetcher: fetchtest.New()}
	f.server, f.repository = fetchtest.ServeGit(t, gitserver.Options{})
	f.fetcher.Earlier = &sourcespec.Earlier{}
	f.source = fetchtest.GitSource(f.repository.URL, fetchtest.OnMain)
	return f
}

func (f *follower) commit(change gitserver.Change) string {
	hash, err := f.repository.Commit(change)
	require.NoError(f.t, err)
	return hash
}

func (f *follower) write(file, content string) string {
	return f.commit(gitserver.Change{Message: "Edit " + file, Files: map[string]string{file: content}})
}

// fetch returns the commits since the fetch before.
func (f *follower) fetch() commits.Range {
	got := f.fetcher.Fetch(f.t, f.source)
	previous := commits.HashOf(f.fetcher.Earlier.Kept.Revision)
	f.fetcher.Earlier.Kept = sourcespec.StoredArtifact{Revision: got.Revision, Commits: got.Details.Commits}
	log, err := stages.GetCommitLog(f.t.Context(), f.fetcher.Content, got.Details.Commits)
	require.NoError(f.t, err)
	return log.Since(previous)
}

// restart forgets the mirrors.
func (f *follower) restart() {
	next := fetchtest.New()
	next.Content = f.fetcher.Content
	next.Earlier = f.fetcher.Earlier
	f.fetcher = next
}

func hashesOf(found []commits.Commit) (hashes []string) {
	for _, commit := range found {
		hashes = append(hashes, commit.Hash)
	}
	return hashes
}

func TestAFetchRecordsTheCommitsSinceTheLastRevision(t *testing.T) {
	for _, transport := range []string{"HTTP", "SSH"} {
		t.Run(transport, func(t *testing.T) {
			f := follow(t)
			if transport == "SSH" {
				f.source = fetchtest.GitSource(f.repository.SSH, fetchtest.OnMain)
				f.source.Git.Spec.SecretRef = f.fetcher.AddSecret("ssh", fetchtest.SSHSecret(t, f.server))
			}
			f.write("a", "0\n")
			first := f.write("a", "1\n2\n")
			require.Equal(t, []string{first}, hashesOf(f.fetch().Commits()), "a first fetch downloads no history")

			culprit := f.commit(gitserver.Change{Author: "First Author", Message: "Raise it\n\nAt length.", Files: map[string]string{"a": "1\n3\n"}})
			bystander := f.write("b", "1\n")
			brought := f.fetch()
			require.True(t, brought.Complete)
			require.Equal(t, []string{bystander, culprit}, hashesOf(brought.Commits()))
			blamed, _ := brought.Blame("a", 2)
			require.Equal(t, []string{culprit, "First Author", "Raise it"}, []string{blamed.Hash, blamed.Author, blamed.Subject})
			_, found := brought.Blame("a", 1)
			require.False(t, found, "the line is older")
		})
	}
}

func TestOneCommitTakesOneDownload(t *testing.T) {
	f := follow(t)
	f.write("a", "1\n")
	f.fetch()
	next := f.write("a", "2\n")
	before := f.server.Downloads()
	require.Equal(t, []string{next}, hashesOf(f.fetch().Touching("a")))
	log := f.fetcher.Earlier.Kept.Commits
	f.fetch()
	require.Equal(t, 1, f.server.Downloads()-before)
	require.Equal(t, log, f.fetcher.Earlier.Kept.Commits, "a poll that finds nothing starts no run")
}

func TestCommitsPastTheLimitAreLeftOut(t *testing.T) {
	f := follow(t)
	f.write("a", "0\n")
	f.fetch()
	var last string
	for i := range commits.Limit + 3 {
		last = f.write("b", fmt.Sprintln(i))
	}
	brought := f.fetch()
	require.False(t, brought.Complete)
	require.Len(t, brought.Commits(), commits.Limit)
	blamed, _ := brought.Blame("b", 1)
	require.Equal(t, last, blamed.Hash)
}

func TestAForcePushBringsOnlyItsNewCommits(t *testing.T) {
	f := follow(t)
	root := f.write("a", "0\n")
	f.fetch()
	f.write("a", "1\n")
	f.fetch()
	_, err := f.repository.Git("update-ref", "refs/heads/main", root)
	require.NoError(t, err)
	amended := f.write("b", "1\n")
	brought := f.fetch()
	require.Equal(t, []string{amended}, hashesOf(brought.Commits()))
	require.False(t, brought.Complete, "no commit says that a has changed back")
}

func TestALineIsFollowedThroughUntidyCommits(t *testing.T) {
	f := follow(t)
	f.write("a", "keep\ndrop\nlast\n")
	f.fetch()
	edit := f.write("a", "kept\ndrop\nlast\n")
	f.write("a", "  kept\r\n  drop\r\n  last\r\n")
	f.commit(gitserver.Change{Delete: []string{"a"}, Files: map[string]string{"moved/a": "  kept\r\n  drop\r\n  last\r\n"}})
	removal := f.write("moved/a", "kept\nlast\n")
	f.write("moved/a", "# a comment\nkept\nlast\n")
	brought := f.fetch()
	blamed, _ := brought.Blame("moved/a", 2)
	require.Equal(t, edit, blamed.Hash)
	require.Equal(t, []string{removal}, hashesOf(brought.Removal("a", 2)))
	require.Empty(t, brought.Removal("a", 3))
}

func TestALineIsFollowedThroughARenameWithAnEdit(t *testing.T) {
	f := follow(t)
	f.write("a", "1\n2\n3\n4\n5\n")
	f.fetch()
	require.NoError(t, f.repository.Branch("side"))
	onBranch := f.write("a", "1\ntwo\n3\n4\n5\n")
	require.NoError(t, f.repository.Branch("main"))
	rename := f.commit(gitserver.Change{Delete: []string{"a"}, Files: map[string]string{"b": "1\n2\n3\n4\n", "unrelated": "x\ny\n1\n"}})
	f.commit(gitserver.Change{Merge: onBranch, Files: map[string]string{"b": "1\ntwo\n3\n4\n"}})
	brought := f.fetch()
	require.True(t, brought.Commits()[0].Merge)
	blamed, _ := brought.Blame("b", 2)
	require.Equal(t, onBranch, blamed.Hash)
	_, found := brought.Blame("b", 3)
	require.False(t, found, "the line is older")
	blamed, _ = brought.Blame("unrelated", 3)
	require.Equal(t, rename, blamed.Hash)
	require.Equal(t, []string{rename}, hashesOf(brought.Removal("a", 5)))
	require.Empty(t, brought.Removal("a", 1))
}

func TestACommitNamesItsSigner(t *testing.T) {
	for kind, newAuthor := range map[string]func(*testing.T) author{"PGP": pgpAuthor, "SSH": sshAuthor} {
		t.Run(kind, func(t *testing.T) {
			trusted := newAuthor(t)
			f := follow(t)
			keys := f.fetcher.AddSecret("keys", map[string]string{trusted.file: trusted.public})
			f.source.Git.Spec.Verification = &sourcev1.GitRepositoryVerification{SecretRef: *keys}
			sign := func(by author) { rewrite(t, f.repository, "commit", "refs/heads/main", by.signCommit) }
			f.write("a", "0\n")
			sign(trusted)
			f.fetch()
			f.write("a", "1\n")
			f.write("a", "2\n")
			sign(newAuthor(t))
			f.write("a", "3\n")
			sign(trusted)

			brought := f.fetch().Commits()
			require.Len(t, brought, 3)
			require.Equal(t, []bool{true, false, false}, []bool{brought[0].Verified, brought[1].Verified, brought[2].Verified})
			require.Regexp(t, `^(SHA256:\S{43}|[0-9A-F]{16})$`, brought[1].Signer)
			require.NotEqual(t, brought[0].Signer, brought[1].Signer)
			require.Empty(t, brought[2].Signer)
		})
	}
}

// Each history has edits of the main branch, merged branches that forked some commits ago, and restarts.
func TestBlameAgreesWithGit(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			f := follow(t)
			content := map[string][]string{"main": {"m"}, "side": {"s"}}
			edit := func(file string) string {
				lines := content[file]
				at := random.IntN(len(lines))
				content[file] = slices.Replace(lines, at, at+random.IntN(2), fmt.Sprint(random.Uint64()), fmt.Sprint(random.Uint64()))
				return f.write(file, strings.Join(content[file], "\n")+"\n")
			}
			edit("side")
			previous := edit("main")
			f.fetch()
			for round := range 4 {
				require.NoError(t, f.repository.Branch(fmt.Sprint("side", round)))
				edit("side")
				side := edit("side")
				require.NoError(t, f.repository.Branch("main"))
				for range random.IntN(4) {
					edit("main")
				}
				if random.IntN(2) == 0 { // the branch is then older than the last revision
					f.fetch()
					previous = commits.HashOf(f.fetcher.Earlier.Kept.Revision)
				}
				head := f.commit(gitserver.Change{Merge: side, Files: map[string]string{"side": strings.Join(content["side"], "\n") + "\n"}})
				if random.IntN(2) == 0 {
					f.restart()
				}
				brought := f.fetch()
				listed, err := f.repository.Git("rev-list", previous+".."+head)
				require.NoError(t, err)
				require.ElementsMatch(t, strings.Fields(listed), hashesOf(brought.Commits()))
				for file := range content {
					f.wantBlameOfGit(brought, listed, head, file)
				}
				previous = head
			}
		})
	}
}

// wantBlameOfGit takes the hashes of the commits that were brought, as Git lists them.
func (f *follower) wantBlameOfGit(brought commits.Range, listed, head, file string) {
	blame, err := f.repository.Git("blame", "-l", "-s", "--root", head, "--", file)
	require.NoError(f.t, err)
	for i, line := range strings.Split(blame, "\n") {
		want := strings.Fields(line)[0]
		if !strings.Contains(listed, want) {
			want = ""
		}
		got, _ := brought.Blame(file, i+1)
		require.Equal(f.t, want, got.Hash, "%s:%d", file, i+1)
	}
}
