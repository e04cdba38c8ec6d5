// Package session gives every kind of source what one fetch needs: the tenant's Secrets, HTTP connections,
// timeouts, the cache of stored trees, and redaction of errors. Start at [Session] and [Session.Cached].
package session

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/spool"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/cloud"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// DefaultTimeout is that of Flux's CRDs, for a spec that no API server has seen.
const DefaultTimeout = time.Minute

// ConcurrentDownloads is how many requests a fetch may have open with one server. With this many, a bucket
// gets about as many objects through spec.timeout as in Flux.
const ConcurrentDownloads = 32

// Session is the fetch of one source, for one tenant. Close it when the fetch ends.
type Session struct {
	Payloads *stages.Payloads
	// Namespace is the tenant's. All Secrets are read from it, so a kind of source that names any sets it first.
	Namespace string
	// Cache and Disk are shared by all sessions of a stage.
	Cache *Cache
	Disk  *Disk

	// These are the stage's settings of the same names.
	Folders         bool
	UserCredentials bool
	KeepIndexes     bool
	Secrets         func(ctx context.Context, namespace, name string) (map[string][]byte, error)
	PullSecrets     func(ctx context.Context, namespace, serviceAccount string) ([]string, error)
	SSH             SSHAlgorithms
	Cloud           *cloud.Logins
	Identities      cloud.Rule
	// Sigstore is shared by all sessions of a stage.
	Sigstore *cosign.PublicRoot

	// credentials are all that were read so far. They are a part of each [Scope].
	credentials []string
	// sensitive are the values that no error may show.
	sensitive []string
	cleanups  []func()
}

// SSHAlgorithms lists the allowed algorithms, the preferred one first. An empty list allows the library's defaults.
type SSHAlgorithms struct {
	KeyExchanges []string
	HostKeys     []string
}

// OnClose registers a function for Close to call. As with defer, the last one is called first.
func (s *Session) OnClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// Close releases the session's connections, contexts and temporary files.
func (s *Session) Close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

// WithSpecTimeout returns the context for requests to a source's server. Storing the response may take longer.
func (s *Session) WithSpecTimeout(ctx context.Context, setting *metav1.Duration) context.Context {
	return s.WithTimeout(ctx, specTimeout(setting), "spec.timeout")
}

func specTimeout(setting *metav1.Duration) time.Duration {
	if setting == nil {
		return DefaultTimeout
	}
	return setting.Duration
}

// WithTimeout returns a context that ends after timeout, or with the session. Its error names the setting.
func (s *Session) WithTimeout(ctx context.Context, timeout time.Duration, setting string) context.Context {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not done within %s (%s)", setting, timeout))
	s.OnClose(cancel)
	return ctx
}

// NewSpool returns a spool that is closed with the session.
func (s *Session) NewSpool() (*spool.Spool, error) {
	file, err := spool.New()
	if err == nil {
		s.OnClose(file.Close)
	}
	return file, err
}

// StoredEntry returns the entry for a file that is already in the store.
func (s *Session) StoredEntry(ctx context.Context, file filetree.File) snapshot.Entry {
	return snapshot.Entry{
		Path: file.Path, Size: file.Size, Executable: file.Executable, Digest: file.Digest, HasPolicy: file.HasPolicy,
		Open: func() (io.ReadCloser, error) {
			content, err := s.Payloads.Content.Get(ctx, file.Digest)
			return io.NopCloser(bytes.NewReader(content)), err
		},
	}
}
