package keys_test

import (
	"bufio"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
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
	wantCanary(t, render(t, entries{"sops.vault-token": token + "\n", "sops.vault-address": address + "\n"}, content))
	t.Setenv("VAULT_ADDR", address)
	require.Contains(t, render(t, entries{"sops.vault-token": "wrong"}, content).Error, "permission denied")
	require.Contains(t, render(t, entries{"sops.vault-token": "\n"}, content).Error, "there is no sops.vault-token entry")
	wantCanary(t, renderWith(t, keys.Stage{Identity: ownIdentity}, nil, content))
}

func TestATokenGoesOnlyToANamedVault(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	_, master := sopstest.NewAgeKey(t)
	content := files{"s.yaml": strings.Replace(sopstest.Manifest(t, secret, master), "sops:\n", `sops:
    hc_vault: [{vault_address: "`+server.URL+`", engine_path: sops, key_name: team, created_at: "2026-01-01T00:00:00Z", enc: AAAA}]
`, 1)}
	t.Setenv("VAULT_TOKEN", "the-pods")
	t.Setenv("VAULT_ADDR", "")
	t.Setenv("SOPS_HC_VAULT_ALLOWLIST", "")

	refusal := "the token is not sent to " + server.URL + ", which only the file names: if that is your Vault, "
	require.Contains(t, render(t, entries{"sops.vault-token": "the-teams"}, content).Error, refusal+"add it to the entry sops.vault-address")
	require.Contains(t, renderWith(t, keys.Stage{Identity: ownIdentity}, entries{"sops.vault-address": server.URL}, content).Error, refusal+"set $VAULT_ADDR")
	require.Zero(t, requests.Load())
}

func ownIdentity(string, *kustomizev1.Decryption) (keys.Identity, error) {
	return keys.Identity{Own: true}, nil
}
