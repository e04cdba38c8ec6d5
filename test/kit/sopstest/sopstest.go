// Package sopstest encrypts files as the sops command does.
package sopstest

import (
	"crypto/rand"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/shamir"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	"github.com/getsops/sops/v3/stores/json"
	"github.com/getsops/sops/v3/stores/yaml"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
)

// NewAgeKey returns a new private key, and the master key that encrypts to it.
func NewAgeKey(t testing.TB) (string, keys.MasterKey) {
	t.Helper()
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	master, err := sopsage.MasterKeyFromRecipient(identity.Recipient().String())
	require.NoError(t, err)
	return identity.String(), master
}

// Manifest encrypts the data, stringData and spec of an object.
func Manifest(t testing.TB, plain string, masters ...keys.MasterKey) string {
	t.Helper()
	return encrypt(t, plain, stages.FormatYAML, "^(data|stringData|spec)$", masters)
}

// Fields encrypts the fields of an object whose keys match the regular expression only.
func Fields(t testing.TB, plain, only string, masters ...keys.MasterKey) string {
	t.Helper()
	return encrypt(t, plain, stages.FormatYAML, only, masters)
}

// File encrypts all values of a file. Each of several master keys is a group, and all are needed.
func File(t testing.TB, plain string, format stages.Format, masters ...keys.MasterKey) string {
	t.Helper()
	return encrypt(t, plain, format, "", masters)
}

func encrypt(t testing.TB, plain string, format stages.Format, only string, masters []keys.MasterKey) string {
	t.Helper()
	settings := config.NewStoresConfig()
	store := map[stages.Format]sops.Store{
		stages.FormatYAML: yaml.NewStore(&settings.YAML), stages.FormatJSON: json.NewStore(&settings.JSON),
		stages.FormatDotenv: dotenv.NewStore(&settings.Dotenv), stages.FormatINI: ini.NewStore(&settings.INI),
		stages.FormatBinary: json.NewBinaryStore(&settings.JSONBinary),
	}[format]
	branches, err := store.LoadPlainFile([]byte(plain))
	require.NoError(t, err)
	tree := sops.Tree{Branches: branches, Metadata: sops.Metadata{EncryptedRegex: only, Version: "3.13.3", LastModified: time.Now().UTC()}}

	key := make([]byte, 32)
	rand.Read(key)
	shares := [][]byte{key}
	if len(masters) > 1 {
		tree.Metadata.ShamirThreshold = len(masters)
		shares, err = shamir.Split(key, len(masters), len(masters))
		require.NoError(t, err)
	}
	for i, master := range masters {
		require.NoError(t, master.Encrypt(shares[i]))
		tree.Metadata.KeyGroups = append(tree.Metadata.KeyGroups, sops.KeyGroup{master})
	}
	cipher := aes.NewCipher()
	mac, err := tree.Encrypt(key, cipher)
	require.NoError(t, err)
	tree.Metadata.MessageAuthenticationCode, err = cipher.Encrypt(mac, key, tree.Metadata.LastModified.Format(time.RFC3339))
	require.NoError(t, err)
	encrypted, err := store.EmitEncryptedFile(tree)
	require.NoError(t, err)
	return string(encrypted)
}
