package keys_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	sopskeys "github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/kms"
	"github.com/getsops/sops/v3/pgp"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/sopstest"
)

func newPGPKey(t *testing.T) (string, sopskeys.MasterKey) {
	t.Helper()
	entity, err := openpgp.NewEntity("test", "", "test@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	require.NoError(t, err)
	var public, private bytes.Buffer
	armored, err := armor.Encode(&private, openpgp.PrivateKeyType, nil)
	require.NoError(t, err)
	require.NoError(t, entity.SerializePrivate(armored, nil))
	require.NoError(t, armored.Close())
	require.NoError(t, entity.Serialize(&public))
	ring := filepath.Join(t.TempDir(), "pubring.gpg")
	require.NoError(t, os.WriteFile(ring, public.Bytes(), 0o600))
	master := pgp.NewMasterKeyFromFingerprint(fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint))
	pgp.PubRing(ring).ApplyToMasterKey(master)
	return private.String(), master
}

func TestPGP(t *testing.T) {
	t.Setenv("PATH", "") // no gpg
	key, master := newPGPKey(t)
	other, _ := newPGPKey(t)
	content := files{"s.yaml": sopstest.Manifest(t, secret, master)}
	wantCanary(t, render(t, entries{"other.asc": other, "team.asc": key}, content))
	require.Contains(t, render(t, entries{"other.asc": other}, content).Error, "no *.asc entry has the private key")
}

func TestKeyGroupsNeedEveryShare(t *testing.T) {
	pgpKey, pgpMaster := newPGPKey(t)
	ageKey, ageMaster := sopstest.NewAgeKey(t)
	content := files{"s.yaml": sopstest.Manifest(t, secret, pgpMaster, ageMaster)}
	wantCanary(t, render(t, entries{"a.asc": pgpKey, "a.agekey": ageKey}, content))
	require.Contains(t, render(t, entries{"a.agekey": ageKey}, content).Error, "it needs keys of 2 groups, and has 1")
}

// fakeKMS answers AWS' Encrypt and Decrypt for one access key. It checks no signature.
func fakeKMS(accessKey string) http.HandlerFunc {
	var plaintexts sync.Map
	return func(w http.ResponseWriter, r *http.Request) {
		var call struct{ Plaintext, CiphertextBlob []byte }
		if json.NewDecoder(r.Body).Decode(&call) != nil || !strings.Contains(r.Header.Get("Authorization"), "Credential="+accessKey+"/") {
			http.Error(w, `{"__type": "AccessDeniedException"}`, http.StatusBadRequest)
			return
		}
		if r.Header.Get("X-Amz-Target") == "TrentService.Encrypt" {
			call.CiphertextBlob = []byte(rand.Text())
			plaintexts.Store(string(call.CiphertextBlob), call.Plaintext)
		} else if plaintext, found := plaintexts.Load(string(call.CiphertextBlob)); found {
			call.Plaintext = plaintext.([]byte)
		}
		_ = json.NewEncoder(w).Encode(call)
	}
}

func TestAWSKMS(t *testing.T) {
	server := httptest.NewServer(fakeKMS("TEAM"))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "TEAM", "AWS_SECRET_ACCESS_KEY": "x",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	content := files{"s.yaml": sopstest.Manifest(t, secret, kms.NewMasterKey("arn:aws:kms:eu-west-1:111122223333:key/team", "", nil))}

	wantCanary(t, render(t, entries{"sops.aws-kms": "aws_access_key_id: TEAM\naws_secret_access_key: x"}, content))
	require.Contains(t, render(t, entries{"sops.aws-kms": "aws_access_key_id: OTHER\naws_secret_access_key: x"}, content).Error, "AccessDeniedException")
	require.Contains(t, render(t, nil, content).Error, "there is no sops.aws-kms entry")
}

// These are refused before any request, so the keys need not exist.
func TestCredentialsThatBorrowFromThePodAreRefused(t *testing.T) {
	_, master := sopstest.NewAgeKey(t)
	const created = `created_at: "2026-01-01T00:00:00Z", enc: AAAA`
	content := files{"s.yaml": strings.Replace(sopstest.Manifest(t, secret, master), "sops:\n", `sops:
    gcp_kms: [{resource_id: none, `+created+`}]
    azure_kv: [{vault_url: "https://127.0.0.1:0", name: team, version: "1", `+created+`}]
`, 1)}
	failure := render(t, entries{"sops.gcp-kms": `{"type": "external_account"}`, "sops.azure-kv": "tenantId: team"}, content).Error
	require.Contains(t, failure, "sops.gcp-kms: its type must be service_account or authorized_user")
	require.Contains(t, failure, "sops.azure-kv: it needs clientSecret or clientCertificate")
}
