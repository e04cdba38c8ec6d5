package keys_test

import (
	"bufio"
	"crypto/rand"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/getsops/sops/v3/hcvault"
	vault "github.com/hashicorp/vault/api"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/keys"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

// startVault runs a real Vault in development mode, and returns its address.
func startVault(t *testing.T, token string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	server, err := loopback.Command(t.Context(), t.TempDir(), "vault", "server", "-dev", "-dev-no-store-token", "-dev-listen-address="+address, "-dev-root-token-id="+token)
	require.NoError(t, err)
	output, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the test's context kills it
	for lines := bufio.NewScanner(output); !strings.Contains(lines.Text(), "Root Token:"); {
		require.True(t, lines.Scan(), "Vault ended before it was ready")
	}
	go func() { _, _ = io.Copy(io.Discard, output) }()
	return "http://" + address
}

func TestVaultTransit(t *testing.T) {
	suite.NeedsPrograms(t)
	token := rand.Text()
	address := startVault(t, token)
	admin, err := vault.NewClient(&vault.Config{Address: address})
	require.NoError(t, err)
	admin.SetToken(token)
	require.NoError(t, admin.Sys().Mount("sops", &vault.MountInput{Type: "transit"}))
	master := hcvault.NewMasterKey(address, "sops", "team")
	hcvault.Token(token).ApplyToMasterKey(master)
	content := files{"s.yaml": sopstest.Manifest(t, secret, master)}

	t.Setenv("VAULT_TOKEN", token)
	wantCanary(t, render(t, entries{"sops.vault-token": token + "\n"}, content))
	require.Contains(t, render(t, entries{"sops.vault-token": "wrong"}, content).Error, "permission denied")
	require.Contains(t, render(t, entries{"sops.vault-token": "\n"}, content).Error, "there is no sops.vault-token entry")
	wantCanary(t, renderWith(t, keys.Stage{OwnIdentity: true}, nil, content))
}
