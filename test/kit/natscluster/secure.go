package natscluster

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/deploy/nats"
)

// User is one of the users in deploy/nats/permissions.conf.
type User string

// The users. Agent is for the cluster fleets/edge, and Plugin for the stage example.
const (
	Watcher User = "watcher"
	Worker  User = "worker"
	Reader  User = "reader"
	Admin   User = "admin"
	Agent   User = "agent-fleets-edge"
	Plugin  User = "plugin-example"
)

const (
	permissionsFile = "permissions.conf"
	certificateFile = "tls.crt"
	keyFile         = "tls.key"
)

// Secure is a cluster that asks for TLS, a client certificate, and a user of deploy/nats/permissions.conf.
type Secure struct {
	*Cluster
	dir       string
	passwords map[User]string
}

// StartSecure is [Start] for such a cluster.
func StartSecure(ctx context.Context, dir string) (*Secure, error) {
	secure := &Secure{dir: dir, passwords: map[User]string{}}
	certificate := secure.path(certificateFile)
	tls := fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 30 }", certificate, secure.path(keyFile), certificate)
	cluster, err := New(ctx, dir, tls, `include "../`+permissionsFile+`"`)
	if err != nil {
		return nil, err
	}
	secure.Cluster = cluster
	err = errors.Join(secure.writeCertificate(), os.WriteFile(secure.path(permissionsFile), nats.Permissions, 0o600))
	for user, role := range map[User]string{Watcher: "WATCHER", Worker: "WORKER", Reader: "READER", Admin: "ADMIN", Agent: "AGENT", Plugin: "PLUGIN"} {
		password := "p" + rand.Text()
		secure.passwords[user] = password
		err = errors.Join(err, os.WriteFile(secure.path(string(user)), []byte(password+"\n"), 0o600))
		for _, node := range cluster.Nodes {
			node.env = append(node.env, "NATS_"+role+"_PASSWORD="+password)
		}
	}
	if err == nil {
		err = cluster.Start(ctx)
	}
	if err != nil {
		cluster.Close()
		return nil, err
	}
	return secure, nil
}

// Access returns what a client in this process needs to be user.
func (s *Secure) Access(user User) bus.Access {
	certificate := s.path(certificateFile)
	return bus.Access{CAFile: certificate, CertFile: certificate, KeyFile: s.path(keyFile), User: string(user), Password: s.passwords[user]}
}

// Flags returns what sluice needs to be user, --nats among them.
func (s *Secure) Flags(user User) []string {
	access := s.Access(user)
	return []string{
		"--nats=" + s.URL(), "--nats-ca-file=" + access.CAFile, "--nats-cert-file=" + access.CertFile, "--nats-key-file=" + access.KeyFile,
		"--nats-user=" + access.User, "--nats-password-file=" + s.path(string(user)),
	}
}

func (s *Secure) path(name string) string { return filepath.Join(s.dir, name) }

// writeCertificate makes one that signs itself, and serves as the authority, the servers' and the clients'.
func (s *Secure) writeCertificate() error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return errors.Join(certificateErr, keyErr,
		os.WriteFile(s.path(certificateFile), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600),
		os.WriteFile(s.path(keyFile), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}
