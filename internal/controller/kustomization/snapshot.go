package kustomization

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// Snapshots makes the snapshots for the prune plans of Kustomizations and HelmReleases. It needs the indexes of [Register].
type Snapshots struct {
	env       *controller.Env
	summaries *renderCache
	// changes has what the apply of a render changed, by the id of the render's run.
	changes *lru.Cache
}

// NewSnapshots returns one with empty caches.
func NewSnapshots(env *controller.Env) *Snapshots {
	return &Snapshots{env: env, summaries: newRenderCache(env), changes: lru.New(cacheSize)}
}

// ForRelease is a [helmrelease.Snapshots].
func (s *Snapshots) ForRelease(ctx context.Context, run *controller.Run, ask func(prune.Snapshot)) error {
	cluster := s.take(ctx, nil, run)
	ask(cluster)
	return cluster.err
}

// snapshot answers one prune plan's questions from the cache and the log, as the plan asks them.
type snapshot struct {
	*Snapshots
	ctx context.Context
	// self and run are what is being planned for.
	self *api.Kustomization
	run  *controller.Run

	renders map[types.UID]*prune.Render
	applied map[types.UID]bool
	sources map[controller.Ref]prune.SourceState
	// created has the names of the objects that the runs since a rollback's target created.
	created map[string]bool
	// err is the first failure to answer. A plan that was made in spite of one must be discarded.
	err error
}

func (s *Snapshots) take(ctx context.Context, self *api.Kustomization, run *controller.Run) *snapshot {
	return &snapshot{
		Snapshots: s, ctx: ctx, self: self, run: run,
		renders: map[types.UID]*prune.Render{}, applied: map[types.UID]bool{}, sources: map[controller.Ref]prune.SourceState{},
	}
}

func (s *snapshot) fail(err error) { s.err = cmp.Or(s.err, err) }

func (s *snapshot) list(filters ...client.ListOption) []*api.Kustomization {
	var list api.KustomizationList
	s.fail(s.env.Client.List(s.ctx, &list, append(filters, client.UnsafeDisableDeepCopy)...))
	found := make([]*api.Kustomization, len(list.Items))
	for i := range list.Items {
		found[i] = &list.Items[i]
	}
	return found
}

func (s *snapshot) Kustomizations() []*api.Kustomization { return s.list() }

func (s *snapshot) Claimants(claim prune.Claim) []*api.Kustomization {
	return s.list(client.MatchingFields{byClaim: claim.String()})
}

func (s *snapshot) Kustomization(name types.NamespacedName) *api.Kustomization {
	k := &api.Kustomization{}
	if err := s.env.Client.Get(s.ctx, name, k, client.UnsafeDisableDeepCopy); err != nil {
		s.fail(client.IgnoreNotFound(err))
		return nil
	}
	return k
}

func (s *snapshot) LiveGeneration(name types.NamespacedName) int64 {
	live := &api.Kustomization{}
	s.fail(client.IgnoreNotFound(s.env.GetLive(s.ctx, name, live)))
	return live.Generation
}

func (s *snapshot) FleetMembers(name types.NamespacedName) []*api.Kustomization {
	members, err := fleet.Members(s.ctx, s.env, name)
	s.fail(err)
	return slices.Collect(maps.Values(members))
}

// HelmRelease asks the API server, since an inventory must be current.
func (s *snapshot) HelmRelease(name types.NamespacedName) *api.HelmRelease {
	release := &api.HelmRelease{}
	if err := s.env.Live.Get(s.ctx, name, release); err != nil {
		if !apimeta.IsNoMatchError(err) {
			s.fail(client.IgnoreNotFound(err))
		}
		return nil
	}
	return release
}

func (s *snapshot) RenderedHelmReleases(k *api.Kustomization) []*api.HelmRelease {
	entry, err := s.env.Engine.Log.LastCallFor(s.ctx, controller.RunKey(k), string(stages.Gate))
	s.fail(err)
	objects, _, err := controller.Payload(s.ctx, s.env.RunOf(entry), stages.ObjectsSlot)
	s.fail(err)
	return prune.HelmReleasesIn(objects)
}

