package bucket

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// defaultRegion is where the process asks for its own keys if nothing names a region.
const defaultRegion = "us-east-1"

func checkSTS(spec sourcev1.BucketSpec) error {
	isAWS := spec.Provider == sourcev1.BucketProviderAmazon
	switch {
	case spec.STS == nil:
	case spec.STS.Provider == sourcev1.STSProviderLDAP && isAWS:
		return failure.Newf(sourcev1.InvalidSTSConfigurationReason, "spec.sts.provider ldap needs spec.provider generic")
	case spec.STS.Provider != sourcev1.STSProviderLDAP && !isAWS:
		return failure.Newf(sourcev1.InvalidSTSConfigurationReason, "spec.sts.provider %s needs spec.provider aws", spec.STS.Provider)
	}
	return nil
}

// findS3Login returns no keys for a public bucket.
func findS3Login(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec, route session.Route) (credentials.Value, error) {
	switch {
	case spec.SecretRef != nil:
		keys, err := s.OptionalSecret(ctx, "spec.secretRef", spec.SecretRef)
		incomplete := keys.Text("accesskey") == "" || keys.Text("secretkey") == ""
		if err == nil && incomplete {
			err = keys.Invalid("it needs accesskey and secretkey")
		}
		return credentials.Value{AccessKeyID: keys.Text("accesskey"), SecretAccessKey: keys.Text("secretkey")}, err
	case spec.Provider == sourcev1.BucketProviderAmazon:
		return awsLogin(ctx, s, spec, route)
	case spec.STS != nil:
		return ldapLogin(ctx, s, spec)
	}
	return credentials.Value{}, nil
}

// awsLogin allows any route to the bucket, since a request carries a signature and not the key.
func awsLogin(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec, route session.Route) (credentials.Value, error) {
	identity, err := s.CloudIdentity(spec.Provider, spec.ServiceAccountName, session.Route{Proxy: route.Proxy, TLS: &tls.Config{}})
	if err != nil {
		return credentials.Value{}, err
	}
	region := spec.Region
	if identity.IsOwn() {
		region = cmp.Or(region, os.Getenv("AWS_REGION"), defaultRegion)
	}
	sts := cmp.Or(spec.STS, &sourcev1.BucketSTSSpec{})
	keys, err := identity.AWS(ctx, region, sts.Endpoint).Retrieve(ctx)
	if err != nil {
		return credentials.Value{}, session.LoginFailure(spec.Provider, identity, err)
	}
	return credentials.Value{AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken}, nil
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
	provider := &credentials.LDAPIdentity{STSEndpoint: spec.STS.Endpoint, LDAPUsername: user.Text("username"), LDAPPassword: user.Text("password")}
	deadline, _ := ctx.Deadline() // the provider takes a client, and no context
	client := &http.Client{Transport: s.Transport(route), Timeout: max(time.Until(deadline), time.Nanosecond)}
	login, err := provider.RetrieveWithCredContext(&credentials.CredContext{Client: client})
	if err != nil {
		return login, fmt.Errorf("spec.sts: %w", err)
	}
	return login, nil
}
