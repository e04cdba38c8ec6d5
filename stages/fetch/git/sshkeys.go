package git

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// sshKeys are the client's identities, and the host keys that it trusts.
type sshKeys struct {
	signers []ssh.Signer
	hosts   *knownhosts.HostKeyDB
}

// rsaSignatureName matches what some scanners write for an RSA key's type. The parser wants the key's own name.
var rsaSignatureName = regexp.MustCompile(`([ \t])rsa-sha2-(?:256|512)([ \t])`)

func readSSHKeys(s session.Secret) (*sshKeys, error) {
	if !s.IsSet() {
		return nil, failure.Newf(sourcev1.AuthenticationFailedReason, "an ssh:// URL needs a spec.secretRef with identity and known_hosts")
	}
	for _, key := range []string{"identity", "known_hosts"} {
		if s.Text(key) == "" {
			return nil, s.Invalid("SSH needs %s", key)
		}
	}
	signer, err := ssh.ParsePrivateKey(s.Data["identity"])
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if s.Text("password") == "" {
			return nil, s.Invalid("identity is encrypted, and there is no password")
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase(s.Data["identity"], s.Data["password"])
	}
	if err != nil {
		return nil, s.Invalid("identity: %w", err)
	}
	// The parser takes only files. Host keys are public.
	file, err := os.CreateTemp("", "known_hosts-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(rsaSignatureName.ReplaceAll(s.Data["known_hosts"], []byte("${1}"+ssh.KeyAlgoRSA+"${2}")))
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	hosts, err := knownhosts.NewDB(file.Name())
	if err != nil {
		return nil, s.Invalid("known_hosts has a line that is no host key")
	}
	return &sshKeys{signers: []ssh.Signer{signer}, hosts: hosts}, nil
}

// userSSHKeys returns ssh's default identities: those of the agent, and the usual key files that have no passphrase.
func (f *fetcher) userSSHKeys() (*sshKeys, error) {
	home, err := os.UserHomeDir()
	keys := &sshKeys{}
	if err == nil {
		keys.hosts, err = knownhosts.NewDB(filepath.Join(home, ".ssh", "known_hosts"))
	}
	if err != nil {
		return nil, failure.Newf(sourcev1.AuthenticationFailedReason, "reading your known hosts: %w", err)
	}
	if connection, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK")); err == nil {
		f.OnClose(func() { _ = connection.Close() })
		keys.signers, _ = agent.NewClient(connection).Signers() // if the agent fails, the key files may still work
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
				return failure.Newf(sourcev1.AuthenticationFailedReason, "known_hosts has no key for %s", knownhosts.Normalize(host))
			case err != nil:
				return failure.Newf(sourcev1.AuthenticationFailedReason, "the server's key %s is not one that known_hosts trusts", ssh.FingerprintSHA256(key))
			}
			return nil
		},
	}
}
