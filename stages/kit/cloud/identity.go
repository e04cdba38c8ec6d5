package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/aws"
	"github.com/fluxcd/pkg/auth/azure"
	"github.com/fluxcd/pkg/auth/gcp"
	"github.com/fluxcd/pkg/auth/generic"
	authutils "github.com/fluxcd/pkg/auth/utils"
	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/oauth2"
)

// Identity is a ServiceAccount, or the process itself. Its methods ask a token service unless a token is cached.
type Identity struct {
	// Account is empty for the process's own identity.
	Account string
	options []auth.Option
}

// IsOwn reports whether this is the process's own identity.
func (i Identity) IsOwn() bool { return i.Account == "" }

func (i Identity) String() string {
	if i.IsOwn() {
		return "Sluice's own identity"
	}
	return "the ServiceAccount " + i.Account
}

// Through returns the identity with a proxy for its token services. proxy may be nil.
func (i Identity) Through(proxy *url.URL) Identity {
	if proxy != nil {
		i.options = i.with(auth.WithProxyURL(*proxy))
	}
	return i
}

func (i Identity) with(more ...auth.Option) []auth.Option { return slices.Concat(i.options, more) }

// Git returns the login for a repository of CodeCommit or Azure DevOps.
func (i Identity) Git(ctx context.Context, provider string, repository *url.URL) (*auth.GitCredentials, error) {
	if provider == azure.ProviderName {
		if err := i.checkAddress(azureDevOps, repository); err != nil {
			return nil, err
		}
	}
	return authutils.GetGitCredentials(ctx, provider, i.with(auth.WithGitURL(*repository))...)
}

// Registry returns the login for a repository of ECR, ACR or Google's registries.
func (i Identity) Registry(ctx context.Context, provider string, repository name.Repository) (*authn.AuthConfig, error) {
	if provider == aws.ProviderName { // the library checks the others' hosts, but only a part of this one
		if err := i.checkAddress(awsRegistry, &url.URL{Scheme: "https", Host: repository.RegistryStr()}); err != nil {
			return nil, err
		}
	}
	login, err := authutils.GetArtifactRegistryCredentials(ctx, provider, repository.RegistryStr(), i.options...)
	if err != nil {
		return nil, err
	}
	return login.Authorization()
}

// AWS returns the credentials for a region. stsEndpoint may be empty.
func (i Identity) AWS(ctx context.Context, region, stsEndpoint string) awssdk.CredentialsProvider {
	return aws.NewCredentialsProvider(ctx, i.with(auth.WithSTSRegion(region), auth.WithSTSEndpoint(stsEndpoint))...)
}

// Azure returns a credential whose tokens have the scope that a client asks for.
func (i Identity) Azure(ctx context.Context) azcore.TokenCredential {
	return azure.NewTokenCredential(ctx, i.options...)
}

// AzureStorage is [Identity.Azure] for a storage account at an address that a tenant chooses.
func (i Identity) AzureStorage(ctx context.Context, endpoint *url.URL) (azcore.TokenCredential, error) {
	return i.Azure(ctx), i.checkAddress(azureStorage, endpoint)
}

// GCP returns a source of access tokens.
func (i Identity) GCP(ctx context.Context) oauth2.TokenSource {
	return gcp.NewTokenSource(ctx, i.options...)
}

// Kubernetes returns a token of the cluster's for an audience, and the user whom the token names.
func (i Identity) Kubernetes(ctx context.Context, audience string) (token, user string, err error) {
	issued, err := auth.GetAccessToken(ctx, generic.Provider{}, i.with(auth.WithAudiences(audience))...)
	if err != nil {
		return "", "", err
	}
	typed, ok := issued.(*generic.Token)
	if !ok {
		return "", "", fmt.Errorf("the token is a %T", issued)
	}
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(typed.Token, &claims); err != nil {
		return "", "", errors.New("the cluster's token is no JWT")
	}
	return typed.Token, claims.Subject, nil
}
