// Package fetch resolves a source to an immutable tree, stored by digest.
//
// Each kind of source only lists its entries. Credentials, limits, caching and
// storing are the same for all.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Stage is the fetch stage. It remembers recent fetches, so use one for all jobs.
type Stage struct {
	// Folders allows sources on this machine's disk.
	Folders bool
	// UserCredentials allows what the user's home holds: Docker's configuration and,
	// for remote bases, SSH keys. A worker that serves tenants must not set it.
	UserCredentials bool
	// KeepIndexes asks a chart repository for its index only once, which suits a stage that lives for one command.
	KeepIndexes bool
	// Secrets returns the data of a Secret. It is nil where there is no cluster.
	Secrets func(ctx context.Context, namespace, name string) (map[string][]byte, error)
	// PullSecrets returns the names in a ServiceAccount's imagePullSecrets. It is
	// nil where there is no cluster.
	PullSecrets func(ctx context.Context, namespace, serviceAccount string) ([]string, error)

	recent  cache
	mirrors mirrors
	scout   kustomize.Scout
	indexes indexes
	// keptIndexes has a function that returns the index, for each [grant].
	keptIndexes sync.Map
}

// defaultTimeout is that of Flux's CRDs, for a spec that no API server has seen.
const defaultTimeout = time.Minute

// Run reads [stages.SourceSlot], and fills [stages.TreeSlot] and [stages.SourceDetailsSlot].
// In the run of a Kustomization, it also fills [stages.RemotesSlot].
func (s *Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	source, err := stages.SourceSlot.Get(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	result, err := s.fetchSource(ctx, job.Payloads, source)
	if err == nil && job.Kind == helmv2.HelmReleaseKind {
		return result, s.begin(job.Payloads).checkChart(ctx)
	}
	if err != nil || stages.SpecSlot.Digest(job.Payloads) == "" {
		return result, err
	}
	pinned, err := s.scout.Pin(ctx, job.Payloads, remotes{s, job})
	if len(pinned.Pins) > 0 {
		result.Summary += ", " + phrase.Count(len(pinned.Pins), "remote", "remotes") + " pinned"
	}
	return result, err
}

func (s *Stage) fetchSource(ctx context.Context, payloads *stages.Payloads, source sourcespec.Source) (stages.Result, error) {
	if source.Artifact != nil {
		stages.TreeSlot.Refer(payloads, source.Artifact.Tree)
		return stages.Result{Revision: source.Artifact.Revision, Summary: "fetched by the source's run"}, nil
	}
	f := s.begin(payloads)
	defer f.end()
	tree, err := f.fetch(ctx, source)
	if err != nil {
		err = f.mask(err)
		tree.details = refusedSignature(source, err)
	}
	if !reflect.ValueOf(tree.details).IsZero() {
		if err := stages.SourceDetailsSlot.Put(ctx, payloads, tree.details); err != nil {
			return stages.Result{}, err
		}
	}
	if err != nil {
		return stages.Result{}, err
	}
	stages.TreeSlot.Refer(payloads, tree.digest)
	return stages.Result{Revision: tree.revision, Summary: tree.summary()}, nil
}

// fetcher is the fetch of one source, for one tenant.
type fetcher struct {
	*Stage
	payloads *stages.Payloads
	// namespace is the tenant's, and all its Secrets are read from there.
	namespace string
	// presented is every credential that was read, which is a part of each cache key.
	presented []string
	// hidden is what no error may show.
	hidden   []string
	cleanups []func()
	// asked is keptIndexes for this fetch alone.
	asked sync.Map
}

func (s *Stage) begin(payloads *stages.Payloads) *fetcher {
	return &fetcher{Stage: s, payloads: payloads}
}

func (f *fetcher) atEnd(cleanup func()) { f.cleanups = append(f.cleanups, cleanup) }

func (f *fetcher) end() {
	for _, cleanup := range f.cleanups {
		cleanup()
	}
}

func (f *fetcher) fetch(ctx context.Context, source sourcespec.Source) (snapshot, error) {
	switch {
	case source.Git != nil:
		f.namespace = source.Git.Namespace
		return f.fetchGit(ctx, *source.Git)
	case source.OCI != nil:
		f.namespace = source.OCI.Namespace
		return f.fetchOCI(ctx, source.OCI.Spec)
	case source.Bucket != nil:
		f.namespace = source.Bucket.Namespace
		return f.fetchBucket(ctx, source.Bucket.Spec)
	case source.HelmRepository != nil:
		f.namespace = source.HelmRepository.Namespace
		return f.fetchIndex(ctx, *source.HelmRepository)
	case source.Chart != nil:
		f.namespace = source.Chart.Namespace
		return f.fetchChart(ctx, *source.Chart)
	case source.Tarball != nil:
		return f.fetchTarball(ctx, *source.Tarball)
	case source.Folder != nil && f.Folders:
		return f.fetchFolder(ctx, *source.Folder)
	case source.Folder != nil:
		return snapshot{}, stages.Fail(reasonUnsupported, errors.New("this worker does not read folders"))
	}
	return snapshot{}, stages.Fail(reasonUnsupported, errors.New("the source is of a kind that this sluice does not know"))
}

// network returns the context for talking to a source's server. Storing what it sent may take longer.
func (f *fetcher) network(ctx context.Context, setting *metav1.Duration) context.Context {
	timeout := defaultTimeout
	if setting != nil {
		timeout = setting.Duration
	}
	return f.deadline(ctx, timeout, "spec.timeout")
}

func (f *fetcher) deadline(ctx context.Context, timeout time.Duration, setting string) context.Context {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not done within %s (%s)", setting, timeout))
	f.atEnd(cancel)
	return ctx
}
