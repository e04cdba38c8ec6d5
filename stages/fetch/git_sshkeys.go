package fetch

import (
	"errors"
	"net"
	"os"
	"path/filepath"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// sshKeys are an identity, and the hosts that it may be shown to.
type sshKeys struct {
	signers []ssh.Signer
	hosts   *knownhosts.HostKeyDB
}

func readSSHKeys(s secret) (*sshKeys, error) {
	if !s.named() {
		return nil, failf(sourcev1.AuthenticationFailedReason, "an ssh:// URL needs a spec.secretRef with identity and known_hosts")
	}
	for _, key := range []string{"identity", "known_hosts"} {
		if s.text(key) == "" {
			return nil, s.invalid("SSH needs %s", key)
		}
	}
	signer, err := ssh.ParsePrivateKey(s.data["identity"])
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if s.text("password") == "" {
			return nil, s.invalid("identity is encrypted, and there is no password")
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase(s.data["identity"], s.data["password"])
	}
	if err != nil {
		return nil, s.invalid("identity: %w", err)
	}
	// The parser takes only files. Host keys are public.
	file, err := os.CreateTemp("", "known_hosts-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(s.data["known_hosts"])
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	hosts, err := knownhosts.NewDB(file.Name())
	if err != nil {
		return nil, s.invalid("known_hosts has a line that is no host key")
	}
	return &sshKeys{signers: []ssh.Signer{signer}, hosts: hosts}, nil
}

// userSSHKeys returns what ssh would use unasked: the agent, and the usual files without a passphrase.
func (f *fetcher) userSSHKeys() (*sshKeys, error) {
	home, err := os.UserHomeDir()
	keys := &sshKeys{}
	if err == nil {
		keys.hosts, err = knownhosts.NewDB(filepath.Join(home, ".ssh", "known_hosts"))
	}
	if err != nil {
		return nil, failf(sourcev1.AuthenticationFailedReason, "reading your known hosts: %w", err)
	}
	if connection, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK")); err == nil {
		f.atEnd(func() { _ = connection.Close() })
		keys.signers, _ = agent.NewClient(connection).Signers() // the files may yet do
	}
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		pem, _ := os.ReadFile(filepath.Join(home, ".ssh", name))
		if signer, err := ssh.ParsePrivateKey(pem); err == nil {
			keys.signers = append(keys.signers, signer)
		}
	}
	return keys, nil
}

func (k *sshKeys) config(user, address string) *ssh.ClientConfig {
	return &ssh.ClientConfig{
		User: user,
		Auth: []ssh.AuthMethod{ssh.PublicKeys(k.signers...)},
		// A server has several keys, and must show one of the kinds that are known.
		HostKeyAlgorithms: k.hosts.HostKeyAlgorithms(address),
		HostKeyCallback: func(host string, _ net.Addr, key ssh.PublicKey) error {
			// The peer's address may be a proxy's, and only the name counts.
			switch err := k.hosts.HostKeyCallback()(host, &net.TCPAddr{}, key); {
			case knownhosts.IsHostUnknown(err):
				return failf(sourcev1.AuthenticationFailedReason, "known_hosts has no key for %s", knownhosts.Normalize(host))
			case err != nil:
				return failf(sourcev1.AuthenticationFailedReason, "the server's key %s is not one that known_hosts trusts", ssh.FingerprintSHA256(key))
			}
			return nil
		},
	}
}
