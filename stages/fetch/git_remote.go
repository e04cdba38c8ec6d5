package fetch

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
)

// conversation is Git's upload-pack service: one listing, then at most one download.
type conversation interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
}

// opening keeps the start of a listing. It has all the server's capabilities, some of which go-git hides.
type opening struct{ text []byte }

const openingSize = 8 << 10

func (o *opening) Write(more []byte) (int, error) {
	o.text = append(o.text, more[:min(len(more), openingSize-len(o.text))]...)
	return len(more), nil
}

func (o *opening) offers(name capability.Capability) bool {
	_, rest, _ := strings.Cut(string(o.text), "\x00")
	line, _, _ := strings.Cut(rest, "\n")
	return slices.Contains(strings.Fields(line), string(name))
}

// hear returns listing, bounded, since go-git reads it into memory.
func (o *opening) hear(listing io.ReadCloser) io.ReadCloser {
	return limit(struct {
		io.Reader
		io.Closer
	}{io.TeeReader(listing, o), listing}, maxRefsSize, "the list of references")
}

// remote is a repository on a Git server. The download names hashes from the
// same listing that gave the revision, so a push in between changes nothing.
type remote struct {
	access  gitAccess
	grant   grant
	session conversation
	refs    *packp.AdvRefs
	opening opening
	mirror  *mirror
}

// dial lists the server's references, as git ls-remote does.
func (f *fetcher) dial(ctx context.Context, access gitAccess) (r *remote, err error) {
	r = &remote{access: access, grant: f.grant(access.url.String())}
	if access.overSSH() {
		r.session, err = f.dialSSH(ctx, access, &r.opening)
	} else {
		r.session, err = f.dialHTTP(access, &r.opening)
	}
	if err != nil {
		return nil, err
	}
	if r.refs, err = r.session.AdvertisedReferencesContext(ctx); err != nil {
		return nil, err
	}
	if r.mirror, err = f.mirrors.borrow(r.grant); err != nil {
		return nil, err
	}
	f.atEnd(func() { f.mirrors.giveBack(r.mirror) })
	return r, nil
}

func (f *fetcher) dialHTTP(access gitAccess, heard *opening) (conversation, error) {
	endpoint, err := transport.NewEndpoint(access.url.String())
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: limitedRefs{f.transport(access.route), heard}}
	return githttp.NewClient(client).NewUploadPackSession(endpoint, access.login)
}

// limitedRefs has an opening hear the listing, and any error.
type limitedRefs struct {
	http.RoundTripper
	heard *opening
}

func (l limitedRefs) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.RoundTripper.RoundTrip(request)
	if err == nil && (request.Method == http.MethodGet || response.StatusCode != http.StatusOK) {
		l.heard.text = nil // it may be of a redirect
		response.Body = l.heard.hear(response.Body)
	}
	return response, err
}

// commit downloads what the mirror lacks of target.
func (r *remote) commit(ctx context.Context, target target) (*object.Commit, error) {
	if err := r.download(ctx, target.wants, target.history); err != nil {
		return nil, err
	}
	if target.history {
		// The mirror can hold the commit for the sake of another branch.
		if found, err := r.mirror.reaches(target.wants, target.commit); err != nil || !found {
			return nil, errors.Join(err, target.missing())
		}
	}
	return r.mirror.commit(target.commit)
}

// download adds wants to the mirror: their trees, or also their history.
func (r *remote) download(ctx context.Context, wants []plumbing.Hash, history bool) error {
	history = history || !r.refs.Capabilities.Supports(capability.Shallow)
	wants = slices.DeleteFunc(slices.Clone(wants), func(want plumbing.Hash) bool { return r.mirror.holds(want, history) })
	if len(wants) == 0 {
		return nil
	}
	request, err := r.request(wants, history)
	if err == nil {
		err = r.receive(ctx, request)
	}
	if err != nil {
		r.mirror.spoilt = true // the next attempt offers nothing, which any server understands
		return err
	}
	return r.mirror.note(wants, history)
}

func (r *remote) request(wants []plumbing.Hash, history bool) (*packp.UploadPackRequest, error) {
	request := packp.NewUploadPackRequestFromCapabilities(r.refs.Capabilities)
	request.Wants, request.Haves = wants, r.mirror.offer(history)
	// Azure DevOps serves no client without multi_ack, which go-git hides from the listing.
	asked := []capability.Capability{capability.MultiACKDetailed}
	if !history {
		request.Depth, request.Shallows = packp.DepthCommits(1), slices.Clone(request.Haves)
		asked = append(asked, capability.Shallow)
	}
	if len(request.Haves) > 0 {
		// Only in a thin pack does Git leave out the files of commits beyond the depth.
		asked = append(asked, capability.ThinPack)
	}
	for _, name := range slices.DeleteFunc(asked, func(name capability.Capability) bool { return !r.opening.offers(name) }) {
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
	var pack io.Reader = limit(response, maxDownload, "the download")
	switch {
	case request.Capabilities.Supports(capability.Sideband64k):
		pack = sideband.NewDemuxer(sideband.Sideband64k, pack)
	case request.Capabilities.Supports(capability.Sideband):
		pack = sideband.NewDemuxer(sideband.Sideband, pack)
	}
	return r.mirror.unpack(ctx, pack)
}
