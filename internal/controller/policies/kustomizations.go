package policies

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// addKustomization notes what k has yet to apply of the commits behind the change.
func (s *Survey) addKustomization(ctx context.Context, k *api.Kustomization) error {
	ownsPolicy := s.hasAppliedPolicy(k, kubeobj.ParentOf)
	appliesHere := k.Spec.KubeConfig == nil && k.Spec.Member == nil && !controller.IsDeleted(k)
	mayCarry := ownsPolicy || s.isTrusted(k)
	if !appliesHere || !mayCarry {
		return nil
	}
	self := controller.ApplierOf(k)
	commit, err := s.commitFor(ctx, self.Source)
	if commit == nil {
		return err
	}
	files, err := draftFilesOf(ctx, s.env, commit.artifact.Tree, &k.Spec)
	if err != nil {
		return err
	}
	addsRelease, err := s.addDraftReleases(ctx, k, commit, files)
	if err != nil {
		return err
	}
	editsRelease := addsRelease || slices.ContainsFunc(s.releases, func(release *api.HelmRelease) bool { return isParent(k, release) })
	mayRelabel := isParent(k, s.change.Object) && s.hasOtherPolicies()
	// Its files do not show all that a patch or a variable does, so its render is awaited whatever they say.
	isConcerned := ownsPolicy || editsRelease || mayRelabel
	if !isConcerned && !isParent(k, s.change.Object) && !slices.ContainsFunc(files, mayLeadToPolicy) {
		return nil
	}
	render, err := s.lastRenderOf(ctx, self)
	if err != nil {
		return err
	}
	isCurrent, drafts, err := s.unrendered(ctx, k, render, commit, files)
	if err != nil {
		return err
	}
	if !render.exists() && ownsPolicy { // nothing tells which drafts are new, and a patch makes an old one differ for good
		drafts = nil
	}
	children := drafts
	if !render.isApplied {
		children = slices.Concat(render.objects, drafts)
	}
	below, err := s.draftsOfNewChildren(ctx, k, children, map[client.ObjectKey]bool{})
	if err != nil {
		return err
	}
	switch hasDraftPolicy := slices.ContainsFunc(slices.Concat(drafts, below), policy.IsPolicy); {
	case s.isObject(k):
	case !isCurrent && (isConcerned || hasDraftPolicy):
		err = s.awaitRender(ctx, self, commit)
	case !render.isApplied && (editsRelease || hasDraftPolicy):
		isApplying := s.mayRunSoon(self) && !isHalted(k, false) && !k.Status.Change.IsHeld()
		s.outlook.IsUnsettled = s.outlook.IsUnsettled || isApplying
	}
	return errors.Join(err, s.addCarrier(ctx, self, render, slices.Concat(drafts, below)))
}

func (s *Survey) awaitRender(ctx context.Context, carrier controller.Applier, commit *offer) error {
	own, err := s.offerOf(ctx, carrier.Source)
	lags := own != commit
	if err != nil || (lags && own.Stuck) {
		return err
	}
	isSoon, err := s.mayRenderSoon(ctx, carrier, commit.artifact.Tree)
	if isSoon && lags {
		s.outlook.toFetch = append(s.outlook.toFetch, own.SourceState, commit.SourceState)
	}
	s.outlook.IsUnsettled = s.outlook.IsUnsettled || isSoon
	return err
}

// hasOtherPolicies reports whether other labels could put the object under more policies.
func (s *Survey) hasOtherPolicies() bool {
	return slices.ContainsFunc(s.policies, func(other changepolicy.ChangePolicy) bool { return !policy.Picks(other.Spec, s.change.Object) })
}

func isParent(k *api.Kustomization, child client.Object) bool {
	parent, _ := kubeobj.ParentOf(child)
	return parent == client.ObjectKeyFromObject(k)
}

func mayLeadToPolicy(file policy.DraftFile) bool {
	return slices.ContainsFunc(file.Drafts, func(draft *unstructured.Unstructured) bool {
		return policy.IsPolicy(draft) || kubeobj.IsFluxKustomization(draft)
	})
}

// unrendered reports whether k's last render is what the commit gives it. If not, it returns the drafts that the render has not read.
func (s *Survey) unrendered(ctx context.Context, k *api.Kustomization, render lastRender, commit *offer, files []policy.DraftFile) (isCurrent bool, drafts kubeobj.Objects, _ error) {
	isOfSpec := render.run.Owner.Generation == k.Generation
	if isOfSpec && render.tree() == commit.artifact.Tree {
		return true, nil, nil
	}
	if !render.exists() && k.Status.ObservedGeneration == k.Generation && k.Status.LastAppliedRevision == commit.Revision {
		return true, nil, nil // another controller has applied it
	}
	var reads filetree.Reads
	var before filetree.Tree
	after, err := treeOf(ctx, s.env, commit.artifact.Tree)
	if err == nil && render.exists() {
		var readsErr, treeErr error
		reads, _, readsErr = controller.Payload(ctx, render.run, stages.ReadsSlot)
		before, treeErr = treeOf(ctx, s.env, render.tree())
		err = errors.Join(readsErr, treeErr)
	}
	if err != nil {
		return false, nil, err
	}
	if isOfSpec && len(reads.Files) > 0 && reads.Unchanged(before, after) {
		return true, nil, nil
	}
	for _, file := range files {
		if was, _ := before.File(file.Path); was.Digest != file.Digest || !slices.Contains(reads.Files, file.Path) {
			drafts = append(drafts, file.Drafts...)
		}
	}
	return false, drafts, nil
}

// draftsOfNewChildren returns the policies in the files of those Kustomizations among objects that the cluster lacks, or has with another path.
func (s *Survey) draftsOfNewChildren(ctx context.Context, parent *api.Kustomization, objects kubeobj.Objects, seen map[client.ObjectKey]bool) (policies kubeobj.Objects, _ error) {
	for _, object := range objects {
		child, isChild := policy.Typed(object).(*api.Kustomization)
		if !isChild || child.Spec.KubeConfig != nil {
			continue
		}
		child.Namespace = cmp.Or(child.Namespace, parent.Spec.TargetNamespace, parent.Namespace)
		name := client.ObjectKeyFromObject(child)
		i, isPresent := slices.BinarySearchFunc(s.kustomizations, child, func(k, wanted *api.Kustomization) int { return compareKeys(&k.ObjectMeta, &wanted.ObjectMeta) })
		isPresent = isPresent && s.kustomizations[i].Spec.Path == child.Spec.Path
		if isPresent || seen[name] || child.Spec.Path == "" { // a draft with no path may be a patch
			continue
		}
		seen[name] = true
		commit, err := s.commitFor(ctx, controller.SourceOf(child.Namespace, &child.Spec))
		if err != nil {
			return nil, err
		}
		if commit == nil {
			continue
		}
		files, err := draftFilesOf(ctx, s.env, commit.artifact.Tree, &child.Spec)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			below, err := s.draftsOfNewChildren(ctx, child, file.Drafts, seen)
			if err != nil {
				return nil, err
			}
			policies = slices.Concat(policies, placedPolicies(file.Drafts, child.Spec.TargetNamespace), below)
		}
	}
	return policies, nil
}

func placedPolicies(drafts kubeobj.Objects, targetNamespace string) (placed kubeobj.Objects) {
	for _, draft := range drafts {
		if policy.IsPolicy(draft) {
			draft = draft.DeepCopy()
			draft.SetNamespace(cmp.Or(targetNamespace, draft.GetNamespace()))
			placed = append(placed, draft)
		}
	}
	return placed
}
