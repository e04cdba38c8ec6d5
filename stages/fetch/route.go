package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
)

// route is how a server is reached and trusted.
type route struct {
	tls *tls.Config
	// proxy is nil where the environment decides.
	proxy *url.URL
}

// route reads the proxy's Secret, and the TLS keys of certificates.
func (f *fetcher) route(ctx context.Context, certificates secret, proxyRef *meta.LocalObjectReference) (r route, err error) {
	if r.tls, err = tlsConfig(certificates); err != nil {
		return route{}, err
	}
	proxy, err := f.credentials(ctx, "spec.proxySecretRef", proxyRef)
	if err != nil || !proxy.named() {
		return r, err
	}
	r.proxy, err = url.Parse(proxy.text("address"))
	if err != nil || r.proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, r.proxy.Scheme) {
		return route{}, proxy.invalid("address must be an http, https or socks5 URL")
	}
	if username := proxy.text("username"); username != "" {
		r.proxy.User = url.UserPassword(username, proxy.text("password"))
	}
	password, _ := r.proxy.User.Password()
	f.hideLogin(r.proxy.User.Username(), password)
	return r, nil
}

// routeBy is route for a source whose certificates have a Secret of their own.
func (f *fetcher) routeBy(ctx context.Context, field string, certRef, proxyRef *meta.LocalObjectReference) (route, error) {
	certificates, err := f.credentials(ctx, field, certRef)
	if err != nil {
		return route{}, err
	}
	r, err := f.route(ctx, certificates, proxyRef)
	if err == nil && certificates.named() && r.tls.RootCAs == nil && r.tls.Certificates == nil {
		err = certificates.invalid("it needs ca.crt, or tls.crt and tls.key")
	}
	return r, err
}

// tlsConfig reads Flux's keys, under their present and their old names.
func tlsConfig(s secret) (*tls.Config, error) {
	config := &tls.Config{}
	if ca := cmp.Or(s.text("ca.crt"), s.text("caFile")); ca != "" {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			return nil, s.invalid("ca.crt holds no PEM certificate")
		}
	}
	certificate, key := cmp.Or(s.text("tls.crt"), s.text("certFile")), cmp.Or(s.text("tls.key"), s.text("keyFile"))
	if certificate != "" || key != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return nil, s.invalid("tls.crt and tls.key are no pair: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// transport returns connections that no other fetch shares.
func (f *fetcher) transport(r route) *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.MaxIdleConnsPerHost = r.tls.Clone(), concurrentDownloads
	if r.proxy != nil {
		transport.Proxy = http.ProxyURL(r.proxy)
	}
	f.atEnd(transport.CloseIdleConnections)
	return transport
}

// get asks for a URL with no credentials but those in it.
func (f *fetcher) get(ctx context.Context, address *url.URL) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	return send(&http.Client{Transport: f.transport(route{})}, request)
}

func send(client *http.Client, request *http.Request) (*http.Response, error) {
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // without the URL, whose query may be a signature
	}
	return response, err
}

func isHTTP(address *url.URL) bool {
	return (address.Scheme == "http" || address.Scheme == "https") && address.Host != ""
}

// public returns a URL without the parts that can hold a secret.
func public(address *url.URL) string {
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String()
}
