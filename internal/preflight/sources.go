package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// errNoFiles stands for a source whose files could not be had. An item about the source says why.
var errNoFiles = errors.New("its files could not be fetched")

// sources fetches each source once.
type sources struct {
	*checker
	views   map[controller.Ref]sourcespec.View
	fetches map[controller.Ref]func() (filetree.Artifact, error)
}

func newSources(ctx context.Context, c *checker) *sources {
	s := &sources{checker: c, views: map[controller.Ref]sourcespec.View{}, fetches: map[controller.Ref]func() (filetree.Artifact, error){}}
	for _, view := range c.cluster.Sources {
		s.views[refOf(view)] = view
		s.fetches[refOf(view)] = sync.OnceValues(func() (filetree.Artifact, error) { return s.fetch(ctx, view) })
	}
	return s
}

// files returns the files that a source would offer after the move, or errNoFiles.
func (s *sources) files(ref controller.Ref) (filetree.Artifact, error) {
	if fetch, exists := s.fetches[ref]; exists {
		return fetch()
	}
	return filetree.Artifact{}, errNoFiles
}

func (s *sources) check(ref controller.Ref) error {
	if _, err := s.files(ref); !errors.Is(err, errNoFiles) {
		return err
	}
	return nil
}

// fetch fetches a source as Sluice would. Where that cannot be done from here, it downloads Flux's artifact.
func (s *sources) fetch(ctx context.Context, view sourcespec.View) (filetree.Artifact, error) {
	switch {
	case isRegistry(view): // it has only settings for its charts
		return filetree.Artifact{}, nil
	case !s.options.Scope.Fetches(view):
		return s.download(ctx, view)
	case source.NeedsTakeover(view):
		s.locked(func() { s.needs.takeovers = append(s.needs.takeovers, view.String()) })
		return s.download(ctx, view)
	}
	input, err := s.resolve(view)
	if err != nil {
		return filetree.Artifact{}, err
	}
	if !s.canFetchHere(ctx, view, input) {
		return s.download(ctx, view)
	}
	last, artifact, err := s.runFetch(ctx, refOf(view), input)
	switch {
	case err != nil:
		return artifact, err
	case last.Outcome == store.Succeeded:
		return s.compareRevision(view, artifact), nil
	case last.Reason == "": // the server did not answer
		s.add(Item{Level: Unchecked, Object: view.String(), Message: "Sluice's own fetch was not tried out: " + last.Message, Fix: fromCluster})
	default:
		s.addFailure(refOf(view), view.Object, last.Message, "")
	}
	return s.download(ctx, view)
}

const fromCluster = "run preflight where the server can be reached, such as in a pod"

func isRegistry(view sourcespec.View) bool {
	repository := view.Input.HelmRepository
	return repository != nil && repository.Spec.Type == sourcev1.HelmRepositoryTypeOCI
}

func (s *sources) compareRevision(view sourcespec.View, fetched filetree.Artifact) filetree.Artifact {
	switch shown := view.GetArtifact(); {
	case shown == nil || view.Input.HelmRepository != nil: // an index changes all the time
	case view.Suspended:
		fetched.Revision = shown.Revision
	case shown.Revision != fetched.Revision:
		s.add(Item{Level: Note, Object: view.String(), Message: fmt.Sprintf("Sluice fetches %s, and Flux has %s", fetched.Revision, shown.Revision),
			Fix: "if Flux is only behind, reconcile the source and run preflight again"})
	}
	return fetched
}

// resolve returns the input of a source's fetch, with the files of the sources that it builds on.
func (s *sources) resolve(view sourcespec.View) (input sourcespec.Source, err error) {
	input = view.Input
	if view.Suspended {
		var isPinned bool
		if input, isPinned = view.Pinned(); !isPinned {
			return input, errNoFiles // Flux has none either
		}
	}
	switch {
	case input.Git != nil:
		input.Git = new(*input.Git)
		input.Git.Includes, err = s.includes(view, input.Git.Spec.Include)
	case input.Chart != nil:
		input.Chart, err = s.resolveChart(*input.Chart, view.Suspended)
	}
	if errors.Is(err, errNoFiles) {
		s.add(Item{Level: Unchecked, Object: view.String(), Message: "a source that it builds on is missing, or could not be fetched"})
	}
	return input, err
}

