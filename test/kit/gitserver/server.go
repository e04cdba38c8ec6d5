// Package gitserver runs a real Git server on loopback, for tests and demos.
// It needs the git program, and reads none of the user's Git configuration.
package gitserver

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"sync/atomic"

	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// Options say how clients reach a [Server]. The zero value is open, plain HTTP.
type Options struct {
	// TLS serves HTTPS, with the certificate that [Server.CA] returns.
	TLS bool
	// Client, if set, is required as a TLS certificate.
	Client *loopback.Certificate
	// Username and Password, if set, are required as basic authentication.
	Username, Password string
	// Token, if set, is required as a bearer token. With a Username, either will do.
	Token string
}

// Server serves repositories over Git's smart HTTP protocol, and over SSH.
type Server struct {
	options         Options
	root            string
	backend         http.Handler
	http            loopback.Server
	ssh             sshServer
	downloads, sent atomic.Int64
}

// Start starts a server with no repositories. Close removes all that it wrote.
func Start(options Options) (*Server, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, fmt.Errorf("starting a Git server: %w", err)
	}
	root, err := os.MkdirTemp("", "gitserver-")
	if err != nil {
		return nil, fmt.Errorf("starting a Git server: %w", err)
	}
	quiet := log.New(io.Discard, "", 0) // clients that hang up are expected
	server := &Server{options: options, root: root, backend: &cgi.Handler{
		Path:   git,
		Args:   []string{"http-backend"},
		Dir:    root,
		Env:    append(Environment(), "GIT_PROJECT_ROOT="+root, "GIT_HTTP_EXPORT_ALL=1"),
		Logger: quiet,
		Stderr: io.Discard,
	}}
	if err := server.startSSH(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting a Git server: %w", err), os.RemoveAll(root))
	}
	server.http = loopback.Serve(http.HandlerFunc(server.serve), options.TLS, options.Client)
	return server, nil
}

// Close stops the server and removes its repositories.
func (s *Server) Close() {
	s.http.Close()
	_ = s.ssh.listener.Close()
	_ = os.RemoveAll(s.root)
}

// CA returns the certificate to trust as PEM, or nil without TLS.
func (s *Server) CA() []byte { return s.http.CA() }

// Downloads counts the HTTP requests for objects so far. Listing references is not one.
func (s *Server) Downloads() int { return int(s.downloads.Load()) }

// Sent counts the bytes that git has written so far, by either protocol.
func (s *Server) Sent() int { return int(s.sent.Load()) }

// counted counts before it writes, so that a client which has its answer finds it counted.
func (s *Server) counted(to io.Writer) io.Writer { return io.MultiWriter(counter{&s.sent}, to) }

type counter struct{ bytes *atomic.Int64 }

func (c counter) Write(data []byte) (int, error) {
	c.bytes.Add(int64(len(data)))
	return len(data), nil
}

type countedResponse struct {
	http.ResponseWriter
	body io.Writer
}

func (c countedResponse) Write(data []byte) (int, error) { return c.body.Write(data) }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	if !s.admits(r) {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "who are you?", http.StatusUnauthorized)
		return
	}
	if r.Method == http.MethodPost {
		s.downloads.Add(1)
	}
	s.backend.ServeHTTP(countedResponse{w, s.counted(w)}, r)
}

func (s *Server) admits(r *http.Request) bool {
	if username, password, ok := r.BasicAuth(); ok && s.options.Username != "" {
		return username == s.options.Username && password == s.options.Password
	}
	if s.options.Token != "" {
		return r.Header.Get("Authorization") == "Bearer "+s.options.Token
	}
	return s.options.Username == ""
}

// Environment returns variables under which git behaves the same for every user.
func Environment() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=gitserver",
		"GIT_AUTHOR_EMAIL=gitserver@example.com",
		"GIT_COMMITTER_NAME=gitserver",
		"GIT_COMMITTER_EMAIL=gitserver@example.com",
	}
}
