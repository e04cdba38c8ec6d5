// Package clouds plays the token services, registries, buckets and key services of AWS, Azure, GCP and GitHub, and a Vault.
// It keeps to their protocols and checks no signature: a token only names whose it is. Start at [Start].
package clouds

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Own is the subject of the process's own identity, at each cloud.
const Own = "controller"

// Backends are the servers behind the clouds' services. They get a request once it has shown a token.
type Backends struct {
	Git, Registry, Cluster http.Handler
	// Files are the objects of every bucket.
	Files map[string]string
}

// Clouds is an HTTPS proxy on loopback that plays the hosts itself. Nothing passes through it.
type Clouds struct {
	// Env makes a process use the proxy and trust it, and gives that process an identity at each cloud that needs no metadata address.
	Env []string
	// CA is the certificate of all hosts, as PEM.
	CA []byte

	backends Backends
	mutex    sync.Mutex
	logins   []string
}

// Start starts the stand-ins, which stop with the test.
func Start(t *testing.T, backends Backends) *Clouds {
	c := &Clouds{backends: backends}
	services := c.services()
	hosts := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if service, known := services[strings.TrimSuffix(r.Host, ":443")]; known {
			service(w, r)
			return
		}
		http.NotFound(w, r)
	}))
	hosts.TLS = &tls.Config{Certificates: []tls.Certificate{c.newCertificate(t, slices.Collect(maps.Keys(services)))}}
	hosts.StartTLS()
	t.Cleanup(hosts.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			tunnel(w, hosts.Listener.Addr().String())
		} else {
			googleMetadata(w, r)
		}
	}))
	t.Cleanup(proxy.Close)

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ca"), c.CA, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte(newJWT(Own)), 0o600))
	c.Env = []string{
		"HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + dir + "/ca", "SSL_CERT_DIR=" + dir,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=" + Region, "AWS_ROLE_ARN=" + AWSRole, "AWS_WEB_IDENTITY_TOKEN_FILE=" + dir + "/token",
		"AZURE_TENANT_ID=tenant", "AZURE_CLIENT_ID=client", "AZURE_AUTHORITY_HOST=https://" + azureLogin, "AZURE_FEDERATED_TOKEN_FILE=" + dir + "/token",
		"GCE_METADATA_HOST=" + proxy.Listener.Addr().String(), "SOPS_GCP_KMS_CLIENT_TYPE=rest",
	}
	return c
}

// Logins returns "HOST SUBJECT" for each host that has been shown a subject's token since the last call, sorted.
func (c *Clouds) Logins() []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	logins := slices.Compact(slices.Sorted(slices.Values(c.logins)))
	c.logins = nil
	return logins
}

func (c *Clouds) newCertificate(t *testing.T, hosts []string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: hosts, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	c.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	return tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}
}

// tunnel connects a client to address, whatever host it has asked for.
func tunnel(w http.ResponseWriter, address string) {
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
