package gitserver

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// sshServer serves git-upload-pack to the user git, who has the server's one identity.
type sshServer struct {
	listener net.Listener
	identity ed25519.PrivateKey
	hostKey  ssh.PublicKey
	endings  chan error
}

func (s *Server) startSSH() (err error) {
	_, identity, identityErr := ed25519.GenerateKey(nil)
	_, known, knownErr := ed25519.GenerateKey(nil)
	// As at a forge, known_hosts lists only one of the host's keys, and not the one that clients prefer.
	other, otherErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(identityErr, knownErr, otherErr); err != nil {
		return err
	}
	var signers [3]ssh.Signer
	for i, key := range []any{identity, known, other} {
		signers[i], err = ssh.NewSignerFromKey(key)
		if err != nil {
			return err
		}
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(client ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if client.User() != "git" || !bytes.Equal(key.Marshal(), signers[0].PublicKey().Marshal()) {
			return nil, errors.New("who are you?")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(signers[1])
	config.AddHostKey(signers[2])
	s.ssh = sshServer{identity: identity, hostKey: signers[1].PublicKey(), endings: make(chan error, 64)}
	s.ssh.listener, err = net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() {
		for {
			connection, err := s.ssh.listener.Accept()
			if err != nil {
				return
			}
			go s.serveSSH(connection, config)
		}
	}()
	return nil
}

// KnownHosts returns a known_hosts file that trusts the server.
func (s *Server) KnownHosts() string {
	return knownhosts.Line([]string{s.ssh.listener.Addr().String()}, s.ssh.hostKey) + "\n"
}

// SSHEndings yields how each of the first commands over SSH has ended.
func (s *Server) SSHEndings() <-chan error { return s.ssh.endings }

// Identity returns the private key that the server admits, encrypted unless passphrase is empty.
func (s *Server) Identity(passphrase string) (string, error) {
	block, err := ssh.MarshalPrivateKey(s.ssh.identity, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(s.ssh.identity, "", []byte(passphrase))
	}
	if err != nil {
		return "", err
	}
	return string(pem.EncodeToMemory(block)), nil
}

func (s *Server) serveSSH(connection net.Conn, config *ssh.ServerConfig) {
	defer connection.Close()
	_, channels, requests, err := ssh.NewServerConn(connection, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			var asked struct{ Command string }
			isExec := request.Type == "exec" && ssh.Unmarshal(request.Payload, &asked) == nil
			if request.Reply(isExec, nil) == nil && isExec {
				s.execute(channel, asked.Command)
			}
		}
	}
}

func (s *Server) execute(channel ssh.Channel, line string) {
	defer channel.Close()
	var exit struct{ Status uint32 }
	err := s.uploadPack(channel, line)
	select {
	case s.ssh.endings <- err:
	default:
	}
	if err != nil {
		fmt.Fprintln(channel.Stderr(), err)
		exit.Status = 1
	}
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit))
}

func (s *Server) uploadPack(channel ssh.Channel, line string) error {
	path, ok := strings.CutPrefix(line, "git-upload-pack ")
	path = strings.Trim(path, "'/")
	if !ok || !filepath.IsLocal(path) {
		return errors.New("only git-upload-pack is served")
	}
	command := exec.Command("git", "upload-pack", path)
	command.Dir = s.root
	command.Env = Environment()
	command.Stdout = s.counted(channel)
	command.Stderr = channel.Stderr()
	// With a pipe of our own, Run does not wait for the client to hang up.
	in, err := command.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(in, channel)
		_ = in.Close()
	}()
	return command.Run()
}
