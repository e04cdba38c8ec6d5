package keys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/getsops/sops/v3/azkv"
	"github.com/getsops/sops/v3/gcpkms"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/kms"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// The entries of a keyring that hold credentials for a key service.
const (
	vaultEntry = "sops.vault-token"
	awsEntry   = "sops.aws-kms"
	gcpEntry   = "sops.gcp-kms"
	azureEntry = "sops.azure-kv"
)

// services reaches Vault and the clouds' key services.
type services struct {
	entries  map[string][]byte
	identity Identity
}

type serviceKey interface {
	DecryptContext(ctx context.Context) ([]byte, error)
}

func (s services) unwrapRemote(ctx context.Context, master keys.MasterKey) ([]byte, error) {
	if service, logIn := s.accountLogin(master); logIn != nil {
		return unwrapAfterLogin(ctx, service, logIn)
	}
	switch master := master.(type) {
	case *hcvault.MasterKey:
		return s.callService(ctx, master, vaultEntry, func(token string) error {
			hcvault.Token(token).ApplyToMasterKey(master)
			return nil
		}, func(token string) error { return checkVault(master, s.entries, token != "") })
	case *kms.MasterKey:
		return s.callService(ctx, master, awsEntry, func(entry string) error { return logInToAWS(master, entry) },
			func(string) error { return checkAWS(master.Arn) })
	case *gcpkms.MasterKey:
		return s.callService(ctx, master, gcpEntry, func(entry string) error { return logInToGCP(master, entry) },
			func(string) error { return nil }) // the file has no say in the address
	case *azkv.MasterKey:
		return s.callService(ctx, master, azureEntry, func(entry string) error {
			credential, err := s.azureCredential(entry)
			azkv.NewTokenCredential(credential).ApplyToMasterKey(master)
			return err
		}, func(entry string) error { return checkAzure(master.VaultURL, namedAzureVault(entry)) })
	}
	return nil, errors.New("Sluice does not support this key service")
}

// callService refuses to call without an entry, unless the own identity is allowed: each SDK would fall back to the
// process's credentials. checkAddress then gets an empty entry.
func (s services) callService(ctx context.Context, master serviceKey, name string, logIn, checkAddress func(entry string) error) ([]byte, error) {
	entry, err := filetree.Text(s.entries[name])
	entry = strings.TrimSpace(entry)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s is no text", name)
	case entry != "":
		if err := logIn(entry); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	case !s.identity.Own:
		return nil, fmt.Errorf("%s%s entry", stages.NoLoginPrefix, strings.TrimPrefix(name, "sops."))
	}
	if err := checkAddress(entry); err != nil {
		return nil, err
	}
	key, err := master.DecryptContext(ctx)
	if err != nil {
		secrets := redact.New(entry)
		return nil, errors.New(secrets.Redact(err.Error()))
	}
	return key, nil
}

func logInToAWS(master *kms.MasterKey, entry string) error {
	var login struct {
		ID      string `json:"aws_access_key_id"`
		Secret  string `json:"aws_secret_access_key"`
		Session string `json:"aws_session_token"`
	}
	if yaml.Unmarshal([]byte(entry), &login) != nil || login.ID == "" || login.Secret == "" {
		return errors.New("it needs aws_access_key_id and aws_secret_access_key")
	}
	master.AwsProfile = "" // it names a profile on the machine of the file's author
	kms.NewCredentialsProvider(credentials.NewStaticCredentialsProvider(login.ID, login.Secret, login.Session)).ApplyToMasterKey(master)
	return nil
}

func logInToGCP(master *gcpkms.MasterKey, entry string) error {
	var login struct {
		Type string `json:"type"`
	}
	err := yaml.Unmarshal([]byte(entry), &login)
	allowed := login.Type == "service_account" || login.Type == "authorized_user"
	if err != nil || !allowed {
		return errors.New("its type must be service_account or authorized_user: the others can read local files and run commands")
	}
	gcpkms.CredentialJSON(entry).ApplyToMasterKey(master)
	return nil
}

// azureLogin has Flux's fields, and those that "az ad sp create-for-rbac" prints.
type azureLogin struct {
	TenantID            string `json:"tenantId"`
	ClientID            string `json:"clientId"`
	ClientSecret        string `json:"clientSecret"`
	Certificate         string `json:"clientCertificate"`
	CertificatePassword string `json:"clientCertificatePassword"`
	SendChain           bool   `json:"clientCertificateSendChain"`
	AuthorityHost       string `json:"authorityHost"`

	// VaultURL is Sluice's own field, for a vault outside Azure's domains.
	VaultURL string `json:"vaultUrl"`

	Tenant   string `json:"tenant"`
	AppID    string `json:"appId"`
	Password string `json:"password"`
}

// namedAzureVault returns the entry's vaultUrl. An entry that borrows the pod's managed identity has no say.
func namedAzureVault(entry string) string {
	var login azureLogin
	if yaml.Unmarshal([]byte(entry), &login) != nil || cmp.Or(login.ClientSecret, login.Password, login.Certificate) == "" {
		return ""
	}
	return login.VaultURL
}

func (s services) azureCredential(entry string) (azcore.TokenCredential, error) {
	var login azureLogin
	if yaml.Unmarshal([]byte(entry), &login) != nil {
		return nil, errors.New("it is neither YAML nor JSON")
	}
	var options azcore.ClientOptions
	options.Cloud.ActiveDirectoryAuthorityHost = login.AuthorityHost
	tenant := cmp.Or(login.TenantID, login.Tenant)
	client := cmp.Or(login.ClientID, login.AppID)
	secret := cmp.Or(login.ClientSecret, login.Password)
	switch {
	case secret != "":
		return azidentity.NewClientSecretCredential(tenant, client, secret, &azidentity.ClientSecretCredentialOptions{ClientOptions: options})
	case login.Certificate != "":
		chain, key, err := azidentity.ParseCertificates([]byte(login.Certificate), []byte(login.CertificatePassword))
		if err != nil {
			return nil, errors.New("clientCertificate cannot be read")
		}
		return azidentity.NewClientCertificateCredential(tenant, client, chain, key,
			&azidentity.ClientCertificateCredentialOptions{ClientOptions: options, SendCertificateChain: login.SendChain})
	case client != "" && s.identity.Own:
		return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ID: azidentity.ClientID(client)})
	}
	return nil, errors.New("it needs clientSecret or clientCertificate; a managed identity needs --sops-own-identity")
}