func (s *sources) includes(view sourcespec.View, entries []sourcev1.GitRepositoryInclude) (includes []sourcespec.Include, err error) {
	if s.reachesCycle(refOf(view), nil) {
		return nil, errNoFiles
	}
	for _, entry := range entries {
		included, err := s.files(controller.NewRef(sourcev1.GitRepositoryKind, view.GetNamespace(), entry.GitRepositoryRef.Name))
		if err != nil {
			return nil, err
		}
		includes = append(includes, sourcespec.ResolveInclude(entry, included.Tree))
	}
	return includes, nil
}

// reachesCycle keeps two fetches from waiting for each other. It gives up on includes that are nested absurdly deep.
func (s *sources) reachesCycle(ref controller.Ref, above []controller.Ref) bool {
	const maxDepth = 8
	git := s.views[ref].Input.Git
	if git == nil || slices.Contains(above, ref) || len(above) > maxDepth {
		return git != nil
	}
	return slices.ContainsFunc(git.Spec.Include, func(entry sourcev1.GitRepositoryInclude) bool {
		return s.reachesCycle(controller.NewRef(ref.Kind, ref.Namespace, entry.GitRepositoryRef.Name), append(slices.Clip(above), ref))
	})
}

func (s *sources) resolveChart(chart sourcespec.Chart, isPinned bool) (*sourcespec.Chart, error) {
	ref := controller.NewRef(chart.Spec.SourceRef.Kind, chart.Namespace, chart.Spec.SourceRef.Name)
	from, exists := s.views[ref]
	if !exists {
		return nil, errNoFiles
	}
	chart.Repository = from.Input.HelmRepository
	if isRegistry(from) || isPinned {
		return &chart, nil
	}
	for _, view := range s.cluster.Sources {
		if repository := view.Input.HelmRepository; chart.Repository == nil && repository != nil && repository.Namespace == chart.Namespace {
			chart.Repositories = append(chart.Repositories, *repository)
		}
	}
	files, err := s.files(ref)
	chart.From = &files
	return &chart, err
}

// canFetchHere reports whether the caller has all that a fetch needs. If not, it says so in an item.
func (s *sources) canFetchHere(ctx context.Context, view sourcespec.View, input sourcespec.Source) bool {
	if provider, account := cloudLoginOf(input); provider != "" {
		s.checkCloudLogin(view, provider, account)
		return false
	}
	for _, credential := range input.Credentials() {
		err := s.client().Get(ctx, client.ObjectKey{Namespace: view.GetNamespace(), Name: credential.Name}, &corev1.Secret{})
		if credential.Kind == sourcespec.SecretKind && apierrors.IsForbidden(err) {
			s.add(Item{Level: Unchecked, Object: view.String(), Message: "Sluice's own fetch was not tried out: you may not read the Secret " + credential.Name})
			return false
		}
	}
	return true
}

// runFetch returns an error only if the run itself breaks.
func (s *sources) runFetch(ctx context.Context, ref controller.Ref, input sourcespec.Source) (store.Entry, filetree.Artifact, error) {
	plan := engine.Plan{Object: controller.KeyOf(ref), Route: []stages.Name{stages.Fetch}, Inputs: s.Previewer.NewInputs()}
	if err := stages.SourceSlot.Put(ctx, plan.Inputs, input); err != nil {
		return store.Entry{}, filetree.Artifact{}, err
	}
	limited, cancel := context.WithTimeout(ctx, s.FetchTimeout)
	defer cancel()
	last, payloads, err := s.Previewer.Run(limited, plan)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		last.Outcome = store.Failed
		last.Message = fmt.Sprintf("no answer within --fetch-timeout (%s)", s.FetchTimeout)
		return last, filetree.Artifact{}, nil
	}
	return last, filetree.Artifact{Revision: last.Revision, Tree: stages.TreeSlot.Digest(payloads)}, err
}
