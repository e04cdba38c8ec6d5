package fetch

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
)

// bucketAttempts is for each request. The worker tries the whole fetch again too.
const bucketAttempts = 3

func (f *fetcher) bucketClient(ctx context.Context, spec sourcev1.BucketSpec) (*minio.Client, error) {
	isAWS := spec.Provider == sourcev1.BucketProviderAmazon
	settings := []setting{
		{"spec.provider " + spec.Provider, spec.Provider != "" && spec.Provider != sourcev1.BucketProviderGeneric && !isAWS},
		{"spec.serviceAccountName", spec.ServiceAccountName != ""},
	}
	if sts := spec.STS; sts != nil {
		settings = append(settings, setting{"spec.sts.provider " + sts.Provider, sts.Provider != sourcev1.STSProviderLDAP})
	}
	if err := refuse(settings...); err != nil {
		return nil, err
	}
	if spec.STS != nil && isAWS {
		return nil, failf(sourcev1.InvalidSTSConfigurationReason, "spec.sts.provider ldap needs spec.provider generic")
	}
	if err := s3utils.CheckValidBucketName(spec.BucketName); err != nil {
		return nil, failf(sourcev1.BucketOperationFailedReason, "spec.bucketName: %w", err)
	}
	route, err := f.routeBy(ctx, "spec.certSecretRef", spec.CertSecretRef, spec.ProxySecretRef)
	if err != nil {
		return nil, err
	}
	login, err := f.bucketLogin(ctx, spec)
	if err != nil {
		return nil, err
	}
	f.hidden = append(f.hidden, login.SecretAccessKey, login.SessionToken)
	transport := f.transport(route)
	transport.DisableCompression = true // an object that is stored in gzip stays so
	client, err := minio.New(spec.Endpoint, &minio.Options{
		Creds:  credentials.NewStaticV4(login.AccessKeyID, login.SecretAccessKey, login.SessionToken),
		Region: spec.Region, Secure: !spec.Insecure, Transport: transport, MaxRetries: bucketAttempts,
	})
	if err != nil {
		return nil, failf(sourcev1.URLInvalidReason, "spec.endpoint must be a host, or a host and a port, with no scheme or path")
	}
	return client, nil
}

// bucketLogin returns no keys for a public bucket.
func (f *fetcher) bucketLogin(ctx context.Context, spec sourcev1.BucketSpec) (credentials.Value, error) {
	switch {
	case spec.SecretRef != nil:
		keys, err := f.credentials(ctx, "spec.secretRef", spec.SecretRef)
		if err == nil && (keys.text("accesskey") == "" || keys.text("secretkey") == "") {
			err = keys.invalid("it needs accesskey and secretkey")
		}
		return credentials.Value{AccessKeyID: keys.text("accesskey"), SecretAccessKey: keys.text("secretkey")}, err
	case spec.STS != nil:
		return f.ldapLogin(ctx, spec)
	case spec.Provider == sourcev1.BucketProviderAmazon:
		return f.awsLogin(ctx)
	}
	return credentials.Value{}, nil
}

// awsLogin returns the worker's own identity, as Flux does for a bucket with no Secret.
func (f *fetcher) awsLogin(ctx context.Context) (credentials.Value, error) {
	f.presented = append(f.presented, "the worker's AWS identity")
	// The library's chain of providers would drop the error.
	login, err := f.retrieve(ctx, route{}, &credentials.EnvAWS{})
	if login.AccessKeyID == "" {
		login, err = f.retrieve(ctx, route{}, &credentials.IAM{})
	}
	if err == nil && login.AccessKeyID == "" {
		err = errors.New("it has no keys")
	}
	if err != nil {
		return login, failf(sourcev1.AuthenticationFailedReason, "spec.provider is aws with no spec.secretRef, and the worker's AWS identity fails: %w", err)
	}
	return login, nil
}

func (f *fetcher) ldapLogin(ctx context.Context, spec sourcev1.BucketSpec) (credentials.Value, error) {
	route, err := f.routeBy(ctx, "spec.sts.certSecretRef", spec.STS.CertSecretRef, spec.ProxySecretRef)
	if err != nil {
		return credentials.Value{}, err
	}
	user, err := f.credentials(ctx, "spec.sts.secretRef", spec.STS.SecretRef)
	if err != nil {
		return credentials.Value{}, err
	}
	f.presented = append(f.presented, spec.STS.Endpoint)
	f.hideLogin(user.text("username"), user.text("password"))
	login, err := f.retrieve(ctx, route, &credentials.LDAPIdentity{
		STSEndpoint: spec.STS.Endpoint, LDAPUsername: user.text("username"), LDAPPassword: user.text("password"),
	})
	if err != nil {
		return login, fmt.Errorf("spec.sts: %w", err)
	}
	return login, nil
}

func (f *fetcher) retrieve(ctx context.Context, by route, provider credentials.Provider) (credentials.Value, error) {
	deadline, _ := ctx.Deadline() // providers take a client, and no context
	client := &http.Client{Transport: f.transport(by), Timeout: max(time.Until(deadline), time.Nanosecond)}
	return provider.RetrieveWithCredContext(&credentials.CredContext{Client: client})
}
