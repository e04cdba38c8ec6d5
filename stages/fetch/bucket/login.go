package bucket

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// maxAttempts applies to each request. The worker also retries the whole fetch.
const maxAttempts = 3

func newClient(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec) (*minio.Client, error) {
	isAWS := spec.Provider == sourcev1.BucketProviderAmazon
	settings := []failure.Setting{
		{Name: "spec.provider " + spec.Provider, IsSet: spec.Provider != "" && spec.Provider != sourcev1.BucketProviderGeneric && !isAWS},
		{Name: "spec.serviceAccountName", IsSet: spec.ServiceAccountName != ""},
	}
	if sts := spec.STS; sts != nil {
		settings = append(settings, failure.Setting{Name: "spec.sts.provider " + sts.Provider, IsSet: sts.Provider != sourcev1.STSProviderLDAP})
	}
	if err := failure.Unsupported(settings...); err != nil {
		return nil, err
	}
	if spec.STS != nil && isAWS {
		return nil, failure.Newf(sourcev1.InvalidSTSConfigurationReason, "spec.sts.provider ldap needs spec.provider generic")
	}
	if err := s3utils.CheckValidBucketName(spec.BucketName); err != nil {
		return nil, failure.Newf(sourcev1.BucketOperationFailedReason, "spec.bucketName: %w", err)
	}
	route, err := s.RouteByRef(ctx, "spec.certSecretRef", spec.CertSecretRef, spec.ProxySecretRef)
	if err != nil {
		return nil, err
	}
	login, err := findLogin(ctx, s, spec)
	if err != nil {
		return nil, err
	}
	s.Redact(login.SecretAccessKey, login.SessionToken)
	transport := s.Transport(route)
	transport.DisableCompression = true // do not unzip an object that is stored in gzip
	client, err := minio.New(spec.Endpoint, &minio.Options{
		Creds:  credentials.NewStaticV4(login.AccessKeyID, login.SecretAccessKey, login.SessionToken),
		Region: spec.Region, Secure: !spec.Insecure, Transport: transport, MaxRetries: maxAttempts,
	})
	if err != nil {
		return nil, failure.Newf(sourcev1.URLInvalidReason, "spec.endpoint must be a host, or a host and a port, with no scheme or path")
	}
	return client, nil
}

// findLogin returns no keys for a public bucket.
func findLogin(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec) (credentials.Value, error) {
	switch {
	case spec.SecretRef != nil:
		keys, err := s.OptionalSecret(ctx, "spec.secretRef", spec.SecretRef)
		incomplete := keys.Text("accesskey") == "" || keys.Text("secretkey") == ""
		if err == nil && incomplete {
			err = keys.Invalid("it needs accesskey and secretkey")
		}
		return credentials.Value{AccessKeyID: keys.Text("accesskey"), SecretAccessKey: keys.Text("secretkey")}, err
	case spec.STS != nil:
		return ldapLogin(ctx, s, spec)
	case spec.Provider == sourcev1.BucketProviderAmazon:
		return awsLogin(ctx, s)
	}
	return credentials.Value{}, nil
}

// awsLogin returns the worker's own identity, as Flux does for a bucket with no Secret.
func awsLogin(ctx context.Context, s *session.Session) (credentials.Value, error) {
	s.AddToScope("the worker's AWS identity")
	// The library's chain of providers would drop the error.
	login, err := retrieve(ctx, s, session.Route{}, &credentials.EnvAWS{})
	if login.AccessKeyID == "" {
		login, err = retrieve(ctx, s, session.Route{}, &credentials.IAM{})
	}
	if err == nil && login.AccessKeyID == "" {
		err = errors.New("it has no keys")
	}
	if err != nil {
		return login, failure.Newf(sourcev1.AuthenticationFailedReason, "spec.provider is aws with no spec.secretRef, and the worker's AWS identity fails: %w", err)
	}
	return login, nil
}

func ldapLogin(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec) (credentials.Value, error) {
	route, err := s.RouteByRef(ctx, "spec.sts.certSecretRef", spec.STS.CertSecretRef, spec.ProxySecretRef)
	if err != nil {
		return credentials.Value{}, err
	}
	user, err := s.OptionalSecret(ctx, "spec.sts.secretRef", spec.STS.SecretRef)
	if err != nil {
		return credentials.Value{}, err
	}
	s.AddToScope(spec.STS.Endpoint)
	s.RedactLogin(user.Text("username"), user.Text("password"))
	login, err := retrieve(ctx, s, route, &credentials.LDAPIdentity{
		STSEndpoint: spec.STS.Endpoint, LDAPUsername: user.Text("username"), LDAPPassword: user.Text("password"),
	})
	if err != nil {
		return login, fmt.Errorf("spec.sts: %w", err)
	}
	return login, nil
}

func retrieve(ctx context.Context, s *session.Session, by session.Route, provider credentials.Provider) (credentials.Value, error) {
	deadline, _ := ctx.Deadline() // providers take a client, and no context
	client := &http.Client{Transport: s.Transport(by), Timeout: max(time.Until(deadline), time.Nanosecond)}
	return provider.RetrieveWithCredContext(&credentials.CredContext{Client: client})
}
