package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// maxStderr bounds what is kept of a server's stderr.
const maxStderr = 1 << 10

// sshSession replaces go-git's SSH transport, which reads the worker's own SSH configuration and has no deadline
// on its handshake.
type sshSession struct {
	in            io.Writer
	out           io.Reader
	advertisement *advertisement
	// stderr yields the server's stderr once the command has ended.
	stderr chan string
}

func (f *fetcher) dialSSH(ctx context.Context, access endpoint, advertised *advertisement) (uploadPackSession, error) {
	if access.ssh == nil {
		return nil, failure.Newf(sourcev1.AuthenticationFailedReason, "there is no SSH identity for this server")
	}
	address := net.JoinHostPort(access.url.Hostname(), cmp.Or(access.url.Port(), "22"))
	config := access.ssh.config(cmp.Or(access.url.User.Username(), "git"), address)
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
	return startUploadPack(ssh.NewClient(secured, channels, requests), path, advertised)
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

func startUploadPack(client *ssh.Client, path string, advertised *advertisement) (uploadPackSession, error) {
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
