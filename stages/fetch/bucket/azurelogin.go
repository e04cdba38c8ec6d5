package bucket

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

const azureStorageScope = "https://storage.azure.com/.default"

// azureLogin makes the client for a Bucket of the provider azure.
type azureLogin struct {
	*session.Session
	spec     sourcev1.BucketSpec
	route    session.Route
	endpoint *url.URL
	options  azblob.ClientOptions
}

func connectAzure(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec, route session.Route) (storage, error) {
	endpoint, err := url.Parse(spec.Endpoint)
	if err != nil || !session.IsHTTP(endpoint) {
		return nil, failure.Newf(sourcev1.URLInvalidReason, "spec.endpoint must be a URL such as https://account.blob.core.windows.net")
	}
	secret, err := s.OptionalSecret(ctx, "spec.secretRef", spec.SecretRef)
	if err != nil {
		return nil, err
	}
	transport := s.Transport(route)
	transport.DisableCompression = true // do not unzip a blob that is stored in gzip
	login := azureLogin{Session: s, spec: spec, route: route, endpoint: endpoint}
	login.options.Transport = &http.Client{Transport: transport}
	login.options.Retry.MaxRetries = maxAttempts - 1
	client, err := login.newClient(ctx, secret)
	return azureContainer{client: client, endpoint: session.PublicURL(endpoint), name: spec.BucketName}, err
}

// newClient takes the first kind of credential that the Secret has, in Flux's order.
func (l azureLogin) newClient(ctx context.Context, secret session.Secret) (*azblob.Client, error) {
	l.Redact(secret.Text("clientSecret"), secret.Text("accountKey"))
	switch {
	case secret.Text("clientSecret") != "" || secret.Text("clientCertificate") != "":
		credential, err := l.principal(secret)
		if err != nil {
			return nil, secret.Invalid("%w", err)
		}
		return azblob.NewClient(l.spec.Endpoint, credential, &l.options)
	case !secret.IsSet() || secret.Text("clientId") != "":
		credential, err := l.identity(ctx, secret)
		if err != nil {
			return nil, err
		}
		return azblob.NewClient(l.spec.Endpoint, credential, &l.options)
	case secret.Text("accountKey") != "":
		account, _, _ := strings.Cut(l.endpoint.Hostname(), ".")
		key, err := azblob.NewSharedKeyCredential(account, strings.TrimSpace(secret.Text("accountKey")))
		if err != nil {
			return nil, secret.Invalid("accountKey is not in base64")
		}
		return azblob.NewClientWithSharedKeyCredential(l.spec.Endpoint, key, &l.options)
	case secret.Text("sasKey") != "":
		return l.withSignature(secret)
	}
	return nil, secret.Invalid("it needs clientId, accountKey or sasKey")
}

// principal returns the credential of a service principal.
func (l azureLogin) principal(secret session.Secret) (azcore.TokenCredential, error) {
	options := l.options.ClientOptions
	options.Cloud.ActiveDirectoryAuthorityHost = secret.Text("authorityHost")
	tenant := secret.Text("tenantId")
	client := secret.Text("clientId")
	if password := secret.Text("clientSecret"); password != "" {
		return azidentity.NewClientSecretCredential(tenant, client, password, &azidentity.ClientSecretCredentialOptions{ClientOptions: options})
	}
	chain, key, err := azidentity.ParseCertificates(secret.Data["clientCertificate"], secret.Data["clientCertificatePassword"])
	if err != nil {
		return nil, errors.New("clientCertificate cannot be read")
	}
	sendChain, _ := strconv.ParseBool(secret.Text("clientCertificateSendChain"))
	return azidentity.NewClientCertificateCredential(tenant, client, chain, key, &azidentity.ClientCertificateCredentialOptions{ClientOptions: options, SendCertificateChain: sendChain})
}

// identity returns the credential of a ServiceAccount or of the pod. A Secret's clientId picks one of the pod's managed identities.
func (l azureLogin) identity(ctx context.Context, secret session.Secret) (azcore.TokenCredential, error) {
	identity, err := l.CloudIdentity(l.spec.Provider, l.spec.ServiceAccountName, l.route)
	if err != nil {
		return nil, err
	}
	credential, err := identity.AzureStorage(ctx, l.endpoint)
	if err == nil && secret.IsSet() {
		if !identity.IsOwn() {
			return nil, secret.Invalid("clientId alone borrows a managed identity of Sluice's, and the source has %s", identity)
		}
		credential, err = azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ID: azidentity.ClientID(secret.Text("clientId"))})
	}
	var token azcore.AccessToken
	if err == nil {
		token, err = credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{azureStorageScope}})
	}
	if err != nil {
		return nil, session.LoginFailure(l.spec.Provider, identity, err)
	}
	l.Redact(token.Token)
	return fixedToken(token), nil
}

// fixedToken keeps a server's challenge from asking for a token with another scope.
type fixedToken azcore.AccessToken

func (t fixedToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken(t), nil
}

func (l azureLogin) withSignature(secret session.Secret) (*azblob.Client, error) {
	signature, err := url.ParseQuery(strings.TrimPrefix(strings.TrimSpace(secret.Text("sasKey")), "?"))
	if err != nil {
		return nil, secret.Invalid("sasKey is no query of a URL")
	}
	l.Redact(signature.Get("sig"), url.QueryEscape(signature.Get("sig")))
	query := l.endpoint.Query()
	maps.Copy(query, signature)
	signed := *l.endpoint
	signed.RawQuery = query.Encode()
	return azblob.NewClientWithNoCredential(signed.String(), &l.options)
}
