package policies

import (
	"context"
	"errors"
	"slices"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Change is what an object is about to apply.
type Change struct {
	Object client.Object
	// Selecting has the policies that were found to select the object.
	Selecting policy.Set
	// Tree is the digest of the files that a Kustomization has rendered. It spares a look at the source.
	Tree string
	// Since is when the change was ready to land.
	Since time.Time
	// IsFirst says that the object has applied nothing yet.
	IsFirst bool
}

// Outlook is what the commits behind a change say of policies, beyond what the cluster has.
type Outlook struct {
	// Incoming is as [policy.Incoming] returns it.
	Incoming policy.Set
	// IsUnsettled says that an owner is about to show more, by a render. The change must wait for that.
	IsUnsettled bool

	// toFetch has sources that have one upstream, and not the same commit.
	toFetch []prune.SourceState
}

// NeedsPolling reports whether the outlook may change with no event for the object.
func (o Outlook) NeedsPolling() bool { return o.IsUnsettled || len(o.Incoming) > 0 }

// RequestFetches asks the sources that lag for the commit of the change.
func (o Outlook) RequestFetches(ctx context.Context, env *controller.Env) error {
	return source.RequestFetches(ctx, env, o.toFetch)
}

// Survey finds the policies that arrive with a change. All owners of a commit run at once, so the one that
// applies a policy may be later than those that the policy selects, or may fail.
type Survey struct {
	env    *controller.Env
	change Change
	// policies are those of the object's namespace.
	policies  []changepolicy.ChangePolicy
	ancestors []*api.Kustomization
	// kustomizations are all of the cluster's, as of one moment, in the order of [compareKeys].
	kustomizations []*api.Kustomization
	// releases are the HelmReleases that carry policies. Some may be only drafts so far.
	releases []*api.HelmRelease
	// origins are the sources that the change may have come from: the object's own, and those of its ancestors.
	origins []*offer
	offers  map[controller.Ref]*offer
	// commits has the answers of [Survey.commitFor], which most owners share.
	commits map[controller.Ref]*offer

	outlook  Outlook
	carriers []policy.Carrier
}

// NewSurvey returns nil if neither the object's namespace nor the files behind its change have a policy. It asks no API server.
func NewSurvey(ctx context.Context, env *controller.Env, change Change) (*Survey, error) {
	var beside changepolicy.ChangePolicyList
	if err := env.Client.List(ctx, &beside, client.InNamespace(change.Object.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	ancestors, err := AncestorsOf(ctx, env, change.Object)
	if err != nil {
		return nil, err
	}
	s := &Survey{env: env, change: change, policies: beside.Items, ancestors: ancestors, offers: map[controller.Ref]*offer{}, commits: map[controller.Ref]*offer{}}
	refs := []controller.Ref{filesSourceOf(ctx, env, change.Object)}
	for _, ancestor := range ancestors {
		refs = append(refs, controller.SourceOf(ancestor.Namespace, &ancestor.Spec))
	}
	if hasPolicy, err := s.hasAnyPolicy(ctx, refs); !hasPolicy || err != nil {
		return nil, err
	}
	for _, ref := range refs {
		offered, err := s.offerOf(ctx, ref)
		if err != nil {
			return nil, err
		}
		if offered.exists() && !slices.Contains(s.origins, offered) {
			s.origins = append(s.origins, offered)
		}
	}
	return s, nil
}

// hasAnyPolicy takes the sources behind the change, the object's own first.
func (s *Survey) hasAnyPolicy(ctx context.Context, sources []controller.Ref) (bool, error) {
	if len(s.policies) > 0 {
		return true, nil
	}
	for _, ref := range sources {
		tree := s.change.Tree
		var err error
		if ref != sources[0] || tree == "" {
			tree, err = s.shownTree(ctx, ref)
		}
		files, filesErr := policyFilesOf(ctx, s.env, tree)
		if err := errors.Join(err, filesErr); len(files) > 0 || err != nil {
			return true, err
		}
	}
	return false, nil
}

// Outlook looks at each owner that the commits behind the change reach.
func (s *Survey) Outlook(ctx context.Context) (Outlook, error) {
	releases, err := s.carryingReleases(ctx)
	if err != nil {
		return Outlook{}, err
	}
	s.releases = releases
	var all api.KustomizationList
	if err := s.env.Client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return Outlook{}, err
	}
	s.kustomizations = make([]*api.Kustomization, len(all.Items))
	for i := range all.Items {
		s.kustomizations[i] = &all.Items[i]
	}
	slices.SortFunc(s.kustomizations, func(a, b *api.Kustomization) int { return compareKeys(&a.ObjectMeta, &b.ObjectMeta) })
	for _, k := range s.kustomizations {
		if err := s.addKustomization(ctx, k); err != nil {
			return Outlook{}, err
		}
	}
	for _, release := range s.releases {
		if err := s.addRelease(ctx, release); err != nil {
			return Outlook{}, err
		}
	}
	s.outlook.Incoming = policy.Incoming(s.policies, s.change.Object, s.carriers)
	s.outlook.IsUnsettled = s.outlook.IsUnsettled || s.hasNewerPolicy()
	return s.outlook, nil
}

// hasNewerPolicy reports whether a policy has reached the cache since the caller looked. It is then neither selecting nor incoming.
func (s *Survey) hasNewerPolicy() bool {
	for _, now := range policy.Select(s.policies, s.change.Object, nil) {
		isSame := func(then policy.Selecting) bool {
			return then.Policy.UID == now.Policy.UID && then.Policy.Generation == now.Policy.Generation
		}
		if !slices.ContainsFunc(s.change.Selecting, isSame) {
			return true
		}
	}
	return false
}

// AncestorsOf returns the Kustomizations above an object, its parent first. They must not be changed.
func AncestorsOf(ctx context.Context, env *controller.Env, object client.Object) (ancestors []*api.Kustomization, _ error) {
	seen := map[client.ObjectKey]bool{} // the root is often its own parent
	for name, found := kubeobj.ParentOf(object); found && !seen[name]; name, found = kubeobj.ParentOf(object) {
		seen[name] = true
		parent := &api.Kustomization{}
		if err := env.Client.Get(ctx, name, parent, client.UnsafeDisableDeepCopy); err != nil {
			return ancestors, client.IgnoreNotFound(err)
		}
		ancestors = append(ancestors, parent)
		object = parent
	}
	return ancestors, nil
}

// filesSourceOf names the source that has an object's files, or is zero for a chart that comes packaged.
func filesSourceOf(ctx context.Context, env *controller.Env, object client.Object) controller.Ref {
	switch object := object.(type) {
	case *api.Kustomization:
		return controller.SourceOf(object.Namespace, &object.Spec)
	case *fleet.Fleet:
		return controller.SourceOf(object.Namespace, &object.Spec.Template.Spec)
	case *api.HelmRelease:
		ref, _ := chartFolderOf(ctx, env, object)
		return ref
	}
	return controller.Ref{}
}

// chartFolderOf returns the source and the folder that a release's chart is packaged from, if it is.
func chartFolderOf(ctx context.Context, env *controller.Env, release *api.HelmRelease) (_ controller.Ref, folder string) {
	if chart := release.Spec.Chart; chart != nil { // its HelmChart may not be there yet
		if chart.Spec.SourceRef.Kind == sourcev1.HelmRepositoryKind {
			return controller.Ref{}, ""
		}
		return controller.NewRef(chart.Spec.SourceRef.Kind, chart.GetNamespace(release.Namespace), chart.Spec.SourceRef.Name), chart.Spec.Chart
	}
	view, err := source.Get(ctx, env, controller.ChartOf(release))
	chart, isChart := view.Object.(*sourcev1.HelmChart)
	if err != nil || !isChart || chart.Spec.SourceRef.Kind == sourcev1.HelmRepositoryKind {
		return controller.Ref{}, ""
	}
	return controller.NewRef(chart.Spec.SourceRef.Kind, chart.Namespace, chart.Spec.SourceRef.Name), chart.Spec.Chart
}
