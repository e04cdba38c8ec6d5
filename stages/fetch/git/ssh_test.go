package git_test

import (
	"crypto/rand"
	"crypto/rsa"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

func TestAPollOverSSHEndsCleanly(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"a": "1"})
	f := fetchtest.New()
	source := withSecret(f, repository.SSH, fetchtest.OnMain, fetchtest.SSHSecret(t, server))
	for _, summary := range []string{"1 file", "1 file, unchanged"} {
		require.Equal(t, summary, f.Fetch(t, source).Summary)
		require.NoError(t, <-server.SSHEndings(), summary)
	}
}

func TestSSHAlgorithms(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"a": "1"})
	secret := fetchtest.SSHSecret(t, server)
	try := func(allowed fetch.SSHAlgorithms) error {
		f := fetchtest.New()
		f.SSH = allowed
		_, err := f.Try(t, withSecret(f, repository.SSH, fetchtest.OnMain, secret))
		return err
	}
	require.NoError(t, try(fetch.SSHAlgorithms{KeyExchanges: []string{ssh.KeyExchangeCurve25519}, HostKeys: []string{ssh.KeyAlgoECDSA256, ssh.KeyAlgoED25519}}))
	require.ErrorContains(t, try(fetch.SSHAlgorithms{KeyExchanges: []string{ssh.InsecureKeyExchangeDH1SHA1}}), "no common algorithm for key exchange")
	require.ErrorContains(t, try(fetch.SSHAlgorithms{HostKeys: []string{ssh.KeyAlgoRSASHA512}}), "--ssh-hostkey-algos allows none")

	t.Run("known_hosts may name an RSA key by its signatures", func(t *testing.T) {
		private, err := rsa.GenerateKey(rand.Reader, 2048)
		require.NoError(t, err)
		public, err := ssh.NewPublicKey(&private.PublicKey)
		require.NoError(t, err)
		secret["known_hosts"] += "git.example.com " + strings.Replace(string(ssh.MarshalAuthorizedKey(public)), ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA512, 1)
		require.NoError(t, try(fetch.SSHAlgorithms{}))
	})
}
