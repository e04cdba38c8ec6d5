package keys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/cloud"
)

// Identity is as whom a Kustomization calls the key services that its keyring has no entry for.
// The stage runs in a process with no cluster, so an identity is plain data and one function.
type Identity struct {
	// Own lets each service's SDK find the process's own credentials.
	Own bool `json:"own,omitempty"`
	// Account says that Token gives the cloud tokens of a ServiceAccount.
	Account bool `json:"account,omitempty"`
	// Vault says that Token gives the logins for the Vault servers that the operator has listed.
	Vault bool `json:"vault,omitempty"`

	Token func(context.Context, TokenRequest) (Token, error) `json:"-"`
}

// TokenRequest has one field set, or none for GCP.
type TokenRequest struct {
	AWSRegion    string   `json:"awsRegion,omitempty"`
	AzureScopes  []string `json:"azureScopes,omitempty"`
	VaultAddress string   `json:"vaultAddress,omitempty"`
}

// Token is a short-lived credential.
type Token struct {
	// Value is a bearer token, AWS' session token, or the token to log in to Vault with.
	Value  string    `json:"value"`
	Expiry time.Time `json:"expiry"`

	AWSKeyID  string `json:"awsKeyID,omitempty"`
	AWSSecret string `json:"awsSecret,omitempty"`

	VaultLoginPath string `json:"vaultLoginPath,omitempty"`
	VaultRole      string `json:"vaultRole,omitempty"`
}

// Identities gives Kustomizations their identities, in a process that has a cluster.
type Identities struct {
	Cloud *cloud.Logins
	Rule  cloud.Rule
	// Vaults returns the Vault servers that take the cluster's tokens. It may be nil.
	Vaults func(ctx context.Context) ([]kustomizev1.VaultInstance, error)
}

// For is the value of [Stage.Identity]. A Kustomization that has a ServiceAccount never gets the process's own identity.
func (i Identities) For(namespace string, decryption *kustomizev1.Decryption) (Identity, error) {
	if cmp.Or(decryption.ServiceAccountName, i.Rule.DefaultAccount) == "" && !i.Rule.OwnIdentity {
		return Identity{}, nil
	}
	as, err := i.Cloud.As(i.Rule, namespace, decryption.ServiceAccountName)
	if err != nil {
		return Identity{}, stages.Fail(meta.FeatureGateDisabledReason, fmt.Errorf("spec.decryption.serviceAccountName: %w", err))
	}
	token := func(ctx context.Context, request TokenRequest) (Token, error) { return i.token(ctx, as, request) }
	return Identity{Own: as.IsOwn(), Account: !as.IsOwn(), Vault: i.Vaults != nil, Token: token}, nil
}

func (i Identities) token(ctx context.Context, as cloud.Identity, request TokenRequest) (Token, error) {
	switch {
	case request.VaultAddress != "":
		return i.vaultLogin(ctx, as, request.VaultAddress)
	case request.AWSRegion != "":
		keys, err := as.AWS(ctx, request.AWSRegion, "").Retrieve(ctx)
		return Token{Value: keys.SessionToken, AWSKeyID: keys.AccessKeyID, AWSSecret: keys.SecretAccessKey}, err
	case len(request.AzureScopes) > 0:
		token, err := as.Azure(ctx).GetToken(ctx, policy.TokenRequestOptions{Scopes: request.AzureScopes})
		return Token{Value: token.Token, Expiry: token.ExpiresOn}, err
	}
	token, err := as.GCP(ctx).Token()
	if err != nil {
		return Token{}, err
	}
	return Token{Value: token.AccessToken, Expiry: token.Expiry}, nil
}

// vaultLogin returns a token of the cluster's for a listed server. The role is Flux's: NAMESPACE_NAME.
func (i Identities) vaultLogin(ctx context.Context, as cloud.Identity, address string) (Token, error) {
	listed, err := i.Vaults(ctx)
	if err != nil {
		return Token{}, err
	}
	n := slices.IndexFunc(listed, func(server kustomizev1.VaultInstance) bool { return server.Address == address })
	if n < 0 {
		return Token{}, errors.New("the ConfigMap of --sops-vault-configmap does not list its address")
	}
	proof, user, err := as.Kubernetes(ctx, address)
	role := strings.ReplaceAll(strings.TrimPrefix(user, "system:serviceaccount:"), ":", "_")
	return Token{Value: proof, VaultLoginPath: listed[n].LoginPath, VaultRole: role}, err
}