// SameCluster is false for a cluster that cannot be asked.
func (s *snapshot) SameCluster(a, b *api.Kustomization) bool {
	first, firstErr := s.env.TargetOf(s.ctx, a.Namespace, &a.Spec)
	second, secondErr := s.env.TargetOf(s.ctx, b.Namespace, &b.Spec)
	return firstErr == nil && secondErr == nil && s.env.Options.Targets.SameCluster(s.ctx, second, first)
}

func (s *snapshot) Source(k *api.Kustomization) prune.SourceState {
	ref := controller.SourceOf(k.Namespace, &k.Spec)
	if _, known := s.sources[ref]; !known {
		view, err := source.Get(s.ctx, s.env, ref)
		s.fail(client.IgnoreNotFound(err))
		s.sources[ref] = prune.SourceState{}
		if err == nil {
			s.sources[ref] = prune.SourceState{
				Kind:     ref.Kind,
				Name:     ref.ObjectKey,
				Upstream: view.Upstream,
				Revision: sourcespec.VersionOf(view.GetArtifact()).Revision,
				Stuck:    view.Suspended || controller.Ready(view.Object).Status == metav1.ConditionFalse,
			}
		}
	}
	return s.sources[ref]
}

func (s *snapshot) CreatedSinceRollbackTarget(id prune.ID) bool {
	if s.created == nil {
		var err error
		s.created, err = reconciler.CreatedSince(s.ctx, s.env, controller.ApplierOf(s.self), s.run.First().Reuses)
		s.fail(err)
	}
	return s.created[kubeobj.NameOfID(id)]
}

func (s *snapshot) InScope(k *api.Kustomization) bool { return s.env.Options.Scope.Selects(k) }

func (s *snapshot) LastRender(k *api.Kustomization) *prune.Render {
	render, known := s.renders[k.UID]
	if !known {
		var err error
		render, err = s.summaries.last(s.ctx, k)
		s.fail(err)
		s.renders[k.UID] = render
	}
	return render
}

func (s *snapshot) CachedRender(k *api.Kustomization) *prune.Render { return s.summaries.cached(k) }

func (s *snapshot) newestRun(k *api.Kustomization) *controller.Run {
	run, err := s.env.NewestRun(s.ctx, controller.RunKey(k))
	if err != nil {
		s.fail(err)
		return s.env.RunOf(store.Entry{})
	}
	return run
}

func (s *snapshot) NewestRun(k *api.Kustomization) prune.PeerRun {
	run := s.newestRun(k)
	return prune.PeerRun{
		UID:         run.Owner.UID,
		Generation:  run.Owner.Generation,
		Revision:    run.First().Revision,
		IsRetry:     run.Trigger() == decision.Retry,
		Failed:      run.Failed(),
		PassedGate:  run.Passed(stages.Gate),
		PassedApply: run.Passed(stages.Apply),
	}
}

func (s *snapshot) LacksInputs(k *api.Kustomization) bool {
	err := gatherInputs(s.ctx, s.env, k.DeepCopy(), s.newestRun(k)).Err
	if notReady, ok := errors.AsType[*decision.NotReadyError](err); ok {
		return !notReady.InProgress()
	}
	s.fail(err)
	return false
}

func (s *snapshot) HasApplied(k *api.Kustomization) bool {
	if _, known := s.applied[k.UID]; !known {
		entry, err := s.env.Engine.Log.Last(s.ctx, controller.RunKey(k), string(stages.Apply))
		s.fail(err)
		s.applied[k.UID] = entry.Run == k.Status.AdmittedRun && entry.Outcome == store.Succeeded
	}
	return s.applied[k.UID]
}

func (s *snapshot) CannotApply(k *api.Kustomization, id prune.ID) bool {
	return s.env.CannotApply(s.ctx, k.Namespace, &k.Spec, id)
}

