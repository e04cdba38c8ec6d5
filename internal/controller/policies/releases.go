package policies

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// carryingReleases returns the HelmReleases that have applied a policy of the object's namespace, or whose chart has one in the commit.
func (s *Survey) carryingReleases(ctx context.Context) (found []*api.HelmRelease, _ error) {
	if !s.env.Options.Scope.Helm {
		return nil, nil
	}
	var all api.HelmReleaseList
	if err := s.env.Client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range all.Items {
		release := &all.Items[i]
		if release.Spec.KubeConfig != nil || controller.IsDeleted(release) {
			continue
		}
		carries := s.hasAppliedPolicy(release, kubeobj.HelmReleaseOf)
		if !carries && s.isTrusted(release) {
			var err error
			carries, err = s.chartHasPolicy(ctx, release)
			if err != nil {
				return nil, err
			}
		}
		if carries {
			found = append(found, release)
		}
	}
	slices.SortFunc(found, func(a, b *api.HelmRelease) int { return compareKeys(&a.ObjectMeta, &b.ObjectMeta) })
	return found, nil
}

// addDraftReleases adds the carrying releases that are in a Kustomization's files, and that the cache lacks. It reports whether there are any.
func (s *Survey) addDraftReleases(ctx context.Context, k *api.Kustomization, commit *offer, files []policy.DraftFile) (added bool, _ error) {
	withPolicy, err := policyFilesOf(ctx, s.env, commit.artifact.Tree)
	hasTemplate := slices.ContainsFunc(withPolicy, func(file string) bool { return strings.Contains("/"+file, "/templates/") })
	if err != nil || !hasTemplate || !s.env.Options.Scope.Helm {
		return false, err
	}
	for _, file := range files {
		for _, draft := range file.Drafts {
			release, isRelease := policy.Typed(draft).(*api.HelmRelease)
			if !isRelease || release.Spec.KubeConfig != nil {
				continue
			}
			release.Namespace = cmp.Or(k.Spec.TargetNamespace, release.Namespace, k.Namespace)
			isKnown := slices.ContainsFunc(s.releases, func(other *api.HelmRelease) bool { return compareKeys(&other.ObjectMeta, &release.ObjectMeta) == 0 })
			if isKnown || !s.isTrusted(release) {
				continue
			}
			carries, err := s.chartHasPolicy(ctx, release)
			if err != nil {
				return false, err
			}
			if carries {
				s.releases = append(s.releases, release)
				added = true
			}
		}
	}
	return added, nil
}

func (s *Survey) chartHasPolicy(ctx context.Context, release *api.HelmRelease) (bool, error) {
	chart, err := s.committedChart(ctx, release)
	return len(chart.files) > 0, err
}

// addRelease notes what a HelmRelease has yet to apply.
func (s *Survey) addRelease(ctx context.Context, known *api.HelmRelease) error {
	release := &api.HelmRelease{}
	// Its parent may have applied a new spec just now.
	if err := s.env.Live.Get(ctx, client.ObjectKeyFromObject(known), release); err != nil {
		return client.IgnoreNotFound(err)
	}
	self := controller.ApplierOf(release)
	render, err := s.lastRenderOf(ctx, self)
	if err != nil {
		return err
	}
	forecast, found, err := controller.Payload(ctx, render.run, stages.ForecastSlot)
	if err != nil {
		return err
	}
	isInSync := !found || !forecast.Due
	render.isApplied = render.isApplied || isInSync
	render.objects = placedInRelease(render.objects, release)
	if s.isObject(release) {
		return s.addCarrier(ctx, self, render, nil)
	}
	if err := s.awaitChart(ctx, self, render); err != nil {
		return err
	}
	var drafts kubeobj.Objects
	if render.exists() || !s.hasAppliedPolicy(release, kubeobj.HelmReleaseOf) { // else nothing tells which files are new
		drafts, err = s.chartDrafts(ctx, release, render)
	}
	return errors.Join(err, s.addCarrier(ctx, self, render, drafts))
}

// placedInRelease returns the policies among a chart's objects, with the namespace that Helm gives them.
func placedInRelease(objects kubeobj.Objects, release *api.HelmRelease) kubeobj.Objects {
	placed := placedPolicies(objects, "")
	for _, object := range placed {
		if object.GetNamespace() == "" {
			object.SetNamespace(helmspec.ReleaseNamespace(release.Spec.HelmReleaseSpec, release.Namespace))
		}
	}
	return placed
}

func (s *Survey) awaitChart(ctx context.Context, release controller.Applier, render lastRender) error {
	chart, err := s.offerOf(ctx, release.Source)
	if err != nil {
		return err
	}
	newest, err := s.env.NewestRun(ctx, release.Key)
	if err != nil {
		return err
	}
	if source.Lags(ctx, s.env, release.Source) {
		s.outlook.IsUnsettled = s.outlook.IsUnsettled || s.mayRunSoon(release)
		return nil
	}
	tree := chart.artifact.Tree
	hasNewValues := newest.Phase() == decision.Rendering && newest.Trigger() == decision.ValuesChanged
	if render.run.Owner.Generation == release.Object.GetGeneration() && render.tree() == tree && !hasNewValues {
		return nil
	}
	isSoon, err := s.mayRenderSoon(ctx, release, tree)
	s.outlook.IsUnsettled = s.outlook.IsUnsettled || isSoon
	return err
}
