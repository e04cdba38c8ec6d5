package keys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/getsops/sops/v3/azkv"
	"github.com/getsops/sops/v3/gcpkms"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/kms"
	vault "github.com/hashicorp/vault/api"
	"golang.org/x/oauth2"

	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// accountLogin returns the function that gives master the credentials of the Kustomization's identity, and that returns
// the secrets among them. It returns nil if the keyring has an entry for the service, or the identity has no tokens.
func (s services) accountLogin(master keys.MasterKey) (serviceKey, func(context.Context) ([]string, error)) {
	lacks := func(entry string) bool { return len(s.entries[entry]) == 0 }
	switch master := master.(type) {
	case *hcvault.MasterKey:
		if lacks(vaultEntry) && s.identity.Vault {
			return master, func(ctx context.Context) ([]string, error) { return s.identity.logInToVault(ctx, master) }
		}
	case *kms.MasterKey:
		if lacks(awsEntry) && s.identity.Account {
			return master, func(ctx context.Context) ([]string, error) { return s.identity.logInToAWS(ctx, master) }
		}
	case *gcpkms.MasterKey:
		if lacks(gcpEntry) && s.identity.Account {
			return master, func(ctx context.Context) ([]string, error) { return s.identity.logInToGCP(ctx, master) }
		}
	case *azkv.MasterKey:
		if lacks(azureEntry) && s.identity.Account {
			azkv.NewTokenCredential(azureTokens(s.identity)).ApplyToMasterKey(master)
			return master, func(context.Context) ([]string, error) { return nil, checkAzure(master.VaultURL, "") }
		}
	}
	return nil, nil
}

func unwrapAfterLogin(ctx context.Context, master serviceKey, logIn func(context.Context) ([]string, error)) (key []byte, err error) {
	secrets, err := logIn(ctx)
	if err == nil {
		key, err = master.DecryptContext(ctx)
	}
	if err != nil {
		redactor := redact.New(secrets...)
		return nil, errors.New(redactor.Redact(err.Error()))
	}
	return key, nil
}

func (i Identity) logInToAWS(ctx context.Context, master *kms.MasterKey) (secrets []string, err error) {
	if err := checkAWS(master.Arn); err != nil {
		return nil, err
	}
	const regionField = 3
	token, err := i.Token(ctx, TokenRequest{AWSRegion: strings.Split(master.Arn, ":")[regionField]})
	master.AwsProfile = "" // it names a profile on the machine of the file's author
	kms.NewCredentialsProvider(credentials.NewStaticCredentialsProvider(token.AWSKeyID, token.AWSSecret, token.Value)).ApplyToMasterKey(master)
	return []string{token.AWSSecret, token.Value}, err
}

func (i Identity) logInToGCP(ctx context.Context, master *gcpkms.MasterKey) (secrets []string, err error) {
	token, err := i.Token(ctx, TokenRequest{})
	gcpkms.NewTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token.Value})).ApplyToMasterKey(master)
	return []string{token.Value}, err
}

// azureTokens asks for each token when the SDK does, since the vault names the scope.
type azureTokens Identity

func (a azureTokens) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if len(options.Scopes) == 0 {
		return azcore.AccessToken{}, errors.New("the vault names no scope")
	}
	token, err := a.Token(ctx, TokenRequest{AzureScopes: options.Scopes})
	return azcore.AccessToken{Token: token.Value, ExpiresOn: token.Expiry}, err
}

func (i Identity) logInToVault(ctx context.Context, master *hcvault.MasterKey) (secrets []string, err error) {
	if err := checkVaultPath(master); err != nil || master.VaultAddress == "" {
		return nil, cmp.Or(err, errors.New("it has no address"))
	}
	proof, err := i.Token(ctx, TokenRequest{VaultAddress: master.VaultAddress})
	if err != nil {
		return nil, err
	}
	secrets = []string{proof.Value}
	config := vault.DefaultConfig()
	config.Address = master.VaultAddress
	client, err := vault.NewClient(config)
	if err != nil {
		return secrets, err
	}
	client.ClearToken() // that of $VAULT_TOKEN
	answer, err := client.Logical().WriteWithContext(ctx, proof.VaultLoginPath, map[string]any{"role": proof.VaultRole, "jwt": proof.Value})
	if err != nil {
		return secrets, fmt.Errorf("logging in as the role %s: %w", proof.VaultRole, err)
	}
	if answer == nil || answer.Auth == nil || answer.Auth.ClientToken == "" {
		return secrets, errors.New("the login gives no token") // sops would then take the process's own
	}
	hcvault.Token(answer.Auth.ClientToken).ApplyToMasterKey(master)
	return append(secrets, answer.Auth.ClientToken), nil
}
