package session

import (
	"bytes"
	"context"
	"crypto/tls"
	"net/url"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/secrets"
	corev1 "k8s.io/api/core/v1"
)

// Route is how a server is reached and trusted.
type Route struct {
	TLS *tls.Config
	// Proxy is nil if the environment's proxy settings apply.
	Proxy *url.URL
	// Insecure is spec.insecure, which allows HTTP.
	Insecure bool
}

// proxyCanRead reports whether the tenant's proxy could pass for the server.
func (r Route) proxyCanRead() bool {
	return r.Proxy != nil && (r.Insecure || r.TLS.RootCAs != nil)
}

// Route reads the TLS keys in certificates, if it has any, and the proxy's Secret, if one is named.
func (s *Session) Route(ctx context.Context, certificates Secret, proxyRef *meta.LocalObjectReference) (Route, error) {
	config, err := tlsConfig(ctx, certificates)
	if err != nil {
		return Route{}, err
	}
	proxy, err := s.OptionalSecret(ctx, "spec.proxySecretRef", proxyRef)
	if err != nil || !proxy.IsSet() {
		return Route{TLS: config}, err
	}
	address, err := proxyURL(ctx, proxy)
	if err != nil {
		return Route{}, err
	}
	password, _ := address.User.Password()
	s.RedactLogin(address.User.Username(), password)
	return Route{TLS: config, Proxy: address}, nil
}

// RouteByRef is like [Session.Route], for certificates that have a Secret of their own. That Secret must hold a certificate.
func (s *Session) RouteByRef(ctx context.Context, field string, certRef, proxyRef *meta.LocalObjectReference) (Route, error) {
	certificates, err := s.OptionalSecret(ctx, field, certRef)
	if err != nil {
		return Route{}, err
	}
	r, err := s.Route(ctx, certificates, proxyRef)
	if err == nil && certificates.IsSet() && r.TLS.RootCAs == nil && r.TLS.Certificates == nil {
		err = certificates.Invalid("it needs ca.crt, or tls.crt and tls.key")
	}
	return r, err
}

func proxyURL(ctx context.Context, secret Secret) (*url.URL, error) {
	object := secret.object(secrets.KeyAddress, secrets.KeyUsername, secrets.KeyPassword)
	// The library refuses socks5h, which Go's clients treat as socks5.
	if rest, found := bytes.CutPrefix(object.Data[secrets.KeyAddress], []byte("socks5h://")); found {
		object.Data[secrets.KeyAddress] = append([]byte("socks5://"), rest...)
	}
	address, err := secrets.ProxyURLFromSecret(ctx, object)
	if err != nil || address.Host == "" {
		// The library's error quotes the address, which may hold a password.
		return nil, secret.Invalid("address must be an http, https or socks5 URL")
	}
	return address, nil
}

// object returns some of the Secret's keys in the form that Flux's library takes. An empty value counts as absent.
func (s Secret) object(keys ...string) *corev1.Secret {
	object := &corev1.Secret{Data: map[string][]byte{}}
	for _, key := range keys {
		if len(s.Data[key]) > 0 {
			object.Data[key] = s.Data[key]
		}
	}
	return object
}
