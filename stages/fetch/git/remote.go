package git

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// uploadPackSession is Git's upload-pack service: one listing, then at most one download.
type uploadPackSession interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
}

// advertisement keeps the start of the server's list of references. That part names all of the server's
// capabilities, some of which go-git hides.
type advertisement struct{ text []byte }

const advertisementPrefixSize = 8 << 10

func (o *advertisement) Write(more []byte) (int, error) {
	o.text = append(o.text, more[:min(len(more), advertisementPrefixSize-len(o.text))]...)
	return len(more), nil
}

func (o *advertisement) supports(name capability.Capability) bool {
	_, rest, _ := strings.Cut(string(o.text), "\x00")
	line, _, _ := strings.Cut(rest, "\n")
	return slices.Contains(strings.Fields(line), string(name))
}

// record returns a reader that copies the start of listing to the advertisement. The reader is bounded, since
// go-git reads it into memory.
func (o *advertisement) record(listing io.ReadCloser) io.ReadCloser {
	return limits.Reader(struct {
		io.Reader
		io.Closer
	}{io.TeeReader(listing, o), listing}, limits.MaxRefsSize, "the list of references")
}

// remote is a repository on a Git server. The download names hashes from the
// same listing that gave the revision, so a push in between changes nothing.
type remote struct {
	endpoint      endpoint
	scope         session.Scope
	session       uploadPackSession
	refs          *packp.AdvRefs
	advertisement advertisement
	mirror        *mirror
}

// dial lists the server's references, as git ls-remote does.
func (f *fetcher) dial(ctx context.Context, access endpoint) (r *remote, err error) {
	r = &remote{endpoint: access, scope: f.Scope(access.url.String())}
	if err := f.connect(ctx, r); err != nil {
		return nil, err
	}
	r.mirror, err = f.mirrors.acquire(r.scope)
	if err != nil {
		return nil, err
	}
	f.OnClose(func() { f.mirrors.release(r.mirror) })
	return r, nil
}

// redial returns the same repository with the same mirror, ready for another download.
func (f *fetcher) redial(ctx context.Context, first *remote) (*remote, error) {
	r := &remote{endpoint: first.endpoint, scope: first.scope, mirror: first.mirror}
	return r, f.connect(ctx, r)
}

func (f *fetcher) connect(ctx context.Context, r *remote) (err error) {
	if r.endpoint.overSSH() {
		r.session, err = f.dialSSH(ctx, r.endpoint, &r.advertisement)
	} else {
		r.session, err = f.dialHTTP(r.endpoint, &r.advertisement)
	}
	if err == nil {
		r.refs, err = r.session.AdvertisedReferencesContext(ctx)
	}
	return err
}

func (f *fetcher) dialHTTP(access endpoint, advertised *advertisement) (uploadPackSession, error) {
	endpoint, err := transport.NewEndpoint(access.url.String())
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: recordingTransport{f.Transport(access.Route), advertised}}
	return githttp.NewClient(client).NewUploadPackSession(endpoint, access.login)
}

// recordingTransport records the advertisement. It bounds that response, and any error response.
type recordingTransport struct {
	http.RoundTripper
	advertisement *advertisement
}

func (l recordingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.RoundTripper.RoundTrip(request)
	if err != nil {
		return response, err
	}
	if request.Method == http.MethodGet || response.StatusCode != http.StatusOK {
		l.advertisement.text = nil // drop what a redirect may have left
		response.Body = l.advertisement.record(response.Body)
	}
	return response, nil
}

// commit returns the target's commit, after downloading the objects that the mirror lacks.
func (r *remote) commit(ctx context.Context, target target) (*object.Commit, error) {
	if err := r.download(ctx, target.wants, target.history); err != nil {
		return nil, err
	}
	if target.history {
		// The mirror may hold the commit because another branch has it.
		if found, err := r.mirror.reaches(target.wants, target.commit); err != nil || !found {
			return nil, errors.Join(err, target.notFound())
		}
	}
	return r.mirror.commit(target.commit)
}

// download adds wants to the mirror: their trees, or also their history.
func (r *remote) download(ctx context.Context, wants []plumbing.Hash, history bool) error {
	history = history || !r.refs.Capabilities.Supports(capability.Shallow)
	wants = slices.DeleteFunc(slices.Clone(wants), func(want plumbing.Hash) bool { return r.mirror.has(want, history) })
	if len(wants) == 0 {
		return nil
	}
	request, err := r.request(wants, history)
	if err == nil {
		err = r.receive(ctx, request)
	}
	if err != nil {
		r.mirror.corrupt = true // the next attempt sends no haves, which every server accepts
		return err
	}
	return r.mirror.recordDownload(wants, history)
}

// deepen adds to the mirror the commits that are up to depth generations below wants, with their trees.
func (r *remote) deepen(ctx context.Context, wants []plumbing.Hash, depth int) error {
	request, err := r.request(wants, false)
	if err != nil {
		return err
	}
	request.Depth = packp.DepthCommits(depth)
	return r.receive(ctx, request)
}

func (r *remote) request(wants []plumbing.Hash, history bool) (*packp.UploadPackRequest, error) {
	request := packp.NewUploadPackRequestFromCapabilities(r.refs.Capabilities)
	request.Wants = wants
	request.Haves = r.mirror.haves(history)
	// Azure DevOps serves no client without multi_ack, which go-git hides from the listing.
	asked := []capability.Capability{capability.MultiACKDetailed}
	if !history {
		request.Depth = packp.DepthCommits(1)
		request.Shallows = slices.Clone(request.Haves)
		asked = append(asked, capability.Shallow)
	}
	if len(request.Haves) > 0 {
		// Only in a thin pack does Git leave out the files of commits beyond the depth.
		asked = append(asked, capability.ThinPack)
	}
	for _, name := range slices.DeleteFunc(asked, func(name capability.Capability) bool { return !r.advertisement.supports(name) }) {
		if err := request.Capabilities.Set(name); err != nil {
			return nil, err
		}
	}
	return request, nil
}

func (r *remote) receive(ctx context.Context, request *packp.UploadPackRequest) error {
	response, err := r.session.UploadPack(ctx, request)
	if err != nil {
		return err
	}
	defer response.Close()
	var pack io.Reader = limits.Reader(response, limits.MaxDownload, "the download")
	switch {
	case request.Capabilities.Supports(capability.Sideband64k):
		pack = sideband.NewDemuxer(sideband.Sideband64k, pack)
	case request.Capabilities.Supports(capability.Sideband):
		pack = sideband.NewDemuxer(sideband.Sideband, pack)
	}
	return r.mirror.unpack(ctx, pack)
}
