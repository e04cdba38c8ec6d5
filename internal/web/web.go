// Package web serves a read-only page, and the JSON API behind it, for a cluster or
// a checkout. docs/guides/web.md specifies the API. Start at [Handler].
package web

import (
	"context"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/klauspost/compress/gzhttp"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/store"
)

// Records is what the page shows: a [Cluster] or a [Checkout].
type Records interface {
	// Changed returns a channel that is closed once the overview may have changed.
	Changed() <-chan struct{}
	Overview(context.Context) (view.Overview, error)

	// Borrow waits for a turn to use the methods below and what they return, which lasts until done is called.
	Borrow(context.Context) (done func(), err error)
	Runs(context.Context, history.Query) ([]store.Run, error)
	Changes(context.Context, history.Query) ([]history.Change, error)
	// InGap is [history.History.InGap].
	InGap(context.Context, history.Query) ([]bus.Key, error)
	Run(ctx context.Context, id string) (store.Run, error)
	// Commits returns those that a run has brought.
	Commits(context.Context, store.Run) ([]commits.Commit, error)
	// Report has the run id first. With below, those of its Kustomizations and HelmReleases follow.
	// A run that allows rejects counts as skipped, so that no finding reveals its content.
	Report(ctx context.Context, id string, below bool, allows func(bus.Key) bool) (*findings.Report, error)
	// Before returns the id of the run that this one is compared with by default.
	Before(ctx context.Context, id string) (string, error)
}

//go:embed page
var page embed.FS

// contentPolicy lets the page load only its own files, and turn no string into markup or code.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page and its API until ctx ends. The API needs a token that guard accepts.
// On loopback it answers only under a loopback name, which prevents DNS rebinding.
func Handler(ctx context.Context, records Records, guard *Guard) http.Handler {
	files, _ := fs.Sub(page, "page") // the folder is embedded above
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	(&routes{records: records, guard: guard, stopping: ctx.Done()}).register(mux)
	compressed := gzhttp.GzipHandler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		if guard.isOnLoopback() && !IsLoopback(r.Host) {
			fail(w, statusError{http.StatusMisdirectedRequest, "this page answers only as localhost or a loopback address"})
			return
		}
		compressed.ServeHTTP(w, r)
	})
}

// IsLoopback reports whether a host, with or without a port, is this machine under a name that DNS cannot change.
func IsLoopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	if err != nil {
		return strings.EqualFold(host, "localhost")
	}
	return address.IsLoopback()
}
