package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

const (
	// maxStderr bounds what is kept of a server's stderr.
	maxStderr = 1 << 10
	// hangUpTimeout is how long the server gets to end its command.
	hangUpTimeout = time.Second
)

// sshSession replaces go-git's SSH transport, which reads the worker's own SSH configuration and has no deadline
// on its handshake.
type sshSession struct {
	in            io.WriteCloser
	out           io.Reader
	advertisement *advertisement
	// stderr yields the server's stderr once the command has ended.
	stderr chan string
	// requested is set once a download has been asked for.
	requested bool
}

func (f *fetcher) dialSSH(ctx context.Context, access endpoint, advertised *advertisement) (uploadPackSession, error) {
	if access.ssh == nil {
		return nil, failure.Newf(sourcev1.AuthenticationFailedReason, "there is no SSH identity for this server")
	}
	address := net.JoinHostPort(access.url.Hostname(), cmp.Or(access.url.Port(), "22"))
	config := access.ssh.config(cmp.Or(access.url.User.Username(), "git"), address)
	if err := restrict(config, f.SSH); err != nil {
		return nil, err
	}
	connection, err := dialTCP(ctx, access.Route, address)
	if err != nil {
		return nil, err
	}
	// The context ends with the fetch, at the latest.
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	secured, channels, requests, err := ssh.NewClientConn(connection, address, config)
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") { // the library has no type for this error
		return nil, fmt.Errorf("%w: the server does not accept the identity", transport.ErrAuthorizationFailed)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	path := access.url.Path
	if access.relative || strings.HasPrefix(path, "/~") {
		path = strings.TrimPrefix(path, "/")
	}
	if strings.HasPrefix(path, "-") {
		return nil, failure.Newf(sourcev1.URLInvalidReason, "the server would take the path for an option")
	}
	started, err := startUploadPack(ssh.NewClient(secured, channels, requests), path, advertised)
	if err != nil {
		return nil, err
	}
	f.OnClose(started.hangUp)
	return started, nil
}

// restrict leaves config only the allowed algorithms.
func restrict(config *ssh.ClientConfig, allowed session.SSHAlgorithms) error {
	config.KeyExchanges = allowed.KeyExchanges
	known := config.HostKeyAlgorithms
	if len(allowed.HostKeys) == 0 || len(known) == 0 { // an unknown host fails in the handshake
		return nil
	}
	config.HostKeyAlgorithms = slices.DeleteFunc(slices.Clone(allowed.HostKeys), func(name string) bool { return !slices.Contains(known, name) })
	if len(config.HostKeyAlgorithms) == 0 {
		return failure.Newf(sourcev1.AuthenticationFailedReason, "known_hosts has keys for %s, and --ssh-hostkey-algos allows none of them", strings.Join(known, ", "))
	}
	return nil
}

func dialTCP(ctx context.Context, r session.Route, address string) (net.Conn, error) {
	if r.Proxy == nil {
		return proxy.Dial(ctx, "tcp", address)
	}
	dialer, _ := proxy.FromURL(r.Proxy, proxy.Direct)
	socks, ok := dialer.(proxy.ContextDialer)
	if !ok {
		return nil, failure.Newf(sourcev1.AuthenticationFailedReason, "spec.proxySecretRef: SSH needs a socks5 proxy")
	}
	return socks.DialContext(ctx, "tcp", address)
}

func startUploadPack(client *ssh.Client, path string, advertised *advertisement) (*sshSession, error) {
	session, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	in, inErr := session.StdinPipe()
	out, outErr := session.StdoutPipe()
	stderr, stderrErr := session.StderrPipe()
	if err := errors.Join(inErr, outErr, stderrErr); err != nil {
		return nil, err
	}
	c := &sshSession{in: in, out: out, advertisement: advertised, stderr: make(chan string, 1)}
	go func() {
		text, _ := io.ReadAll(io.LimitReader(stderr, maxStderr))
		c.stderr <- string(bytes.TrimSpace(text))
		close(c.stderr)
		_, _ = io.Copy(io.Discard, stderr)
	}()
	return c, session.Start(transport.UploadPackServiceName + " '" + strings.ReplaceAll(path, "'", `'\''`) + "'")
}

func (c *sshSession) AdvertisedReferencesContext(ctx context.Context) (*packp.AdvRefs, error) {
	refs := packp.NewAdvRefs()
	err := refs.Decode(c.advertisement.record(io.NopCloser(c.out)))
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, packp.ErrEmptyInput):
		return nil, operationFailure("the server refuses: %q", <-c.stderr)
	case errors.Is(err, packp.ErrEmptyAdvRefs), err == nil && refs.IsEmpty():
		return nil, transport.ErrEmptyRemoteRepository
	}
	transport.FilterUnsupportedCapabilities(refs.Capabilities)
	return refs, err
}

func (c *sshSession) UploadPack(ctx context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	c.requested = true
	var message bytes.Buffer
	err := errors.Join(
		request.UploadRequest.Encode(&message),
		request.UploadHaves.Encode(&message, false),
		pktline.NewEncoder(&message).EncodeString("done\n"),
	)
	if err == nil {
		_, err = message.WriteTo(c.in)
	}
	response := packp.NewUploadPackResponse(request)
	if err == nil {
		err = response.Decode(io.NopCloser(c.out))
	}
	return response, cmp.Or(context.Cause(ctx), err)
}

// hangUp tells the server that a listing was all, as git ls-remote does. Otherwise it logs an error for every poll.
func (c *sshSession) hangUp() {
	go func() { // a write can block until the connection is closed
		if !c.requested {
			_ = pktline.NewEncoder(c.in).Flush()
		}
		_ = c.in.Close()
	}()
	select {
	case <-c.stderr:
	case <-time.After(hangUpTimeout):
	}
}