func (s *snapshot) HadRight(k *api.Kustomization, id prune.ID) bool {
	applied, _, err := lastApplied(s.ctx, s.env, k)
	s.fail(err)
	return inventoryWithout(applied, applied.Unproven())[id.String()]
}

func (s *snapshot) EarlierRenders(yield func(kubeobj.Objects) bool) {
	renders, err := history.New(s.env.Engine.Bus, s.env.Engine.Content).RendersSinceApply(s.ctx, controller.RunKey(s.self))
	s.fail(err)
	for _, render := range renders {
		if render.Run == s.run.ID() {
			continue
		}
		objects, _, err := controller.Payload(s.ctx, s.env.RunOf(render), stages.ObjectsSlot)
		s.fail(err)
		if !yield(objects) {
			return
		}
	}
}

func (s *snapshot) Impersonates(k *api.Kustomization) bool {
	return s.env.Options.Targets.Impersonates(k.Spec.ServiceAccountName)
}

func (s *snapshot) Admitted(k *api.Kustomization) prune.RunStart {
	return s.startOf(k.Status.AdmittedRun)
}

// startOf is zero if the log lacks the run.
func (s *snapshot) startOf(run string) prune.RunStart {
	events, err := s.env.Engine.Log.Run(s.ctx, run)
	if err != nil {
		if !errors.Is(err, store.ErrNoRun) {
			s.fail(err)
		}
		return prune.RunStart{}
	}
	return runStart(events.First(), s.env.Engine.Payloads(events.Last()))
}

func (s *snapshot) FilesRead(k *api.Kustomization) filetree.Reads {
	entry, err := s.env.Engine.Log.LastCallFor(s.ctx, controller.RunKey(k), string(stages.Gate))
	s.fail(err)
	reads, _, err := controller.Payload(s.ctx, s.env.RunOf(entry), stages.ReadsSlot)
	s.fail(err)
	return reads
}

func (s *snapshot) ChangedFiles(from, to string) ([]filetree.Change, bool) {
	if from == "" || to == "" {
		return nil, false
	}
	content := s.run.Payloads().Content
	before, beforeErr := stages.GetTree(s.ctx, content, from)
	after, afterErr := stages.GetTree(s.ctx, content, to)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		if !store.Lost(err) {
			s.fail(err)
		}
		return nil, false
	}
	return filetree.Compare(before, after), true
}

func (s *snapshot) Tree(digest string) filetree.Tree {
	tree, err := stages.GetTree(s.ctx, s.run.Payloads().Content, digest)
	if !store.Lost(err) {
		s.fail(err)
	}
	return tree
}

func (s *snapshot) Words(digest, file string) []string {
	data, err := s.Tree(digest).Read(s.ctx, s.run.Payloads().Content, file)
	if !store.Lost(err) {
		s.fail(err)
	}
	text, _ := filetree.Text(data) // bytes that are not text name nothing
	return prune.WordsIn(text)
}

// PatchedOut only explains, so its failure does not hold up the plan.
func (s *snapshot) PatchedOut() (found []prune.PatchedOut) {
	defer controller.RecoverAndLog(s.ctx)
	recorded, err := reconciler.LoadRecord(s.ctx, s.env, client.ObjectKeyFromObject(s.self), s.run.Last())
	if err != nil {
		log.FromContext(s.ctx).Error(err, "cannot tell what took objects out of a render")
		return nil
	}
	loaded := map[stages.ObjectID]*unstructured.Unstructured{}
	for _, step := range recorded.Steps() {
		for _, effect := range step.Effects {
			if effect.Created != nil {
				loaded[effect.Object] = &unstructured.Unstructured{Object: effect.Created}
			} else if object := loaded[effect.Object]; effect.Deleted && object != nil && step.Patch != nil {
				found = append(found, prune.PatchedOut{Kind: object.GetKind(), Name: object.GetName(), By: "the patch " + stages.Where(step.At, step.Field)})
			}
		}
	}
	return found
}
