package git_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

// author signs Git objects. Its public key goes in a Secret under file.
type author struct {
	file, public string
	sign         func(payload string) string
}

func pgpAuthor(t *testing.T) author {
	entity, err := openpgp.NewEntity("author", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	require.NoError(t, err)
	var public strings.Builder
	armored, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	require.NoError(t, err)
	require.NoError(t, entity.Serialize(armored))
	require.NoError(t, armored.Close())
	return author{"author.asc", public.String(), func(payload string) string {
		var signature strings.Builder
		require.NoError(t, openpgp.ArmoredDetachSign(&signature, entity, strings.NewReader(payload), nil))
		return strings.TrimSpace(signature.String())
	}}
}

func sshAuthor(t *testing.T) author {
	key := filepath.Join(t.TempDir(), "key")
	require.NoError(t, exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	public, err := os.ReadFile(key + ".pub")
	require.NoError(t, err)
	return author{"author.sshpub", string(public), func(payload string) string {
		command := exec.CommandContext(t.Context(), "ssh-keygen", "-Y", "sign", "-n", "git", "-f", key)
		command.Stdin, command.Env = strings.NewReader(payload), []string{}
		signature, err := command.Output()
		require.NoError(t, err)
		return strings.TrimSpace(string(signature))
	}}
}

// rewrite points a reference at its object as edit leaves it.
func rewrite(t *testing.T, repository *gitserver.Repository, kind, name string, edit func(string) string) {
	t.Helper()
	text, err := repository.Git("cat-file", kind, name)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "object")
	require.NoError(t, os.WriteFile(file, []byte(edit(text+"\n")), 0o600))
	hash, err := repository.Git("hash-object", "-w", "-t", kind, file)
	require.NoError(t, err)
	_, err = repository.Git("update-ref", name, hash)
	require.NoError(t, err)
}

func (a author) signCommit(text string) string {
	return strings.Replace(text, "\n\n", "\ngpgsig "+strings.ReplaceAll(a.sign(text), "\n", "\n ")+"\n\n", 1)
}

func (a author) signTag(text string) string { return text + a.sign(text) + "\n" }

func TestGitSignatures(t *testing.T) {
	for kind, newAuthor := range map[string]func(*testing.T) author{"PGP": pgpAuthor, "SSH": sshAuthor} {
		t.Run(kind, func(t *testing.T) {
			trusted, stranger := newAuthor(t), newAuthor(t)
			_, repository := fetchtest.ServeGit(t, gitserver.Options{})
			_, err := repository.Commit(gitserver.Change{Message: "Release\n", Files: map[string]string{"a": "a"}})
			require.NoError(t, err)
			tag := func(name string, edit func(string) string) {
				require.NoError(t, repository.Tag(name))
				rewrite(t, repository, "tag", "refs/tags/"+name, edit)
			}
			tag("tag-only", trusted.signTag)
			rewrite(t, repository, "commit", "refs/heads/main", trusted.signCommit)
			tag("v1.0.0", trusted.signTag)
			tag("by-stranger", stranger.signTag)
			require.NoError(t, repository.Tag("unsigned"))
			require.NoError(t, repository.Branch("altered"))
			rewrite(t, repository, "commit", "refs/heads/altered", func(text string) string { return text + "and more\n" })
			f := fetchtest.New()
			keys := f.AddSecret("keys", map[string]string{trusted.file: trusted.public})
			verified := func(mode sourcev1.GitVerificationMode, reference fetchtest.GitRef) sourcespec.Source {
				source := fetchtest.GitSource(repository.URL, reference)
				source.Git.Spec.Verification = &sourcev1.GitRepositoryVerification{Mode: mode, SecretRef: *keys}
				return source
			}

			for name, test := range map[string]struct {
				mode        sourcev1.GitVerificationMode
				ref         fetchtest.GitRef
				reason, say string
			}{
				"a signed commit passes":         {"HEAD", fetchtest.OnMain, "", "- commit '"},
				"a signed tag passes":            {"Tag", fetchtest.GitRef{Tag: "tag-only"}, "", "- tag 'tag-only@"},
				"both pass, by a range":          {"TagAndHEAD", fetchtest.GitRef{SemVer: "1.x"}, "", "'\n\t- commit '"},
				"both pass, by a name":           {"TagAndHEAD", fetchtest.GitRef{Name: "refs/tags/v1.0.0"}, "", "- tag 'v1.0.0@"},
				"no mode means HEAD":             {"", fetchtest.GitRef{Tag: "tag-only"}, "InvalidCommitSignature", "it is not signed"},
				"a tag does not vouch for HEAD":  {"TagAndHEAD", fetchtest.GitRef{Tag: "tag-only"}, "InvalidCommitSignature", "it is not signed"},
				"an altered commit fails":        {"HEAD", fetchtest.GitRef{Branch: "altered"}, "InvalidCommitSignature", "no " + kind + " key in"},
				"a stranger's tag fails":         {"Tag", fetchtest.GitRef{Tag: "by-stranger"}, "InvalidTagSignature", "team/keys"},
				"an unsigned tag fails":          {"Tag", fetchtest.GitRef{Tag: "unsigned"}, "InvalidGitObject", "not signed"},
				"a branch has no tag to be true": {"Tag", fetchtest.OnMain, "InvalidVerificationMode", "names no tag"},
			} {
				t.Run(name, func(t *testing.T) {
					f.Fetch(t, fetchtest.GitSource(repository.URL, test.ref)) // the cache must not vouch for it
					got, _ := f.Try(t, verified(test.mode, test.ref))
					require.Equal(t, test.reason == "", got.Details.Verification.Verified)
					require.Contains(t, got.Details.Verification.Message, test.say)
					if test.reason != "" {
						f.Refused(t, verified(test.mode, test.ref), test.reason, test.say)
					} else {
						require.Equal(t, test.mode, f.Fetch(t, verified(test.mode, test.ref)).Details.Verification.Mode)
					}
				})
			}
			t.Run("a tag that loses its signature fails", func(t *testing.T) {
				require.NoError(t, repository.Branch("main"))
				require.NoError(t, repository.Tag("v1.0.0"))
				f.Refused(t, verified("TagAndHEAD", fetchtest.GitRef{SemVer: "1.x"}), "InvalidGitObject", "not signed")
			})
			t.Run("a key that is withdrawn stops vouching", func(t *testing.T) {
				f.AddSecret("keys", map[string]string{stranger.file: stranger.public})
				f.Refused(t, verified("HEAD", fetchtest.OnMain), "InvalidCommitSignature", "team/keys")
				delete(f.SecretData, "keys")
				f.Refused(t, verified("HEAD", fetchtest.OnMain), "VerificationError", "team/keys")
			})
		})
	}
}
