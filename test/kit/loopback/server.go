// Package loopback has what the test servers share: HTTPS, proxies, and a way to find programs.
package loopback

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"
)

// Server is an HTTP server on a free port.
type Server struct{ *httptest.Server }

// Serve starts a server. With client, it speaks HTTPS and admits only that certificate.
func Serve(handler http.Handler, secure bool, client *Certificate) Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // clients that hang up or distrust us are expected
	if client != nil {
		server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
		server.TLS.ClientCAs.AppendCertsFromPEM(client.PEM)
	}
	if secure || client != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	return Server{server}
}

// Address returns the host and port.
func (s Server) Address() string { return s.Listener.Addr().String() }

// CA returns the certificate to trust as PEM, or nil without TLS.
func (s Server) CA() []byte {
	if s.Certificate() == nil {
		return nil
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
}

// Certificate is a client's, signed by itself.
type Certificate struct{ PEM, Key []byte }

// NewCertificate makes a certificate that is good for a day.
func NewCertificate() (*Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	return &Certificate{
		PEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}, err
}
